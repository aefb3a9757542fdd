# shellcheck shell=bash
# What an administrator does: diagnose, ping, keep dat.conf, install and package.
. c-tests/lib.sh
. c-tests/stock-clients.sh

PATH=$PWD/build/bin:$PATH

# exits STATUS NAME COMMAND...
exits() {
    start "${@:2}"
    finish "$2" "$1"
}

# expect_json NAME FILTER: its whole output is one JSON value, for which the jq filter is true.
expect_json() {
    jq -se "length == 1 and (.[0] | $2)" "$WORK/$1.out" >/dev/null || fail "$1 did not print JSON with $2"
}

. c-tests/admin/diagnosis.sh
. c-tests/admin/variables.sh
. c-tests/admin/ping.sh
. c-tests/admin/proxy.sh
. c-tests/admin/dat-conf.sh
. c-tests/admin/dapl-run.sh
. c-tests/admin/install.sh
. c-tests/admin/manual.sh
