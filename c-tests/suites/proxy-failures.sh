# shellcheck shell=bash
# Clients that die, stop or misbehave, a daemon that dies, and the behaviour of the DAT calls through mpxyd.
. c-tests/proxy/lib.sh

# The daemon's descriptors, threads, and mappings of pools and shared memory.
holdings() {
    local daemon=/proc/$PROXY_PID descriptors threads
    descriptors=("$daemon"/fd/*) threads=("$daemon"/task/*)
    echo "${#descriptors[@]} descriptors, ${#threads[@]} threads, $(grep -c memfd: "$daemon/maps") shared mappings"
}

resident_kib() {
    awk '$1 == "VmRSS:" { print $2 }' "/proc/$PROXY_PID/status"
}

# Prints the holdings once they have stopped changing.
settled_holdings() {
    local before='' now
    until now=$(holdings) && [[ $now == "$before" ]]; do
        before=$now
        sleep 0.2
    done
    echo "$now"
}

is_back_at() {
    [[ $(holdings | tee "$WORK/holdings.out") == "$1" ]] && (($(resident_kib) < $2 + 8192))
}

# returns_to_its_level COMMAND...: the level is taken after a first client, which starts threads and opens the device.
returns_to_its_level() {
    proxy_program transfers --case several_segments
    local level resident
    level=$(settled_holdings) resident=$(resident_kib)
    echo "the level is $level, $resident KiB"
    "$@"
    wait_until is_back_at "$level" "$resident"
}

outlives_the_daemon() {
    start_daemon "$WORK/killed.err" ''
    proxy_program deaths --case the_daemon
    wait "$PROXY_PID" || true
    [[ -S $PROXY_SOCKET && -s $PROXY_FOLDER/mpxyd.pid ]] || fail 'the killed daemon left nothing stale'
    own_daemon '' proxy_program transfers --case several_segments
}

failure_cases() {
    check 'a client is killed' own_daemon '' returns_to_its_level proxy_program deaths --case a_client
    check 'clients misbehave' own_daemon '' returns_to_its_level proxy_program misbehaving
    check 'the daemon is killed' outlives_the_daemon
}
IA_NAMES=mfo for_each_ia failure_cases
IA_NAMES=mfo over_scif for_each_ia failure_cases

# A transfer whose link fails may be refused or end in an error. It may not hang, crash or bring wrong bytes.
ends_cleanly() {
    timeout 20 build/tests/proxy/transfers --case several_segments mfo mfo-twin >"$WORK/client.out" 2>&1 || (($? == 1))
    reject_output client 'signal|panic|: byte [0-9]+ of'
}

# fails_in_the_client CALL:N...
fails_in_the_client() {
    local call
    for call; do
        echo "$call"
        SCIF_FAIL=$call ends_cleanly
        expect_output client 'was made to fail'
    done
}

serves_after_a_failure() {
    ends_cleanly
    proxy_program transfers --case several_segments
    expect_error mpxyd 'was made to fail'
}

# The daemon alone is given the plan.
fails_in_the_daemon() {
    local call
    for call; do
        echo "$call"
        SCIF_FAIL=$call start_daemon "$WORK/mpxyd.err" ''
        serves_after_a_failure
        stop_daemon
    done
}

if_scif_fails() {
    check 'a SCIF call fails in a client' own_daemon '' returns_to_its_level fails_in_the_client \
        {open,bind,accept,register}:{1,2} listen:1 connect:1 {send,recv}:{1,2,5,30} send:{26..33}
    check 'a SCIF call fails in the daemon' fails_in_the_daemon \
        open:2 accept:1 connect:{1,2} register:{1,2,3} {send,recv}:{1,30} {readfrom,writeto,fence_signal}:1
}
IA_NAMES=mfo over_scif for_each_ia if_scif_fails

peer_cases() { check 'a client is killed' own_daemon '' proxy_program deaths --case a_client; }
IA_NAMES='hst:mfo mss:mxs mxs:mss' for_each_ia peer_cases

loses_its_peers_daemon() {
    start_daemon "$WORK/killed.err" ''
    proxy_program deaths --case the_daemon_of_a_peer
    wait "$PROXY_PID" || true
}
host_cases() { check "a peer's daemon is killed" loses_its_peers_daemon; }
IA_NAMES=hst:mfo for_each_ia host_cases

IA_NAMES=mfo SCALE=small shared_daemon '' include_suite cases

IA_NAMES='hst:mfo mfo:hst mss:mxs mxs:mss' SCALE=small shared_daemon '' \
    only ': (atomics|bad_transfers|flushing|graceful|ordering|posting|read_only|srq)$' include_suite cases

shared_queue_cases() {
    check 'senders take turns at an SRQ' passes build/tests/srq_turns
    check 'a sender dies with a shared receive' passes build/tests/kills --scale 100 --case 'while_it_holds_a_shared_*'
}
IA_NAMES=mfo shared_daemon '' for_each_ia shared_queue_cases

# Filling the tables of regions and queues takes over half a million round trips, so PROXY_MATRIX=whole asks for it.
exhaustion_cases() {
    local some=(--case 'opens_*' --case eps --case 'descriptors_*') CASE_SECONDS=600
    [[ ${PROXY_MATRIX:-} != whole ]] || some=()
    check exhaustion passes build/tests/exhaustion "${some[@]}"
}
IA_NAMES=mfo shared_daemon '' for_each_ia exhaustion_cases
IA_NAMES=mfo SCALE=small CASE_EXCLUDE=': exhaustion$' shared_daemon 'socket_mode 0666' include_suite robustness
