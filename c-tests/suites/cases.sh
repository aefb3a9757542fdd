# shellcheck shell=bash
# The behaviour of every DAT call, by the programs of c-tests/cases. LACKS says what the IAs need not offer.
. c-tests/lib.sh
. c-tests/support/programs.sh

call_cases() {
    local CASE_SECONDS=300
    local -x LACKS=${LACKS:-}
    check_programs cases passes_at_scale
}

for_each_ia call_cases
