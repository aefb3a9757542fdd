# shellcheck shell=bash
# Starts Debian's unchanged DAT programs. They often exit with 0 after a failure, so each is judged by its output.
#
# SERVER_HOST is the address by which the provider finds a listener.

: "${SERVER_HOST:=${NEAR_ADDRESS:-127.0.0.1}}"

expect_clean() {
    local name
    for name; do
        reject_output "$name" 'ERR|[Ee]rror|FAIL|[Ff]ail|WARN|[Ww]arning|[Uu]nexpected|Skipping|Disable|cannot calculate'
    done
    expect_quiet "$@"
}

expect_both() {
    expect_output server "$1"
    expect_output client "$1"
}

# await_server COMMAND...: until it succeeds, or the server has died.
await_server() {
    until "$@"; do
        kill -0 "${PIDS[server]}" || fail 'the server ended early'
        sleep 0.02
    done
}

# The server accepts once, so its port 15828 must not be probed.
is_listening() {
    grep -qs ':3DD4 .* 0A ' /proc/net/tcp /proc/net/tcp6
}

has_printed() {
    grep -qsE "$1" "$WORK/server.out"
}

# dtest -c warns when its CNO wakes it for a message while it waits for a request. From another host any message may
# overtake so. On one host only one can: the client's "writes done", while a write of the server is yet to be stored.
excuse_overtaking() {
    local warning='^ WARNING: CNO notification: without EVD?$'
    if [[ -v FAR_HOST ]]; then
        sed -i "/$warning/d" "$WORK"/{server,client}.out
    else
        sed -i "/RDMA WRITE DATA with SEND MSG\$/ { n; n; /$warning/d }" "$WORK/server.out"
    fi
}

# run_pair PROGRAM OPTION...: a server and a client that trade addresses over TCP.
# The client opens the server's IA name, whatever it is told.
run_pair() {
    start server "$@" -P "$SERVER_IA"
    await_server is_listening
    DAT_OVERRIDE=$(client_conf) run client on_far_host "$@" -P "$SERVER_IA" -h "${NEAR_ADDRESS:-127.0.0.1}" \
        "${CLIENT_OPTIONS[@]}"
    finish server
    excuse_overtaking
    expect_clean server client
}

start_dapltest_server() {
    start server stdbuf -oL dapltest -T S -D "$SERVER_IA"
    await_server has_printed 'Service Point Ready'
}

# dapltest_client NAME TEST OPTION...
dapltest_client() {
    run "$1" on_far_host dapltest -T "$2" -D "$CLIENT_IA" -s "$SERVER_HOST" "${@:3}"
    expect_output "$1" 'End of Work -- Client Exiting'
    expect_clean "$1"
}

quit_dapltest_server() {
    dapltest_client quit Q
    finish server
    expect_output server 'DT_cs_Server .*Exiting'
    expect_clean server
}

# transaction NAME THREADS EPS OPTION...: the statistics count only the threads that finished.
transaction() {
    dapltest_client "$1" T -t "$2" -w "$3" "${@:4}"
    expect_output "$1" "^----- Stats ---- : $2 threads, $3 EPs"
}
