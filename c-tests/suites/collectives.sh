# shellcheck shell=bash
# The results of our collectives, against those of Intel MPI on its own shared memory.
. c-tests/lib.sh

# agrees RANKS LARGEST
agrees() {
    [[ -x build/tests/mpi_collectives ]] || skip 'Intel MPI needs x86-64 and make test-programs'
    I_MPI_FABRICS=shm${FAR_HOST:+:tcp} run job c-tests/rig/intel-mpi -n "$1" build/tests/mpi_collectives "$IA" "$2"
    expect_output job "^258 operations agree on $1 ranks"
    expect_quiet job
}

the_example_adds_up() {
    run example build/tests/allreduce "$IA"
    printf 'rank %d: the sum is 6\n' 0 1 2 3 | diff - <(sort "$WORK/example.out")
    expect_quiet example
}

every_size_of_group() {
    local ranks
    for ranks in 1 2 3 5 8; do
        check "$ranks ranks agree with MPI" agrees $ranks "$(scaled 16777216 200000)"
    done
}

one_group() {
    check '3 ranks agree with MPI on shorter vectors' agrees 3 "$(scaled 5000000 200000)"
    check 'the example adds up' the_example_adds_up
}

IA_NAMES=${IA_NAMES%% *} for_each_ia every_size_of_group
IA_NAMES=${IA_NAMES##* } for_each_ia one_group
