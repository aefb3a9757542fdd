# shellcheck shell=bash
# One mpxyd for many: clients that hang or take all they can, and clients and daemons under tight limits.
. c-tests/proxy/lib.sh

SERVER_IA=mfo CLIENT_IA=mfo
DAEMON=${MPXYD:-$PWD/build/bin/mpxyd}

isolation() {
    own_daemon 'socket_mode 0666' proxy_program isolation --case "$1"
}

# daemon_under PRLIMIT_OPTION COMMAND...
daemon_under() {
    printf '#!/bin/sh\nexec prlimit %s "%s" "$@"\n' "$1" "$DAEMON" >"$WORK/mpxyd"
    chmod +x "$WORK/mpxyd"
    MPXYD=$WORK/mpxyd "${@:2}"
}

repeats_are_counted() {
    own_daemon 'log_level 1' proxy_program isolation --case 'calling_*'
    (($(grep -c 'refused a client' "$WORK/mpxyd.err") < 100)) || fail 'the log was flooded'
    expect_error mpxyd ' [0-9]{3} repeated lines were left out'
}

# carries_under COMMAND...: the clients are started by it.
carries_under() {
    "$@" true || skip "$1 is not allowed here"
    own_daemon '' passes "$@" build/tests/proxy/transfers --together --scale 100
}

ends_land_once_under_a_file_limit() {
    own_daemon '' passes prlimit --fsize=65536 build/tests/tail --scale 10 --case 'last_byte_with_a_silent_*'
}

in_a_sandbox() {
    unshare --map-root-user --mount sh -c 'mount -t tmpfs none /proc/sys/kernel && exec "$@"' sh "$@"
}

# The daemon and its socket both show the overflow id.
unmapped() {
    unshare --user "$@"
}

starts_without_standard_streams() {
    "$DAEMON" --service "$PROXY_FOLDER" -O /dev/null <&- >&- 2>&- &
    export PROXY_PID=$!
    wait_until build/bin/dapl-info proxy "$PROXY_SOCKET"
    [[ $(readlink "/proc/$PROXY_PID"/fd/[012] | sort -u) == /dev/null ]] || fail 'it uses descriptors 0 to 2'
    proxy_program transfers --case several_segments
    stop_daemon
}

check 'a client hangs in a page fault' isolation 'hanging_*'
check 'one user takes all that it can' daemon_under --nofile=256 isolation 'one_user_*'
check 'too many references' isolation 'too_many_*'
check 'a large job opens at once' daemon_under --nofile=1024 isolation 'a_large_job_*'
check 'repeated lines of the log are counted' repeats_are_counted
check 'the daemon has no standard streams' starts_without_standard_streams

CLIENT_IA=mfo-twin
check 'clients under ulimit -f and -v' carries_under prlimit --fsize=65536 --as=$((2 << 30))
check 'the end of a write under ulimit -f' ends_land_once_under_a_file_limit
check 'clients with /proc/sys/kernel hidden' carries_under in_a_sandbox
check 'clients for whom no user is mapped' carries_under unmapped
