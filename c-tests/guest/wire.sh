# shellcheck shell=bash
# The part of rxe.sh that watches, or disturbs, what is put on the device.

# tapped COMMAND...: records its posts in $WORK/tap.
tapped() {
    TAP_FILE=$WORK/tap LD_PRELOAD="${LD_PRELOAD:-} $PRELOADS/wire_tap.so" "$@"
}

expect_tap() {
    grep -qE -- "$1" "$WORK/tap" || fail "no post matches /$1/; the last is $(grep ^request "$WORK/tap" | tail -n 1)"
}

expect_captured_fields() {
    diff <(awk -f c-tests/guest/mcm-fields.awk tests/captures/mcm-hst-hst.txt) \
        <(awk -f c-tests/guest/mcm-fields.awk "$WORK/tap")
}

# Requests leave from one side's saddr2 for the other's saddr1, and buffers are posted only on saddr1.
expect_crossed_queue_pairs() {
    local request reply
    request=$(awk '$NF ~ /^00010001/ { print $NF; exit }' "$WORK/tap")
    reply=$(awk '$NF ~ /^00010002/ { print $NF; exit }' "$WORK/tap")
    diff <(awk '/^request/ { print $1, $2, $3 } /^receive/' "$WORK/tap" | sort -u) <({
        printf 'request qpn=%#x to_qpn=%#x\n' "0x${request:128:8}" "0x${reply:72:8}" "0x${reply:128:8}" "0x${request:72:8}"
        printf 'receive qpn=%#x\n' "0x${request:72:8}" "0x${reply:72:8}"
    } | sort)
}

# The options are those with which the capture was made.
mcm_matches_the_original() {
    tapped run_pair dtest -B 2 -b 8
    expect_both PASSED
    expect_captured_fields
    expect_crossed_queue_pairs
}

variables_reach_the_queue_pair() {
    tapped guest_case device a_message_is_carried "$IA"
    expect_tap 'inline=0 mtu=4096 ack=20,6 rnr=12,7 gid=1 class=0$'
    expect_tap '^path sl=0 hops=255$'
    DAPL_MAX_INLINE=320 DAPL_IB_MTU=512 DAPL_ACK_TIMER=18 DAPL_ACK_RETRY=5 DAPL_RNR_TIMER=9 DAPL_RNR_RETRY=6 \
        DAPL_IB_SL=3 DAPL_HOP_LIMIT=33 DAPL_TCLASS=104 DAPL_IB_PKEY=0xffff \
        tapped guest_case device a_message_is_carried "$IA"
    expect_tap 'inline=1 mtu=512 ack=18,5 rnr=9,6 gid=1 class=104$'
    expect_tap '^path sl=3 hops=33$'
}

survives_loss() {
    TAP_LOSS=20 DAPL_UCM_REP_TIME=50 DAPL_UCM_RTU_TIME=50 DAPL_UCM_DREP_TIME=50 DAPL_UCM_RETRY=20 \
        DAPL_UCM_DREQ_RETRY=20 tapped guest_case crowd 'of_200_*' "$IA"
    (($(grep -c ^lost "$WORK/tap") > 150)) || fail 'too few datagrams were lost'
}

a_full_send_queue_only_delays() {
    DAPL_UCM_QP_SIZE=16 guest_case crowd 'of_500_*' "$IA"
}

protocol_cases() {
    check 'the variables reach the queue pair' variables_reach_the_queue_pair
    check '200 connections with 20% loss' survives_loss
    check '500 connects with DAPL_UCM_QP_SIZE=16' a_full_send_queue_only_delays
}

wire_cases() {
    IA_NAMES=mcm behind lid_shim for_each_ia check 'datagrams and queue pairs match the original' mcm_matches_the_original
    IA_NAMES='mcm ucm' for_each_ia protocol_cases
}
