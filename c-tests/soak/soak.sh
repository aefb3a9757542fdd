# shellcheck shell=bash
# The suite of `make soak`. Every rank uses all the IA_NAMES at once.
. c-tests/lib.sh

# Progress is shown as it is made.
exec 3>&1

soaks() {
    local names
    read -ra names <<<"$IA_NAMES"
    build/tests/soak "$SOAK_SECONDS" "${names[@]}" >&3
}

CASE_SECONDS=$((SOAK_SECONDS + 300)) check "$SOAK_SECONDS seconds" soaks
