# shellcheck shell=bash
# Data through mpxyd on the Unix link: every pair of roles, the stock clients, the pools and the counters.
. c-tests/proxy/lib.sh

# shellcheck disable=SC2046
shared_daemon '' carries_on $(pairs_of hst mss mxs mfo)
IA_NAMES=mfo SCALE=small shared_daemon '' only ': (dtestcm|dapltest|dtestx|dtestsrq)' include_suite stock

# Each daemon's rings have a depth of their own, and a host takes that of its peer.
unequal_depths() {
    local first
    start_daemon "$WORK/deep.err" ''
    first=$PROXY_PID
    mkdir -p "$PROXY_FOLDER/shallow"
    PROXY_FOLDER=$PROXY_FOLDER/shallow own_daemon 'proxy_tx_depth 8;proxy_rx_depth 16' proxy_program transfers
    PROXY_PID=$first stop_daemon
}
depth_cases() { check 'unequal ring depths' unequal_depths; }
for role in mss mfo; do add_ia shallow-$role "$PROXY_DEVICE 1 role=$role proxy=$PROXY_FOLDER/shallow/mpxyd.sock"; done
IA_NAMES='shallow-mfo:mfo mxs:shallow-mfo shallow-mss:mfo hst:shallow-mfo' for_each_ia depth_cases

pool_cases() {
    local rate
    for rate in 1 7 64; do
        check "a minimal pool at signal rate $rate" \
            own_daemon "buffer_pool_mb 0;mcm_rw_signal_rate $rate;mcm_rr_signal_rate $rate" \
            proxy_program staging --case 'two_*'
    done
    check 'eager completion' own_daemon 'mcm_eager_completion 1' proxy_program staging --case 'an_eager_*'
    check 'reads with eager completion' own_daemon 'mcm_eager_completion 1' proxy_program reads
    check 'reads with short rings' own_daemon 'proxy_tx_depth 8;proxy_rx_depth 8;buffer_pool_mb 0' proxy_program reads
}
IA_NAMES='mfo mfo:hst' for_each_ia pool_cases

flow_cases() {
    check limits proxy_program limits
    # With the default, an emulated Soft-RoCE does nothing but repeat the sends that find no receive.
    DAPL_RNR_TIMER=27 check stalls proxy_program stalls
    check outcomes proxy_program outcomes
}
IA_NAMES='mfo hst:mfo mfo:hst mss:mxs mxs:mss' shared_daemon 'buffer_pool_mb 0' for_each_ia flow_cases

read_off_cases() { check 'a peer with read=off' proxy_program read_off; }
add_ia off-hst "$PROXY_DEVICE 1 role=hst read=off"
add_ia off-mfo "$PROXY_DEVICE 1 role=mfo read=off proxy=$PROXY_SOCKET"
IA_NAMES='off-hst:mfo mfo:off-hst off-mfo:hst hst:off-mfo' shared_daemon '' for_each_ia read_off_cases

ownership_cases() { check "another's queue pair" own_daemon '' proxy_program ownership; }
IA_NAMES=hst:mfo for_each_ia ownership_cases

# The report resets nothing, so the log has the whole run when the first client closes.
counters_are_logged() {
    own_daemon 'mcm_counters 1' proxy_program counters --case a_known_run
    expect_error mpxyd 'MPXYD Device Counters:'
    local line
    for line in 'IA_OPEN = 2' 'QP_CREATE = 2' 'CM_REQ_OUT = 1' 'CM_REP_IN = 1' 'CM_RTU_IN = 1' 'QP_READ = 7'; do
        expect_error mpxyd "MCM_$line\$"
    done
}

counter_cases() {
    check 'reads are counted' own_daemon '' proxy_program counters --case 'a_segment_*'
    check 'proxy_inline 0' own_daemon 'proxy_inline 0' proxy_program counters --case 'with_no_inline_*'
    check 'stalled requests are counted' own_daemon '' proxy_program counters --case 'sends_that_*'
    check 'a known run' counters_are_logged
}
IA_NAMES=mfo for_each_ia counter_cases
