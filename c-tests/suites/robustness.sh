# shellcheck shell=bash
# Peers that die or stop, forks, exhaustion and confinement, by the programs of c-tests/robustness.
. c-tests/lib.sh
. c-tests/support/programs.sh

trials() {
    local CASE_SECONDS=300
    check_programs robustness passes_at_scale
}

for_each_ia trials
