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

peer_cases() { check 'a client is killed' own_daemon '' proxy_program deaths --case a_client; }
IA_NAMES='hst:mfo mss:mxs mxs:mss' for_each_ia peer_cases

# The cases take a success to mean delivery.
IA_NAMES=mfo SCALE=small shared_daemon 'mcm_eager_completion 0' include_suite cases
IA_NAMES=mfo SCALE=small shared_daemon '' include_suite robustness
