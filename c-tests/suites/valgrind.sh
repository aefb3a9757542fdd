# shellcheck shell=bash
# The programs of c-tests/cases under memcheck: no error, and no definite leak.
. c-tests/lib.sh
. c-tests/support/programs.sh

passes_memcheck() {
    passes valgrind --quiet --error-exitcode=99 --leak-check=full --show-leak-kinds=definite \
        --errors-for-leak-kinds=definite --fair-sched=yes \
        --suppressions=c-tests/support/valgrind.supp --log-file="$WORK/valgrind.%p.err" \
        "$1" --scale 100 --together
    # A child that ends by a signal has no exit code to tell of its errors.
    ! grep -qs . "$WORK"/valgrind.*.err || fail 'valgrind reported the lines below'
}

memcheck_cases() {
    local CASE_SECONDS=300 LANES LANE
    # Valgrind runs one thread at a time, so each core takes a share of the programs.
    LANES=$(nproc)
    for ((LANE = 0; LANE < LANES; LANE++)); do
        mkdir "$SUITE_FOLDER/$LANE"
        SUITE_FOLDER+=/$LANE check_programs cases passes_memcheck &
    done
    wait
}

# Reading the line numbers would take longer than most programs run. Function names stay.
strip --strip-debug -o "$SUITE_FOLDER/libdaplomcm.so.2" "$LIBRARY"
conf=$(<"$DAT_OVERRIDE")
echo "${conf//"$LIBRARY"/"$SUITE_FOLDER/libdaplomcm.so.2"}" >"$DAT_OVERRIDE"

# The protocols differ only in safe code, so one of them is enough.
IA_NAMES=${IA_NAMES##* } for_each_ia memcheck_cases
