# shellcheck shell=bash
# dapl-info ping and serve, and the example.

expect_figures() {
    expect_json "$1" '.latency_us > 0 and .bandwidth_mb_per_s > 0 and .round_trips >= 5 and .bytes_verified >= 5242880'
    expect_quiet "$1"
}

pings_itself() {
    run ping dapl-info ping "$IA"
    expect_output ping '^latency +[0-9.]+ µs'
    expect_output ping '^bandwidth +[0-9]+ MB/s'
    expect_output ping '^Every byte was verified'
    expect_quiet ping
}

pings_a_server() {
    start server dapl-info serve "$IA" --json
    wait_until grep -q address "$WORK/server.out"
    run by_name dapl-info ping "$IA" localhost --json
    expect_figures by_name
    run by_address dapl-info ping "$IA" "$(jq -r .address "$WORK/server.out")" --json
    expect_figures by_address
    expect_quiet server
}

greets() {
    run hello build/tests/hello "$IA"
    expect_output hello 'received "hello over DAT"'
    expect_quiet hello
}

ping_cases() {
    check 'ping runs both ends itself' pings_itself
    check 'serve answers pings by host name and by address' pings_a_server
    check 'the example runs, and logs nothing' greets
}
for_each_ia ping_cases

explains_a_failed_ping() {
    exits 1 nobody dapl-info ping ofa-v2-shm 127.0.0.1 --qualifier 0x9
    expect_error nobody 'cannot connect to 127.0.0.1, qualifier 9: .*dapl-info serve'
    exits 1 unknown dapl-info ping ofa-v2-typo --json
    expect_json unknown '.error | test("cannot open .ofa-v2-typo.*DAT_PROVIDER_NOT_FOUND")'
}
check 'a ping that fails says why' explains_a_failed_ping

keeps_json_clean() {
    use_conf < <(echo 'a line that libdat2 complains about' && line good)
    run ping dapl-info ping good --json
    expect_json ping '.latency_us > 0'
}
check "libdat2's complaints stay out of the JSON" keeps_json_clean
