# shellcheck shell=bash
# What runs inside the guest, on Soft-RoCE. c-tests/suites/guest.sh starts it.
. c-tests/lib.sh
. c-tests/stock-clients.sh

CASE_SECONDS=180
SERVER_HOST=192.0.2.1
PRELOADS=$PWD/build/tests
add_ia mcm 'rxe0 1'
add_ia ucm 'rxe0 1 cm=ucm'
add_ia debian 'rxe0 1' libdaploucm.so.2

# part SUITE IA_NAMES SELECTION: another suite's cases. Those that match SELECTION run in `make test`; a filter
# chooses among all.
part() {
    local IA_NAMES=$2 CASE_FILTER=$CASE_FILTER
    [[ ${GUEST_MATRIX:-} == whole || -n $CASE_FILTER ]] || CASE_FILTER=$3
    include_suite "$1"
}

# behind PRELOAD COMMAND...
behind() {
    local CASE_PREFIX="$CASE_PREFIX $1"
    local -x LD_PRELOAD=$PRELOADS/$1.so
    "${@:2}"
}

# guest_case PROGRAM PATTERN IA_NAME...
guest_case() {
    quietly "build/tests/guest/$1" --case "$2" "${@:3}"
}

. c-tests/guest/device.sh
. c-tests/guest/wire.sh

on_roce() {
    local CASE_EXCLUDE='by lid'
    part stock 'mcm ucm' '(cm: (dtest|dtestx|dtestcm -u|dtestx -u -m|dtestsrq -u by host|dtestsrq by host)|mcm: (dtest -D|dtestcm -m|dtestx -p|dtestx -q|dapltest T -V)|ucm: (dtestx -U 8|dtestcm -w|dapltest P RR))$'
    part mpi-traffic 'mcm ucm' 'mcm: 3 ranks|ucm: --'
    part cases 'mcm ucm' mcm:
    part robustness 'mcm ucm' mcm:
    part intel-mpi 'mcm ucm' 'mcm: default mode|cm: UD'
}

on_lids() {
    local CASE_EXCLUDE='dapltest|by host|no -P'
    part stock 'mcm ucm' '(mcm: dtestsrq|ucm: dtestsrq -u) by lid'
    # Debian's provider has no directory or counters, and waits for an SRQ event that Soft-RoCE never raises.
    CASE_EXCLUDE+='|dtestsrq|dtestx -[pq]|ulimit|ofa-v2-auto'
    part stock 'ucm:debian debian:ucm' ': (dtest|dtestcm -m|dtestx|dtestx -u)$'
    part intel-mpi ucm:debian 'default mode'
}

through_the_proxy() {
    local -x PROXY_DEVICE=rxe0
    local CASE_EXCLUDE='mss|mxs'
    part proxy mfo '(hst:mfo|mfo:hst|mfo:mfo): (transfers|dtest.*)|shallow-mfo:mfo|mfo: (dtestcm -m|dapltest T -V)$'
}

on_roce
through_the_proxy
behind strict_adapter part cases 'mcm ucm' 'ucm: (posting|bad_transfers|flushing|rmr|srq|atomics|datagram)'
behind lid_shim on_lids
wire_cases
device_cases
