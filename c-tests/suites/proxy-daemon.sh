# shellcheck shell=bash
# mpxyd as a process: its flags, its files, who may connect, and a client in a container.
. c-tests/proxy/lib.sh

MPXYD=$PWD/build/bin/mpxyd
SERVER_IA=mfo CLIENT_IA=mfo
NOBODY=65534 DAEMON_USER=1

serves() {
    proxy_program transfers --case several_segments
}

# write_conf LINE...: $WORK/mpxyd.conf, with the daemon's files in private places.
write_conf() {
    printf '%s\n' "log_file $WORK/mpxyd.log" "lock_file $WORK/mpxyd.pid" "socket_path $PROXY_SOCKET" "$@" >"$WORK/mpxyd.conf"
}

# exits_with STATUS OPTION...
exits_with() {
    start mpxyd "$MPXYD" "${@:2}"
    finish mpxyd "$1"
}

detaches_and_is_stopped() {
    write_conf
    exits_with 0 -O "$WORK/mpxyd.conf"
    local pid
    pid=$(<"$WORK/mpxyd.pid")
    # It has left this case's process group.
    # shellcheck disable=SC2064
    trap "kill $pid 2>/dev/null || true" EXIT
    expect_quiet mpxyd
    (($(ps -o sid= -p "$pid") == pid)) || fail 'it has no session of its own'
    [[ $(stat -c %a "$PROXY_SOCKET") == 660 ]] || fail 'the socket is not for user and group alone'
    serves

    exits_with 255 -O "$WORK/mpxyd.conf"
    expect_error mpxyd "already running as process $pid"
    grep -q 'accepting clients' "$WORK/mpxyd.log" || fail 'the second daemon emptied the log'

    exits_with 0 -k -O "$WORK/mpxyd.conf"
    trap - EXIT
    [[ ! -e $WORK/mpxyd.pid && ! -e $PROXY_SOCKET ]] || fail 'it left its files behind'
    exits_with 255 -k -O "$WORK/mpxyd.conf"
    expect_error mpxyd 'not running'
}

# stays_until SIGNAL FLAG LOCK_FILE
stays_until() {
    write_conf
    TMPDIR=$WORK start mpxyd env --default-signal "$MPXYD" "$2" -O "$WORK/mpxyd.conf"
    wait_until test -S "$PROXY_SOCKET"
    [[ $(<"$WORK/$3") == "${PIDS[mpxyd]}" ]] || fail 'the lock file does not name it'
    kill "-$1" "${PIDS[mpxyd]}"
    finish mpxyd
    [[ ! -e $WORK/$3 ]] || fail 'it left its lock file behind'
}

refuses_to_start() {
    exits_with 1 -x
    exits_with 255 -O "$WORK/absent.conf"
    expect_error mpxyd 'absent.conf: no such file'
    exits_with 255 --service "$WORK/absent"
    expect_error mpxyd '--service .*absent: No such file'
    write_conf 'mcm_rw_signal_rate 0'
    exits_with 255 -O "$WORK/mpxyd.conf"
    expect_error mpxyd 'mpxyd.conf: line 4: mcm_rw_signal_rate "0"'
    write_conf "socket_path $WORK/mpxyd.conf"
    exits_with 255 -O "$WORK/mpxyd.conf"
    expect_error mpxyd 'socket_path '
    [[ -s $WORK/mpxyd.conf && ! -e $WORK/mpxyd.pid ]] || fail 'it removed the wrong file'
}

# settings_from NAME TEXT: the settings that the log begins with go to $WORK/NAME.
settings_from() {
    own_daemon "$2" true
    sed -n 's/^.*: info: //p' "$WORK/mpxyd.err" >"$WORK/$1"
}

reads_what_people_type() {
    settings_from clean 'buffer_pool_mb 4;log_level 3;proxy_inline 0'
    grep -qx 'buffer_pool_mb 4' "$WORK/clean"
    settings_from typed $'  # pools\r;\r;BUFFER_Pool_MB\t4 # small\r;\tlog_level  0x3\r;no_such_key 1\r;Proxy_Inline 0\r'
    diff "$WORK/clean" "$WORK/typed"
    expect_error mpxyd 'line 5: unknown key "no_such_key"'
}

logs_by_topic() {
    own_daemon 'log_level 0x4;proxy_rx_depth 2' serves
    expect_error mpxyd 'queue pair 1 posts'
    expect_error mpxyd 'queue pair 1 gets'
    if grep -q 'waits for' "$WORK/mpxyd.err"; then fail 'it logged a topic that was not asked for'; fi
    own_daemon 'log_level 0x10;proxy_rx_depth 2' serves
    expect_error mpxyd 'waits for a slot'
}

# threads_run_on CPUS: the lists that the threads of the Unix clients are allowed, without repeats.
threads_run_on() {
    serves
    local thread found
    found=$(for thread in "/proc/$PROXY_PID"/task/*; do
        [[ $(<"$thread/comm") != *-unix ]] || allowed_cpus "$thread"
    done | sort -u)
    [[ $found == "$1" ]] || fail "its threads may run on '$found', not on '$1'"
}

allowed_cpus() {
    awk '$1 == "Cpus_allowed_list:" { print $2 }' "$1/status"
}

pins_only_when_asked() {
    local all
    all=$(allowed_cpus /proc/self)
    own_daemon '' threads_run_on "$all"
    own_daemon "mcm_affinity 2;mcm_op_poll 0;mcm_affinity_base_mic ${all##*[,-]}" threads_run_on "${all##*[,-]}"
}

as_user() {
    setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"
}

# Other users may not be able to reach the tree.
lay_out_for_others() {
    ((EUID == 0)) || skip 'only root can act as other users'
    cp "$LIBRARY" "$MPXYD" build/tests/proxy/transfers "$PROXY_FOLDER"
    sed "s|$LIBRARY|$PROXY_FOLDER/${LIBRARY##*/}|" "$DAT_OVERRIDE" >"$PROXY_FOLDER/dat.conf"
    DAT_OVERRIDE=$PROXY_FOLDER/dat.conf
    chmod -R a+rX "$PROXY_FOLDER"
}

# stranger_is STATUS: what a client of another user exits with.
stranger_is() {
    start stranger as_user "$NOBODY" "$PROXY_FOLDER/transfers" --case several_segments mfo
    finish stranger "$1"
}

admits_by_group_and_mode() {
    lay_out_for_others
    own_daemon '' stranger_is 1
    expect_output stranger 'Permission denied.*socket_group'
    own_daemon "socket_group $NOBODY" stranger_is 0
    own_daemon "socket_group $NOBODY;socket_mode 0600" stranger_is 1
    own_daemon 'socket_mode 0666' stranger_is 0
}

distrusts_another_owner() {
    chown "$DAEMON_USER" "$PROXY_SOCKET"
    stranger_is 1
    expect_output stranger "runs as user 0, but the socket belongs to user $DAEMON_USER"
}

checks_the_daemons_owner() {
    lay_out_for_others
    own_daemon 'socket_mode 0666' distrusts_another_owner
}

# Another user, namespaces of its own, an empty /dev and no locked memory.
contained() {
    unshare --pid --net --ipc --fork --mount-proc sh -c 'mount -t tmpfs none /dev && exec "$@"' sh \
        prlimit --memlock=0 setpriv --reuid "$NOBODY" --regid "$NOBODY" --clear-groups "$@"
}

# The peer outside is a direct process of the daemon's user, as shm requires.
serves_a_container() {
    lay_out_for_others
    contained true || skip 'namespaces are not allowed here'
    chown "$DAEMON_USER" "$PROXY_FOLDER"
    start mpxyd as_user "$DAEMON_USER" "$PROXY_FOLDER/mpxyd" --service "$PROXY_FOLDER" -O /dev/null
    wait_until grep -q 'accepting clients' "$WORK/mpxyd.err"
    chgrp "$NOBODY" "$PROXY_SOCKET"

    run inside contained "$PROXY_FOLDER/transfers" --together mfo mfo-twin
    start server as_user "$DAEMON_USER" stdbuf -oL dapltest -T S -D hst
    wait_until grep -q 'Service Point Ready' "$WORK/server.out"
    run client contained dapltest -T T -D mfo -s 127.0.0.1 -i 20 -V client SR 256 server RW 300000 server SR 256 \
        client RW 300000 client SR 256
    expect_output client '^----- Stats ---- : 1 threads, 1 EPs'
    reject_output client 'ERR|[Ee]rror|FAIL'
    expect_quiet inside client
}

# Its user can write neither file.
serves_with_the_originals_file() {
    lay_out_for_others
    chown "$DAEMON_USER" "$PROXY_FOLDER"
    mkdir -m 755 "$PROXY_FOLDER/var"
    printf '%s\n' "log_file $PROXY_FOLDER/var/mpxyd.log" "lock_file $PROXY_FOLDER/var/mpxyd.pid" \
        'mcm_op_poll 1' 'buffer_pool_shared 1' >"$PROXY_FOLDER/mpxyd.conf"
    start mpxyd as_user "$DAEMON_USER" "$PROXY_FOLDER/mpxyd" --service "$PROXY_FOLDER" -O "$PROXY_FOLDER/mpxyd.conf"
    wait_until grep -qE 'accepting clients|^mpxyd: ' "$WORK/mpxyd.out" "$WORK/mpxyd.err"
    expect_output mpxyd 'accepting clients'
    [[ -s $PROXY_FOLDER/mpxyd.pid ]]
}

check 'it detaches, locks, and is stopped by -k' detaches_and_is_stopped
check '-P and SIGINT' stays_until INT -P mpxyd.pid
check '-d and SIGTERM' stays_until TERM -d "mpxyd.pid.$UID"
check 'a bad option, file or value stops the start' refuses_to_start
check 'mpxyd.conf as people type it' reads_what_people_type
check "--service starts with the original's mpxyd.conf" serves_with_the_originals_file
check 'log_level chooses the topics' logs_by_topic
check 'threads are pinned only when asked' pins_only_when_asked
check 'it sleeps when idle' own_daemon '' proxy_program idle
check 'socket_group and socket_mode' admits_by_group_and_mode
check "a client checks the daemon's owner" checks_the_daemons_owner
check 'a client in a container' serves_a_container
