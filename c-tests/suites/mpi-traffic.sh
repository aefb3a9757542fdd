# shellcheck shell=bash
# mpi_traffic: all its phases, its two options, and the proof that each phase can fail.
. c-tests/lib.sh

traffic() {
    start traffic build/tests/mpi_traffic -P "$SERVER_IA,$CLIENT_IA" "$@"
}

traffic_passes() {
    traffic "$@"
    finish traffic
    expect_output traffic '^mpi_traffic passed'
    expect_quiet traffic
    ! has reads || reject_output traffic 'no RDMA read'
    ! has atomics || reject_output traffic 'no atomics'
}

all_phases_pass() {
    traffic_passes "$@"
    (($(grep -c '^phase' "$WORK/traffic.out") == 11)) || fail 'a phase is missing'
}

corruption_is_caught() {
    local phase
    for phase; do
        [[ $phase != 5 ]] || has reads || continue
        [[ $phase != 9 ]] || has atomics || continue
        traffic -n 2 -s 0.01 -p "$phase" --corrupt "$phase"
        finish traffic 1
        expect_error traffic "^phase $phase .*FAILED.*mismatch"
    done
}

traffic_cases() {
    local CASE_SECONDS=180
    if [[ $SCALE == small ]]; then
        check '3 ranks' all_phases_pass -n 3 -s 0.03
        check '--addr16 --cancel' traffic_passes -n 2 -s 0.03 -p on-demand --addr16 --cancel
        check '--corrupt' corruption_is_caught 3
        return
    fi
    check '4 ranks' all_phases_pass
    check '16 ranks' all_phases_pass -n 16
    check '--addr16' all_phases_pass -n 3 -s 0.1 -k 1 --addr16
    check '--cancel' traffic_passes -p on-demand --cancel
    check '--corrupt' corruption_is_caught {1..11}
}

for_each_ia traffic_cases
