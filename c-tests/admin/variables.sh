# shellcheck shell=bash
# The variables and the log, seen through dapl-info and through a program.

lists_settings() {
    DAPL_IB_SL=0x3 run text dapl-info settings
    expect_output text '^DAPL_IB_SL +3 +0$'
    expect_output text '^DAPL_ACK_TIMER +20 +20$'
    DAPL_DEBUG_TYPE=1 DAPL_IB_SL=16 exits 1 json dapl-info settings --json
    expect_json json '.warnings | length == 2 and (.[0].problem | test("0 to 15")) and (.[1].fix | test("DAPL_DBG_TYPE"))'
}
check 'settings lists values and defaults, and flags a misspelt name' lists_settings

# warns_once TEXT: every variable is given that value at once.
warns_once() {
    local names name
    names=$(dapl-info settings --json | jq -r '.variables[].name')
    for name in $names; do export "$name=$1"; done
    run hello build/tests/hello ofa-v2-shm
    expect_output hello 'received "hello over DAT"'
    for name in $names; do
        (($(grep -cE "warning: $name=\"$1\" is not .*[0-9].*; using ." "$WORK/hello.err") == 1)) ||
            fail "not one warning for $name"
    done
    (($(wc -l <"$WORK/hello.err") == $(wc -w <<<"$names"))) || fail 'something else was logged'
    expect_error hello 'DAPL_IB_SL=.* is not a number from 0 to 15; using 0$'
}
check 'an empty variable draws one warning' warns_once ''
check 'a variable of junk draws one warning' warns_once 12junk
check 'a negative variable draws one warning' warns_once -1
check 'a huge variable draws one warning' warns_once 99999999999999999999

logs_each_open() {
    DAPL_DBG_TYPE=0xffff run hello build/tests/hello ofa-v2-shm
    (($(grep -cE 'debug: MCM opened shm port 1: GID [0-9a-f:]{39}, LID 0x.*, QP 0x.*, SL 0$' "$WORK/hello.err") == 1)) ||
        fail 'not one line for the open'
    reject_output hello libdaplomcm
}
check 'the debug log has one line for an open' logs_each_open

obeys_the_masks() {
    use_conf < <(line bad 'shm 1 cm=scm')
    exits 1 default build/tests/hello bad
    expect_error default '^20[0-9-]{8}T[0-9:.]{15}Z [^ ]+ libdaplomcm\[[0-9]+\]: error: dat_ia_open: .*cm="scm"'
    DAPL_DBG_TYPE=0 DAPL_DBG_LEVEL=1 exits 1 added build/tests/hello bad
    expect_error added 'libdaplomcm.*error'
    DAPL_DBG_TYPE=0 exits 1 masked build/tests/hello bad
    DAPL_DBG_DEST=0 exits 1 nowhere build/tests/hello bad
    if grep libdaplomcm "$WORK"/{masked,nowhere}.err "$WORK"/*.out; then fail 'that was not asked for'; fi
}
check 'errors go to stderr, unless a variable says otherwise' obeys_the_masks
