# shellcheck shell=bash
# What runs inside the guest, on Soft-RoCE. c-tests/suites/guest.sh starts it.
. c-tests/lib.sh
. c-tests/stock-clients.sh

CASE_SECONDS=180
SERVER_HOST=192.0.2.1
PRELOADS=$PWD/build/tests
add_ia mcm 'rxe0 1'
add_ia mcm-twin 'rxe0 1'
add_ia ucm 'rxe0 1 cm=ucm'
add_ia debian 'rxe0 1' libdaploucm.so.2
add_ia debian-scm 'rxe0 1' libdaploscm.so.2
add_ia debian-cma 'rig0 0' libdaplofa.so.2

# selecting REGEX COMMAND...: of its cases, `make test` runs those that match. A filter chooses among all.
selecting() {
    local CASE_FILTER=$CASE_FILTER
    [[ ${GUEST_MATRIX:-} == whole || -n $CASE_FILTER ]] || CASE_FILTER=$1
    "${@:2}"
}

# part SUITE IA_NAMES REGEX...: another suite's cases, selecting the names that end in one of these.
part() {
    local IA_NAMES=$2 selection
    printf -v selection '|%s$' "${@:3}"
    selecting "${selection#|}" include_suite "$1"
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

. c-tests/guest/connections.sh
. c-tests/guest/device.sh
. c-tests/guest/subnet.sh
. c-tests/guest/wire.sh

on_roce() {
    local CASE_EXCLUDE='by lid'
    part stock 'mcm ucm' \
        'mcm: (dtest|dtest -D|dtestcm -m|dtestx -[pq]|dtestx -u -m|dtestsrq by host|dapltest T -V)' \
        'ucm: (dtest|dtestcm -u|dtestx -U 8|dtestsrq -u by host|dapltest, 4 clients in a loop)'
    part mpi-traffic 'mcm ucm' 'mcm: 3 ranks' 'ucm: --.*'
    part intel-mpi 'mcm ucm' 'mcm: (default mode|UD)' 'ucm: UD with RDMA'
    part cases 'mcm ucm' 'mcm: .*'
    part collectives mcm 'the example adds up'
    part robustness 'mcm ucm' 'mcm: .*' 'ucm: kills'
}

on_a_strict_adapter() {
    part cases 'mcm ucm' 'ucm: (posting|bad_transfers|flushing|rmr|srq|atomics|datagram)'
    local name
    for name in $(build/tests/guest/strict --list); do
        check "${name//_/ }" guest_case strict "$name" mcm mcm-twin
    done
}

on_lids() {
    local CASE_EXCLUDE='dapltest|by host|no -P'
    part stock 'mcm ucm' '(mcm: dtestsrq|ucm: dtestsrq -u) by lid'
    # Debian's provider has no directory or counters, and waits for an SRQ event that Soft-RoCE never raises.
    CASE_EXCLUDE+='|dtestsrq|dtestx -[pq]|ulimit|ofa-v2-auto'
    part stock 'ucm:debian debian:ucm' ': (dtest|dtestcm -m)' 'debian: dtestx' 'ucm: dtestx -u'
    # Over UD it fails to register a buffer of our program, even at both ends, and Intel MPI aborts.
    CASE_EXCLUDE+='|: UD'
    part intel-mpi ucm:debian 'default mode'
}

# dtest_through_our_libdat2 IA_NAME
dtest_through_our_libdat2() {
    SERVER_IA=$1 CLIENT_IA=$1 with_own_libdat2 run_pair dtest -b 4096 -B 10
    expect_both 'DAPL Test Complete. PASSED'
}

libdat2_cases() {
    local name
    for name in debian debian-scm; do
        behind lid_shim check "our libdat2 loads $name" dtest_through_our_libdat2 $name
    done
    check 'our libdat2 loads debian-cma' dtest_through_our_libdat2 debian-cma
    check 'our libdat2 knows a stock name' dtest_through_our_libdat2 ofa-v2-rxe0-1u
}

loads_old_rdma_core() {
    [[ -e $CACHE/rdma-core-28/complete ]] || skip 'it needs x86-64, micromamba and make test-downloads'
    LD_DEBUG=files LD_DEBUG_OUTPUT=$WORK/loader guest_case device a_message_is_carried mcm
    grep -q "calling init: $CACHE/rdma-core-28/lib/libibverbs" "$WORK"/loader.*
}

on_old_rdma_core() {
    local CASE_PREFIX="$CASE_PREFIX rdma-core-28"
    local -x LD_LIBRARY_PATH=$CACHE/rdma-core-28/lib PROXY_DEVICE=rxe0
    check 'it is the one in use' loads_old_rdma_core
    # Its driver has no memory windows, and prints a line when it refuses an atomic.
    local CASE_EXCLUDE='rmr|handles|atomics'
    part cases mcm 'mcm: (memory|posting|srq|datagram|read_only)'
    check 'a forked child' guest_case pages 'a_forked_child*' mcm
    CASE_EXCLUDE='mss|mxs|limits|by lid'
    part proxy mfo "hst:mfo: another's queue pair"
}

# reported_limit PROVIDER: the locked-memory limit that a rank is told, in KiB.
reported_limit() {
    prlimit --memlock=65536 build/bin/dapl-run --provider "$1" bash -c 'ulimit -l'
}

hides_only_what_does_not_count() {
    [[ $(reported_limit ofa-v2-shm) == unlimited && $(reported_limit ofa-v2-auto) == 64 ]]
}

limit_cases() { check limits proxy_program limits; }

through_the_proxy() {
    local -x PROXY_DEVICE=rxe0
    local CASE_EXCLUDE='mss|mxs|limits|by lid'
    part proxy mfo '(hst:mfo|mfo:hst|mfo:mfo): (transfers|dtest)' 'hst:mfo: dtest -w' 'mfo:hst: dtest -W' \
        'mfo:mfo: (dtest -D|unequal ring depths)' '(hst:mfo|mfo:hst): reads' 'mfo:hst: (stalls|outcomes)' \
        'mfo: (dtestcm -m|dapltest T -V|dtestx -p|dtestsrq by host)' \
        "hst:mfo: another's queue pair"
    # Soft-RoCE's own limit for a message is the one that these cases must exceed.
    CASE_EXCLUDE='' IA_NAMES='mfo hst:mfo mfo:hst' selecting 'mfo:hst' \
        behind long_messages shared_daemon 'buffer_pool_mb 0' for_each_ia limit_cases
    shared_daemon '' part cases 'hst:mfo mfo:hst' atomics 'hst:mfo: flushing'
    shared_daemon '' part intel-mpi 'mfo hst:mfo' 'hst:mfo: default mode' ' mfo: IMB-RMA'
    check 'mpxyd is sent a read-only file' own_daemon '' guest_case pages 'read_only_pages_of*' hst mfo
    check 'mpxyd outlasts another address' own_daemon '' guest_case device 'another_address*' mfo mfo-twin
}

# It changes the guest's /etc and /usr, so it comes last.
the_package_finds_the_device() {
    local version
    version=$(build/bin/dapl-info --version)
    unset DAT_OVERRIDE
    run package dpkg --install --no-triggers build/daplomcm_"${version##* }"_*.deb
    run conf /usr/bin/dapl-info conf --install
    DAT_OVERRIDE=/etc/dat.conf SERVER_IA=ofa-v2-auto CLIENT_IA=ofa-v2-auto tapped run_pair dtest -b 4096 -B 10
    expect_both 'DAPL Test Complete. PASSED'
    expect_tap '^request '
}

on_roce
behind strict_adapter on_a_strict_adapter
behind lid_shim on_lids
libdat2_cases
through_the_proxy
on_old_rdma_core
check 'dapl-run hides a low ulimit -l on shm only' hides_only_what_does_not_count
connection_cases
subnet_cases
selecting 'mcm: |loss' wire_cases
device_cases
check 'the package finds the device' the_package_finds_the_device
