# shellcheck shell=bash
# Runs the programs that are files of cases (see case.h) from a suite.

# passes COMMAND...: a whole case of a suite. Its report is cut down to the cases that did not pass.
passes() {
    local status=0
    "$@" "$SERVER_IA" "$CLIENT_IA" >"$WORK/report" 2>&1 || status=$?
    grep -avE '^(ok|n/a) ' "$WORK/report" || true
    return "$status"
}

# check_programs FOLDER COMMAND...: one case for each program of c-tests/FOLDER, whose path COMMAND gets.
# Of LANES shells that run it at once, each takes the share that its LANE gives.
check_programs() {
    local source name index=0
    for source in c-tests/"$1"/*.c; do
        ((index++ % ${LANES:-1} == ${LANE:-0})) || continue
        name=$(basename "$source" .c)
        check "$name" "${@:2}" "build/tests/$name"
    done
}

passes_at_scale() {
    if [[ $SCALE == small ]]; then passes "$1" --scale 100 --together; else passes "$1"; fi
}
