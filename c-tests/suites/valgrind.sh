# shellcheck shell=bash
# The programs of c-tests/cases under memcheck: no error, and no definite leak.
. c-tests/proxy/lib.sh

MEMCHECK=(valgrind --quiet --error-exitcode=99 --leak-check=full --show-leak-kinds=definite
    --errors-for-leak-kinds=definite --fair-sched=yes --suppressions=c-tests/support/valgrind.supp)

passes_memcheck() {
    passes "${MEMCHECK[@]}" --log-file="$WORK/valgrind.%p.err" "$1" --scale 100 --together
    # A child that ends by a signal has no exit code to tell of its errors.
    ! grep -qs . "$WORK"/valgrind.*.err || fail 'valgrind reported the lines below'
}

memcheck_cases() {
    local CASE_SECONDS=300 LANES LANE
    # Valgrind runs one thread at a time, so each core takes a share of the programs.
    LANES=$(nproc)
    for ((LANE = 0; LANE < LANES; LANE++)); do
        mkdir "$SUITE_FOLDER/lane$LANE"
        SUITE_FOLDER+=/lane$LANE check_programs cases passes_memcheck &
    done
    wait
}

# Reading the line numbers would take longer than most programs run. Function names stay.
strip --strip-debug -o "$SUITE_FOLDER/libdaplomcm.so.2" "$LIBRARY"
conf=$(<"$DAT_OVERRIDE")
echo "${conf//"$LIBRARY"/"$SUITE_FOLDER/libdaplomcm.so.2"}" >"$DAT_OVERRIDE"
strip --strip-debug -o "$SUITE_FOLDER/mpxyd" build/bin/mpxyd

checked_mpxyd() {
    exec "${MEMCHECK[@]}" --log-file="$WORK/mpxyd.valgrind.err" "$SUITE_FOLDER/mpxyd" "$@"
}

connecting_cases() {
    check datagram passes_memcheck build/tests/datagram
    check connection passes_memcheck build/tests/connection
}

proxied_cases() {
    MPXYD=checked_mpxyd check 'a client and mpxyd' \
        own_daemon 'buffer_pool_mb 8' passes_memcheck build/tests/ordering
}

# The protocols share nearly all their code, so the last runs every program, and the first those that connect.
IA_NAMES=${IA_NAMES##* } for_each_ia memcheck_cases
IA_NAMES=${IA_NAMES%% *} for_each_ia connecting_cases
IA_NAMES=mfo:mfo-twin for_each_ia proxied_cases
