# shellcheck shell=bash
# Debian's unchanged DAT programs.
. c-tests/lib.sh
. c-tests/stock-clients.sh

dtest_passes() {
    local small=()
    if [[ $SCALE == small ]]; then
        small=(-B 20)
        [[ $* == *-b* || $* == -W ]] || small+=(-b 4096)
    fi
    run_pair dtest "$@" "${small[@]}"
    expect_both 'DAPL Test Complete. PASSED'
    case $* in
    -D*) expect_both 'RDMA WRITE PINGPONG with DATA CHECK' ;;&
    -[WD]*) expect_both 'RDMA write PingPong: ' ;;
    -w*) expect_output client 'RDMA write \(' ;;
    *)
        expect_output server 'RDMA write buffer contains: client RDMA write data'
        [[ $* == -u* ]] || expect_output client 'RDMA write buffer contains: server RDMA write data'
        if has reads; then
            # Nothing keeps the read from coming before the server has replaced the text that was written.
            expect_output client 'RDMA read buffer contains: (server RDMA read|client RDMA write) data'
            expect_both 'Message PingPong: '
        fi
        ;;
    esac
}

dtest_needs_no_name() {
    start server dtest -b 4096 -B 10
    await_server is_listening
    run client dtest -b 4096 -B 10 -h 127.0.0.1
    finish server
    expect_both 'DAPL Test Complete. PASSED'
    expect_clean server client
}

dtestcm_passes() {
    local count
    count=$(scaled 1000 40)
    run_pair dtestcm -c "$count" -b "$(scaled 100 20)" "$@"
    expect_both "ALL $count CONNECTED"
    expect_both 'DAPL Connection Test Complete'
}

with_64_descriptors() {
    ulimit -n 64
    "$@"
}

# It sleeps for 6 s, so one run serves for the transfers and for the counters.
dtestx_passes() {
    run_pair dtestx -p
    expect_both 'DCNT_EP_POST_SEND'
    expect_both 'RDMA_WRITE_WITH_IMMEDIATE_DATA test - PASSED'
    expect_both 'CMP_SWAP test - PASSED'
    expect_both 'FETCH_ADD test - PASSED'
    expect_both 'IB extension test - immed/atomic test PASSED'
}

dtestx_ud_passes() {
    local CLIENT_OPTIONS=(-c)
    run_pair dtestx "$@"
    expect_both 'IB extension test - UD test PASSED'
}

dtestx_queries() {
    run query dtestx -q -P "$IA"
    expect_output query 'Open_Query: .*DAT_IB_PROVIDER_NAME='
    expect_clean query
}

# dtestsrq_passes host|lid VERDICT OPTION...: the client is given a host, or the LID and QP number of the server.
dtestsrq_passes() {
    local by=$1 verdict=$2 where=(-h "$SERVER_HOST")
    shift 2
    start server stdbuf -oL dtestsrq "$@" -P "$SERVER_IA"
    await_server has_printed 'server ready'
    if [[ $by == lid ]]; then
        [[ $(<"$WORK/server.out") =~ \(QPN\)=(0x[0-9a-f]+),\ port\(LID\)=(0x[0-9a-f]+) ]] || fail 'the server has no LID'
        where=(-l "${BASH_REMATCH[2]}" -q "${BASH_REMATCH[1]}")
    fi
    run client on_far_host dtestsrq "$@" -P "$CLIENT_IA" "${where[@]}"
    finish server
    expect_both "DAPL $verdict Test Complete"
    expect_clean server client
}

dapltest_transacts() {
    start_dapltest_server
    transaction client "$1" "$2" -i "$(scaled 1000 50)" "${@:3}"
    quit_dapltest_server
    expect_output server 'Transaction Test Finished for this client'
}

dapltest_measures() {
    start_dapltest_server
    dapltest_client client P -i "$(scaled 1000 50)" "$@"
    expect_output client 'Bandwidth +: [0-9]'
    quit_dapltest_server
}

# Receives are posted until one is refused, which dapltest prints as a failure.
dapltest_finds_limits() {
    local most made
    most=$(scaled 1000 10)
    run limits dapltest -T L -D "$IA" -m "$most"
    for made in 'IAs opened' {PZ,CNO,EVD,EP,RSP,PSP,LMR}'s created'; do
        expect_output limits "^LimitTest: $made: $most\$"
    done
    expect_output limits 'recv buffers posted per EP: [1-9]'
    expect_output limits 'LMR of 0x[0-9a-f]+ bytes'
    sed -i '/dat_ep_post_recv fails: DAT_INSUFFICIENT_RESOURCES/d' "$WORK/limits.out"
    expect_clean limits
}

client_loop() {
    local round
    for ((round = 0; round < $2; round++)); do
        transaction "client$1" 1 1 -i "$(scaled 500 200)" -V client SR 256 server RW 4096 server SR 256
    done
}

dapltest_serves_a_crowd() {
    local client rounds
    rounds=$(scaled 50 2)
    start_dapltest_server
    for client in 1 2 3 4; do start "loop$client" client_loop $client "$rounds"; done
    for client in 1 2 3 4; do finish "loop$client"; done
    quit_dapltest_server
    (($(grep -c 'Transaction Test Finished' "$WORK/server.out") == 4 * rounds)) || fail 'the server finished too few'
}

dtest_cases() {
    local options
    check dtest dtest_passes
    # Only the defaults above need the two regions of 412 MiB.
    for options in -p -c -u -w; do
        check "dtest $options" dtest_passes $options -b "$(scaled 262144 4096)"
    done
    check 'dtest -W' dtest_passes -W
    check 'dtest -D' dtest_passes -D -B 50
    check 'dtest -W -a' dtest_passes -W -a -B 20
    check 'dtest -W -i 7 -b 512' dtest_passes -W -i 7 -b 512 -B 20

    check 'dtestcm under ulimit -n 64' with_64_descriptors dtestcm_passes
    check 'dtestcm -m' dtestcm_passes -m
    check 'dtestcm -w' dtestcm_passes -w
}

extension_cases() {
    check 'dtestx -q' dtestx_queries
    ! has atomics || check 'dtestx -p' dtestx_passes
    if has ud; then
        check 'dtestcm -u' dtestcm_passes -u
        check 'dtestx -u' dtestx_ud_passes -u
        check 'dtestx -U 8' dtestx_ud_passes -U 8
        check 'dtestx -u -m' dtestx_ud_passes -u -m
    fi
    local by
    for by in host lid; do
        check "dtestsrq -S 0 by $by" dtestsrq_passes $by 'RC none SRQ' -S 0
        has srq || continue
        check "dtestsrq by $by" dtestsrq_passes $by 'RC SRQ'
        check "dtestsrq -c 20 -B 10 by $by" dtestsrq_passes $by 'RC SRQ' -c 20 -B 10
        ! has ud || check "dtestsrq -u by $by" dtestsrq_passes $by 'UD SRQ' -u
    done
}

dapltest_cases() {
    local sends=(client SR 256 server SR 256) mixed=(client SR 1024 3 server RW 4096 2 server SR 256 client RW 65536)
    ! has reads || mixed+=(client RR 4096 2 server RR 65536)
    mixed+=("${sends[@]}")

    # dapltest gives no statistics for a run of less than a millisecond.
    local many=(-i "$(scaled 20000 500)")
    check 'dapltest T' dapltest_transacts 1 1 "${many[@]}" "${sends[@]}"
    check 'dapltest T -f' dapltest_transacts 1 1 "${many[@]}" client SR 256 -f server SR 256 -f
    check 'dapltest T -V' dapltest_transacts 1 1 -V "${mixed[@]}"
    check 'dapltest T -P' dapltest_transacts 1 1 -P "${mixed[@]}"
    check 'dapltest T -r' dapltest_transacts 1 2 -r "${mixed[@]}"
    check 'dapltest T -V -t 4 -w 4' dapltest_transacts 4 4 -i 50 -V "${mixed[@]}"
    check 'dapltest P RW' dapltest_measures RW 65536 2
    check 'dapltest P -m p RW' dapltest_measures -m p -p 16 RW 4096
    ! has reads || check 'dapltest P RR' dapltest_measures RR 65536 2
    check 'dapltest L' dapltest_finds_limits
    CASE_SECONDS=180 check 'dapltest, 4 clients in a loop' dapltest_serves_a_crowd
}

for_each_ia dtest_cases
for_each_ia extension_cases
for_each_ia dapltest_cases
check 'dtest with no -P' dtest_needs_no_name
