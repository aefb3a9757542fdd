# shellcheck shell=bash
# The programs of c-tests/cases under memcheck: no error, and no definite leak.
. c-tests/lib.sh
. c-tests/support/programs.sh

# Memcheck cannot see what another process writes, so the tests hand over only initialised memory.
passes_memcheck() {
    passes valgrind --quiet --error-exitcode=99 --leak-check=full --show-leak-kinds=definite \
        --errors-for-leak-kinds=definite --fair-sched=yes --read-inline-info=no \
        --suppressions=c-tests/support/valgrind.supp --log-file="$WORK/valgrind.%p.err" \
        "$1" --scale 100 --together
    # A child that ends by a signal has no exit code to tell of its errors.
    ! grep -qs . "$WORK"/valgrind.*.err || fail 'valgrind reported the lines below'
}

memcheck_cases() {
    local CASE_SECONDS=300
    check_programs cases passes_memcheck
}

# The protocols differ only in safe code, so one of them is enough.
IA_NAMES=${IA_NAMES##* } for_each_ia memcheck_cases
