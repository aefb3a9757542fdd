# shellcheck shell=bash
# Intel MPI 2018 with DAPL as its only fabric. The first half of the ranks opens SERVER_IA, the rest CLIENT_IA.
. c-tests/lib.sh

# mpi_job RANKS COMMAND...
mpi_job() {
    local half=$(($1 / 2))
    shift
    [[ -x build/tests/mpi_verify ]] || skip 'Intel MPI needs x86-64 and make test-programs'
    I_MPI_DEBUG=2 run job c-tests/rig/intel-mpi \
        -n $half -env DAT_OVERRIDE "$DAT_OVERRIDE" "$@" : -n $half -env DAT_OVERRIDE "$(client_conf)" "$@"
    expect_output job 'MPI startup\(\): dapl data transfer mode'
}

verifies() {
    mpi_job 4 build/tests/mpi_verify "$(scaled 2000000 100000)"
    expect_output job '^verified [1-9][0-9]* bytes on 4 ranks'
    expect_quiet job
}

# verifies_with VARIABLE=VALUE...
verifies_with() {
    export I_MPI_DAPL_PROVIDER=$IA "${@?}"
    verifies
    expect_output job "DAPL provider $IA\$"
}

verifies_over_ud() {
    export I_MPI_DAPL_UD=1 I_MPI_DAPL_UD_PROVIDER=$IA I_MPI_DAPL_UD_RDMA_MIXED=$1
    verifies
    expect_output job "DAPL provider $IA with IB UD extension"
}

verifies_with_a_list() {
    export I_MPI_DAPL_PROVIDER_LIST=$1
    verifies
    local name
    for name in ${1//,/ }; do expect_output job "DAPL provider $name\$"; done
}

# Debian's file comes first and ours last, as after an install.
finds_the_provider() {
    { cat /etc/dat.conf && echo && grep '^ofa-v2-auto ' "$DAT_OVERRIDE"; } >"$WORK/dat.conf"
    DAT_OVERRIDE=$WORK/dat.conf mpi_job 4 build/tests/mpi_verify 100000
    expect_output job '^verified'
    expect_output job 'DAPL provider ofa-v2-auto$'
}

# Of the names that open, it prefers one with UCM.
finds_a_built_in_name() {
    use_conf </dev/null
    verifies
    expect_output job 'DAPL provider ofa-v2-auto-u$'
}

benchmark_finishes() {
    export I_MPI_DAPL_PROVIDER=$IA
    # IMB rests for a tenth of a second after each size. These take each way through the provider.
    scaled '0 8 300 20000 1048576' 16384 | tr ' ' '\n' >"$WORK/sizes"
    # The third number is for the non-aggregate modes, which otherwise repeat 100 times.
    mpi_job 2 "$@" -iter "$(scaled 4,40,4 2,40,2)" -msglen "$WORK/sizes"
    expect_output job '^# Benchmarking '
    expect_output job 'All processes entering MPI_Finalize'
    expect_quiet job
}

# It reports on stderr.
netpipe_finds_no_damage() {
    local largest
    largest=$(scaled 1048576 65536)
    export I_MPI_DAPL_PROVIDER=$IA
    mpi_job 2 NPmpich2 -i -n 2 -u "$largest" -o "$WORK/netpipe"
    expect_error job " $((largest / 2 + 1)) bytes .*Integrity check passed"
    ! grep -v -e 'Integrity check passed' -e '^Now starting' "$WORK/job.err"
}

mpi_cases() {
    check 'default mode' verifies_with I_MPI_DYNAMIC_CONNECTION=0
    check 'on-demand connections' verifies_with I_MPI_DYNAMIC_CONNECTION=1
    check 'sleeping waits' verifies_with I_MPI_WAIT_MODE=1
    check 'rendezvous by write' verifies_with I_MPI_DAPL_RDMA_RNDV_WRITE=1
    check 'rendezvous by read' verifies_with I_MPI_DAPL_RDMA_RNDV_WRITE=0
    check 'scalable progress' verifies_with I_MPI_DAPL_SCALABLE_PROGRESS=1
    check 'no registration cache' verifies_with I_MPI_DAPL_TRANSLATION_CACHE=0
    if has ud; then
        check 'UD' verifies_over_ud 0
        check 'UD with RDMA' verifies_over_ud 1
    fi
    # Two spinning ranks crawl when anything else wants their cores.
    local -x CASE_SECONDS=300 MPI_SECONDS=300
    check 'IMB-MPI1' benchmark_finishes IMB-MPI1
    check 'IMB-RMA' benchmark_finishes IMB-RMA
    check 'IMB-NBC' benchmark_finishes IMB-NBC
    check 'NetPIPE' netpipe_finds_no_damage
}

selection_cases() {
    check 'a list of three' verifies_with_a_list ofa-v2-auto-u,ofa-v2-shm,ofa-v2-auto
    check 'no provider named, and no line' finds_a_built_in_name
}

for_each_ia mpi_cases
IA_NAMES=ofa-v2-auto for_each_ia selection_cases
SERVER_IA=ofa-v2-auto CLIENT_IA=ofa-v2-auto check 'no provider named' finds_the_provider
