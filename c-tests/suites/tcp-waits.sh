# shellcheck shell=bash
# The cases between two hosts that take minutes. They sleep side by side, and beside other suites.
. c-tests/tcp/parts.sh

for name in $(build/tests/tcp/waits --list); do start_part trials waits "$name"; done
wait
