# shellcheck shell=bash
# dapl-info and the daemon.

shows_the_daemon() {
    # A socket's path is short, and the tree may lie deep.
    cd "$WORK" || return
    use_conf < <(line proxied 'shm 1 role=mfo proxy=mpxyd.sock')
    exits 1 nobody dapl-info proxy mpxyd.sock
    expect_error nobody 'mpxyd.sock'
    exits 1 info dapl-info
    expect_output info 'proxied +fails .*mpxyd.sock'
    expect_output info 'fix: start the daemon'

    start daemon mpxyd --service . -O /dev/null
    wait_until grep -q 'accepting clients' daemon.err
    run info dapl-info
    expect_output info 'proxied +opens .*proxy'
    start server dapl-info serve proxied
    wait_until grep -q qualifier server.out
    run ping dapl-info ping proxied 127.0.0.1
    run text dapl-info proxy mpxyd.sock
    expect_output text "^mpxyd .*process ${PIDS[daemon]},"
    expect_output text "^ +${PIDS[server]} +MFO "
    expect_output text '^ +MCM_CM_REQ_IN +[1-9][0-9]*  connection requests received$'
    reject_output text 'SCIF|^ +MCM_[A-Z_]+ +[0-9]+ *$'
    expect_error daemon '^20[0-9-]{8}T[0-9:.]{15}Z mpxyd\[[0-9]+\]: info: accepting clients$'
    run json dapl-info proxy mpxyd.sock --json
    expect_json json "any(.ports[].clients[]; .process_id == ${PIDS[server]})"

    kill -STOP "${PIDS[daemon]}"
    start silent dapl-info proxy mpxyd.sock
    exits 1 info dapl-info
    finish silent 1
    expect_error silent 'has not answered'
    expect_output info 'proxied +fails .*has not answered'
}
check 'a daemon that is absent, running or stopped is shown as such' shows_the_daemon

serve_ends_with_the_daemon() {
    cd "$WORK" || return
    use_conf < <(line proxied 'shm 1 role=mfo proxy=mpxyd.sock')
    start daemon mpxyd --service . -O /dev/null
    wait_until grep -q 'accepting clients' daemon.err
    start server dapl-info serve proxied
    wait_until grep -q qualifier server.out
    kill "${PIDS[daemon]}"
    finish server 1
    expect_error server 'has lost its port, its device or its daemon'
}
check 'serve ends when its daemon has gone' serve_ends_with_the_daemon

warns_of_an_unused_socket() {
    use_conf < <(line direct 'shm 1 proxy=mpxyd.sock')
    run hello build/tests/hello direct
    expect_error hello 'proxy= has no effect without role='
}
check 'proxy= without a role draws a warning' warns_of_an_unused_socket
