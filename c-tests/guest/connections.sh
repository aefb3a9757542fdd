# shellcheck shell=bash
# The part of rxe.sh about idle connections, and connects that are given up.

# idle_peer NEAR FAR
idle_peer() {
    guest_case connections 'a_stopped_peer*' "$@"
}

# The daemon's probes follow its own environment, and their time-outs that of the client.
idle_peer_of_a_client() {
    DAPL_ACK_TIMER=15 own_daemon '' idle_peer mfo hst
}

with_the_original() {
    check 'an idle peer dies: the original' idle_peer ucm debian
    check 'the original drops a withdrawal' guest_case connections 'the_original_drops*' ucm debian
}

with_long_waits() {
    check 'an idle peer dies: default timers' guest_case connections 'with_the_default*' mcm
    check 'silence is named: another cm=' guest_case connections 'an_unanswered*' mcm ucm
    check 'silence is named: through mpxyd' own_daemon '' guest_case connections 'an_unanswered*' mfo hst
}

connection_cases() {
    local -x PROXY_DEVICE=rxe0
    . c-tests/proxy/lib.sh
    check 'an idle peer dies: mcm' idle_peer mcm
    check 'an idle peer dies: ucm' idle_peer ucm
    check 'an idle peer dies: through mpxyd' idle_peer_of_a_client
    behind lid_shim with_the_original
    check "a probe takes none of the consumer's slots" guest_case connections 'a_probe_takes*' ucm
    check 'one qualifier for two clients of mpxyd' \
        own_daemon '' quietly build/tests/addresses --case 'two_processes*' hst mfo
    selecting '^$' with_long_waits
}
