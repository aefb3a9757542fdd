# shellcheck shell=bash
# dapl-info and dapl-run between two hosts, and who opens a port.
. c-tests/tcp/lib.sh

PATH=$PWD/build/bin:$PATH
# It goes before a command, and leaves a file for each of its processes.
TRACED=(strace -ff -yy --seccomp-bpf -e trace=listen -o)

has_opened_a_port() {
    grep -q 'listen([0-9]*<TCP' "$WORK"/trace.*
}

lists_interfaces() {
    use_conf < <(grep -E '^(ofa-v2-tcp|no-addresses) ' "$SUITE_FOLDER/dat.conf")
    run info "${TRACED[@]}" "$WORK/trace" dapl-info
    expect_output info "^ +eth0 +$NEAR_ADDRESS, .*default route"
    expect_output info '^ +libfabric +[0-9]+\.[0-9]+'
    expect_output info ' ofa-v2-tcp +opens +eth0/tcp'
    expect_output info ' no-addresses +fails +.*no provider "shm"'
    ! has_opened_a_port || fail 'it opened a port'
}
check 'dapl-info lists the interfaces, and opens no port' lists_interfaces

pings_the_other_host() {
    start server "${TRACED[@]}" "$WORK/trace" dapl-info serve ofa-v2-tcp
    wait_until grep -q Listening "$WORK/server.out"
    run ping on_far_host dapl-info ping ofa-v2-tcp "$NEAR_ADDRESS"
    expect_output ping '^Every byte was verified'
    expect_quiet ping server
    has_opened_a_port
}
check 'dapl-info pings the other host' pings_the_other_host

explains_a_failed_ping() {
    start nobody dapl-info ping ofa-v2-tcp "$FAR_ADDRESS"
    finish nobody 1
    expect_error nobody "cannot connect to $FAR_ADDRESS.*is .dapl-info serve ofa-v2-tcp. running"
}
check 'a ping that finds nobody says so' explains_a_failed_ping

searches_with_no_port() {
    [[ -x build/tests/mpi_verify ]] || skip 'Intel MPI needs x86-64 and make test-programs'
    unset FAR_HOST
    use_conf </dev/null
    I_MPI_DEBUG=2 run job c-tests/rig/intel-mpi -n 2 "${TRACED[@]}" "$WORK/trace" build/tests/mpi_verify 10000
    expect_output job 'DAPL provider ofa-v2-auto'
    ! has_opened_a_port || fail 'it opened a port'
}
with_own_libdat2 check "Intel MPI's search for a name opens no port" searches_with_no_port

launches_on_both_hosts() {
    [[ -x build/tests/mpi_verify ]] || skip 'Intel MPI needs x86-64 and make test-programs'
    use_conf </dev/null
    I_MPI_DEBUG=2 run job dapl-run --provider ofa-v2-tcp c-tests/rig/intel-mpi -n 4 build/tests/mpi_verify 10000
    expect_output job 'DAPL provider ofa-v2-tcp$'
    expect_output job 'shm and dapl data transfer modes'
    expect_output job '^verified [1-9][0-9]* bytes on 4 ranks'
    expect_quiet job
}
check 'dapl-run starts a job on both hosts' launches_on_both_hosts
