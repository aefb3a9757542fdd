# shellcheck shell=bash
# What a suite is written with. A suite runs from the top of the tree:
#
#   . c-tests/lib.sh
#
#   greets() {
#       start server build/tests/greeter "$SERVER_IA"
#       run client build/tests/caller "$CLIENT_IA"
#       finish server
#       expect_output client '^hello$'
#       expect_quiet server client
#   }
#   cases() { check 'a caller is greeted' greets; }
#   for_each_ia cases

[[ ! -v SUITE_FOLDER ]] || return 0
set -uo pipefail

: "${IA_NAMES:=ofa-v2-shm ofa-v2-shm-u}" "${SCALE:=full}" "${CASE_SECONDS:=120}" "${CASE_FILTER:=}"
LIBRARY=$PWD/build/lib/libdaplomcm.so.2
CASE_PREFIX=$(basename "$0" .sh)
SUITE_FOLDER=${LOGS:-$PWD/build/logs}/$CASE_PREFIX
# shellcheck disable=SC2034 # The suites find their downloads there.
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/daplomcm
SKIPPED=77
declare -A PIDS

rm -rf "$SUITE_FOLDER"
mkdir -p "$SUITE_FOLDER"
export DAT_OVERRIDE=$SUITE_FOLDER/dat.conf
cp "${TEST_DAT_CONF:-build/dat.conf}" "$DAT_OVERRIDE" || exit

# ---- In a suite

# add_ia NAME INSTANCE_DATA [LIBRARY]: adds a line to the suite's dat.conf.
add_ia() {
    printf '%s u2.0 nonthreadsafe default "%s" dapl.2.0 "%s" ""\n' "$1" "${3:-$LIBRARY}" "$2" >>"$DAT_OVERRIDE"
}
add_ia ofa-v2-shm-u 'shm 1 cm=ucm'

# Programs find the system's libdat2, except under with_own_libdat2.
OWN_LIBDAT2=$PWD/build/lib/daplomcm/libdat2.so.2

# with_own_libdat2 COMMAND...
with_own_libdat2() {
    local -x LD_LIBRARY_PATH=${OWN_LIBDAT2%/*}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    "$@"
}

# for_each_ia COMMAND...: runs it for each NAME or SERVER:CLIENT in IA_NAMES, with IA, SERVER_IA and CLIENT_IA set.
# The first runs on our libdat2, the second on the system's, and so on, which covers both at no cost.
for_each_ia() {
    local names outer=$CASE_PREFIX turn=0
    for names in $IA_NAMES; do
        # shellcheck disable=SC2034 # The suites read IA.
        local IA=${names%:*} SERVER_IA=${names%:*} CLIENT_IA=${names#*:} CASE_PREFIX="$outer $names"
        if ((turn++ % 2)); then "$@"; else with_own_libdat2 "$@"; fi
    done
}

# include_suite NAME: runs another suite's cases here, under the present IA_NAMES, SCALE and environment.
include_suite() {
    local CASE_PREFIX="$CASE_PREFIX $1"
    # shellcheck disable=SC1090
    . "c-tests/suites/$1.sh"
}

# only REGEX COMMAND...: runs those of its cases whose names match, as well as matching the runner's filter.
only() {
    local CASE_SELECTION=$1
    "${@:2}"
}

# scaled FULL SMALL: prints the one that suits SCALE.
scaled() {
    if [[ $SCALE == small ]]; then echo "$2"; else echo "$1"; fi
}

# has FEATURE: false for those that LACKS lists (reads, atomics, ud, srq), as over SCIF.
has() {
    [[ " ${LACKS:-} " != *" $1 "* ]]
}

# check NAME COMMAND...: one case. COMMAND, a program or a function, runs under `set -e` for at most CASE_SECONDS,
# with WORK as its folder. All that it leaves running is killed. Cases that match CASE_EXCLUDE do not apply here.
check() {
    local name="$CASE_PREFIX: $1"
    shift
    [[ $name =~ $CASE_FILTER && $name =~ ${CASE_SELECTION:-} ]] || return 0
    [[ -z ${CASE_EXCLUDE:-} || ! $name =~ $CASE_EXCLUDE ]] || return 0

    local WORK=$SUITE_FOLDER/$((++case_count)) began=${EPOCHREALTIME//[.,]/} status=0
    mkdir "$WORK"
    # Job control gives the case a process group of its own.
    set -m
    run_case "$@" >"$WORK/log" 2>&1 &
    local group=$!
    set +m
    trap 'kill -KILL -- "-$group"; exit 130' INT TERM
    wait "$group" 2>/dev/null || status=$?
    trap - INT TERM
    kill -KILL -- "-$group" 2>/dev/null

    local tenths=$(((${EPOCHREALTIME//[.,]/} - began) / 100000))
    local took="$((tenths / 10)).$((tenths % 10)) s"
    if ((status == 0)); then
        echo "ok   $name ($took)"
    elif ((status == SKIPPED)) && [[ ${CI:-} != true ]]; then
        echo "skip $name ($(tail -n 1 "$WORK/log"))"
    else
        echo "FAIL $name ($took, status $status, logs in ${WORK#"$PWD"/})"
        (cd "$WORK" && find . -maxdepth 1 -size +0 \( -name log -o -name '*.out' -o -name '*.err' \) \
            -exec tail -v -n 12 {} + | cut -c -200 | sed 's/^/     | /')
    fi
}
case_count=0

run_case() {
    (sleep "$CASE_SECONDS" && echo "timed out after $CASE_SECONDS s" && kill -KILL 0) &
    disown
    set -eE
    trap 'echo "${BASH_SOURCE[0]}:$LINENO: status $? from: $BASH_COMMAND" >&2' ERR
    "$@"
}

# ---- In a case

fail() {
    echo "$*" >&2
    exit 1
}

# skip REASON: the case cannot run here. With CI=true that is a failure. A C program exits with 77 instead.
skip() {
    echo "$*" >&2
    exit "$SKIPPED"
}

# line NAME [INSTANCE_DATA] [LIBRARY]: prints a sound line of dat.conf.
line() {
    printf '%s u2.0 nonthreadsafe default "%s" dapl.2.0 "%s" ""\n' "$1" "${3:-$LIBRARY}" "${2:-shm 1}"
}

# use_conf: standard input becomes the case's dat.conf.
use_conf() {
    export DAT_OVERRIDE=$WORK/dat.conf
    cat >"$DAT_OVERRIDE"
}

# client_conf: prints the path of a dat.conf in which SERVER_IA has CLIENT_IA's line, for ends that must share a name.
client_conf() {
    if [[ $CLIENT_IA == "$SERVER_IA" ]]; then
        echo "$DAT_OVERRIDE"
        return
    fi
    awk -v from="$CLIENT_IA" -v to="$SERVER_IA" '$1 == from { $1 = to; print }' "$DAT_OVERRIDE" >"$WORK/client.conf"
    echo "$WORK/client.conf"
}

# on_far_host COMMAND...: there under c-tests/rig/two-hosts, and otherwise here.
on_far_host() {
    if [[ -v FAR_HOST ]]; then nsenter --net="$FAR_HOST" "$@"; else "$@"; fi
}

# start NAME COMMAND...: in the background, with its output in $WORK/NAME.out and .err and its id in PIDS[NAME].
start() {
    "${@:2}" >"$WORK/$1.out" 2>"$WORK/$1.err" &
    PIDS[$1]=$!
}

# finish NAME [STATUS]: waits for it to exit with STATUS, by default 0.
finish() {
    local status=0
    wait "${PIDS[$1]}" || status=$?
    ((status == ${2:-0})) || fail "$1 exited with $status, not ${2:-0}"
}

# run NAME COMMAND...: start and finish.
run() {
    start "$@"
    finish "$1"
}

# wait_until COMMAND...: the case's timeout bounds it.
wait_until() {
    until "$@"; do sleep 0.02; done
}

# expect_output NAME REGEX, expect_error NAME REGEX: some line of its stdout, or stderr, matches.
expect_output() {
    grep -aqE -- "$2" "$WORK/$1.out" || fail "$1 did not print /$2/"
}

expect_error() {
    grep -aqE -- "$2" "$WORK/$1.err" || fail "$1 did not print /$2/ on stderr"
}

# reject_output NAME REGEX: no line of its stdout matches.
reject_output() {
    ! grep -aE -m 5 -- "$2" "$WORK/$1.out" || fail "$1 printed the lines above"
}

# expect_quiet NAME...: nothing on stderr.
expect_quiet() {
    local name
    for name; do
        [[ ! -s $WORK/$name.err ]] || fail "$name wrote to stderr"
    done
}

# quietly COMMAND...: a whole case, for a program that must exit with 0 and write nothing to stderr.
quietly() {
    local status=0
    "$@" 2>"$WORK/program.err" || status=$?
    ((status != SKIPPED)) || skip "$(tail -qn 1 "$WORK/log" "$WORK/program.err" | tail -n 1)"
    ((status == 0)) || fail "$1 exited with $status"
    expect_quiet program
}
