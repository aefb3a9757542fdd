# shellcheck shell=bash
# What the proxy suites share: an IA for each role, named hst, mss, mxs and mfo, and a daemon for them.
#
# PROXY_DEVICE is their device. Inside `over_scif`, the same names reach the daemon through the stand-in.
. c-tests/lib.sh
. c-tests/support/programs.sh

[[ ! -v PROXY_FOLDER ]] || return 0

# Not under the logs: a socket's path is short, and other users must reach it.
PROXY_FOLDER=$(mktemp -d)
trap 'rm -rf "$PROXY_FOLDER"' EXIT
chmod 755 "$PROXY_FOLDER"
export PROXY_SOCKET=$PROXY_FOLDER/mpxyd.sock
: "${PROXY_DEVICE:=shm}"
CANNOT_CARRY=ud

# add_roles [OPTION]
add_roles() {
    local role twin
    for twin in '' -twin; do
        add_ia hst$twin "$PROXY_DEVICE 1 role=hst"
        for role in mss mxs mfo; do add_ia $role$twin "$PROXY_DEVICE 1 role=$role ${1:-}"; done
    done
}
cp "$DAT_OVERRIDE" "$SUITE_FOLDER/scif.conf"
DAT_OVERRIDE=$SUITE_FOLDER/scif.conf add_roles
add_roles "proxy=$PROXY_SOCKET"

# over_scif COMMAND...: the clients are on node 1, and the daemon is on the host.
over_scif() {
    local CASE_PREFIX="$CASE_PREFIX scif" CANNOT_CARRY='reads atomics ud srq'
    local -x DAT_OVERRIDE=$SUITE_FOLDER/scif.conf SCIF_NODE=1 LD_LIBRARY_PATH=$PWD/build/tests/scif
    "$@"
}

# start_daemon LOG SETTINGS: sets PROXY_PID. SETTINGS are lines of mpxyd.conf, with semicolons between them.
start_daemon() {
    : >"$1"
    # The card of the stand-in has no CPUs of its own.
    [[ ! -v SCIF_NODE ]] || set -- "$1" "mcm_affinity 0;$2"
    SCIF_NODE=0 "${MPXYD:-build/bin/mpxyd}" --service "$PROXY_FOLDER" -O <(tr ';' '\n' <<<"$2") 2>"$1" &
    export PROXY_PID=$!
    until grep -q 'accepting clients' "$1"; do
        kill -0 "$PROXY_PID" || fail "mpxyd did not start: $(tail -n 1 "$1")"
        sleep 0.01
    done
}

stop_daemon() {
    kill "$PROXY_PID" && wait "$PROXY_PID"
}

# own_daemon SETTINGS COMMAND...: a whole case, with a daemon of its own that must last and then stop cleanly.
own_daemon() {
    start_daemon "$WORK/mpxyd.err" "$1"
    "${@:2}"
    stop_daemon || fail "mpxyd ended with status $?"
}

# shared_daemon SETTINGS COMMAND...: one daemon for all the cases that COMMAND runs.
shared_daemon() {
    local log=$SUITE_FOLDER/mpxyd-$((case_count + 1)).log
    local -x LACKS=$CANNOT_CARRY
    start_daemon "$log" "$1"
    "${@:2}"
    stop_daemon || echo "FAIL $CASE_PREFIX: mpxyd ended with status $? (log in ${log#"$PWD"/})"
}

# proxy_program NAME [OPTION...]: a whole case, for a program of c-tests/proxy.
proxy_program() {
    local scale=() CLIENT_IA=$CLIENT_IA
    # Opens of one name in one process are one client of the daemon.
    [[ $CLIENT_IA != "$SERVER_IA" ]] || CLIENT_IA+=-twin
    [[ $SCALE != small ]] || scale=(--scale 100)
    passes "build/tests/proxy/$1" --together "${scale[@]}" "${@:2}"
}

# pairs_of ROLE...: prints every SERVER:CLIENT.
pairs_of() {
    local first second
    for first; do for second; do echo "$first:$second"; done; done
}

transfer_cases() {
    check transfers proxy_program transfers
    ! has reads || check reads proxy_program reads
}

# carries_on PAIR...: the sizes and orders of transfers.c and reads.c, and dtest's four forms.
carries_on() {
    local IA_NAMES=$*
    for_each_ia transfer_cases
    SCALE=small only ': dtest( -[wWD])?$' include_suite stock
}
