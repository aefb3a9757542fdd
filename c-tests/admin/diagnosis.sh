# shellcheck shell=bash
# dapl-info with no command.

shows_the_set_up() {
    use_conf < <(line good && line other 'shm 1 cm=ucm' && line gone 'nothing0 1' && line alien 'x 1' libalien.so)
    run info dapl-info
    expect_output info '^daplomcm [0-9]+\.[0-9]+'
    expect_output info "^dat.conf: .*/dat.conf \(from DAT_OVERRIDE\)"
    expect_output info '^ +1 +good +opens +shm port 1, MCM, direct'
    expect_output info '^ +2 +other +opens +shm port 1, UCM'
    expect_output info '^ +3 +gone +absent .*nothing0'
    expect_output info '^2 of 3 lines open'
    reject_output info $'alien|\e'
    expect_quiet info
    run json dapl-info --json
    expect_json json '[.lines[] | select(.opens) | .name] == ["good", "other"] and (.lines[2].fix | length > 0)'
}
check 'each of our lines is shown, as text and as JSON' shows_the_set_up

# names_the_slip SED_SCRIPT REGEX: libdat2 agrees that the line does not open, and dapl-info says why.
names_the_slip() {
    use_conf < <(line slip | sed "$1")
    if build/tests/hello slip; then fail 'libdat2 opens the line'; fi
    exits 1 info dapl-info
    expect_output info "^ +1 .*slip +fails .*$2"
    expect_output info '^ +fix: .'
    expect_output info '^No line opens'
}
check 'slip: threadsafe' names_the_slip 's/nonthreadsafe/threadsafe/' 'says threadsafe'
check 'slip: nondefault' names_the_slip 's/ default/ nondefault/' 'says nondefault'
check 'slip: another API version' names_the_slip 's/u2.0/u1.2/' 'says u1.2'
check 'slip: a missing field' names_the_slip 's/ ""$//' '7 fields'
check 'slip: no quotes' names_the_slip 's/"shm 1"/shm 1/' '9 fields'
check 'slip: a missing quote' names_the_slip 's/1"/1/' 'quote is not closed'
names_the_library() {
    names_the_slip 's|/build/|/moved/|' 'does not load: .*No such file'
    expect_output info 'fix: put .*/build/lib/libdaplomcm.so.2.* in the fifth field'
}
check 'slip: a library that is not there' names_the_library
check 'slip: a bad option' names_the_slip 's/shm 1/shm 1 cm=scm/' 'cm="scm" is not mcm or ucm'

# mends_by_its_own_advice SED_SCRIPT REGEX
mends_by_its_own_advice() {
    names_the_slip "$@"
    run json sh -c 'dapl-info --json | jq -r ".lines[0].fix"'
    sh "$WORK/json.out"
    run info dapl-info
}
check 'slip: CRLF' mends_by_its_own_advice 's/$/\r/' CRLF
check 'slip: a byte order mark' mends_by_its_own_advice 's/^/\xef\xbb\xbf/' 'byte order mark'

survives_a_stranger() {
    use_conf < <(line alien 'x 1' libalien.so | sed 's/1"/1/' && line good)
    dapl-info --json >"$WORK/json.out" || true
    expect_json json 'any(.warnings[]; .problem | test("line 1: a quote is not closed"))'
}
check "a slip in another provider's line is reported" survives_a_stranger

names_the_shadow() {
    use_conf < <(line a 'x 1' libdaploucm.so.2 && line a && line b && line b 'shm 1 cm=ucm' &&
        line c 'x 1' libalien.so && line c && line c)
    run info dapl-info
    expect_output info '^ +2 +a +fails +shadowed by line 1, .* loads .*libdaploucm'
    expect_output info '^ +4 +b +fails +shadowed by line 3, .* opens "shm 1"'
    expect_output info '^ +6 +c +opens'
    reject_output info '^ +7 '
}
check 'a shadowed name is reported, unless the earlier library does not load' names_the_shadow

names_the_override() {
    local path
    for path in "$WORK/missing" "$WORK" ''; do
        DAT_OVERRIDE=$path exits 1 info dapl-info
        expect_output info 'DAT_OVERRIDE=.* cannot be read'
    done
    use_conf </dev/null
    exits 1 info dapl-info
    expect_output info 'fix: dapl-info conf --install'
}
check 'a DAT_OVERRIDE that is unreadable or empty is reported' names_the_override

names_the_limit() {
    use_conf < <(line good)
    ulimit -l 64
    run info dapl-info
    expect_output info 'locked memory is limited to 64 KiB'
}
check 'a low locked-memory limit is reported' names_the_limit

names_the_copy_method() {
    use_conf < <(line good)
    run denied build/tests/without_process_vm dapl-info
    expect_output denied 'shm +/proc/PID/mem only'
    run ping build/tests/without_process_vm dapl-info ping good
    if ! grep -qsx '[1-3]' /proc/sys/kernel/yama/ptrace_scope; then
        run allowed dapl-info
        expect_output allowed 'shm +process_vm_writev for large'
    fi
}
check 'the copy method follows what the kernel allows' names_the_copy_method

keeps_text_as_text() {
    use_conf < <(line $'a\e[2Jb')
    run info dapl-info
    expect_output info 'a\\u\{1b\}\[2Jb'
}
check 'a name cannot drive the terminal' keeps_text_as_text

colours_a_terminal() {
    use_conf < <(line good)
    unset NO_COLOR CLICOLOR
    TERM=xterm run terminal script -qec dapl-info /dev/null
    expect_output terminal $'\e\\[32mopens'
    TERM=xterm NO_COLOR=1 run plain script -qec dapl-info /dev/null
    reject_output plain $'\e'
}
check 'colour is used on a terminal' colours_a_terminal

helps() {
    run help dapl-info --help
    expect_output help '^Examples:'
    exits 2 slip dapl-info setings
    expect_error slip 'similar.*settings'
    exits 2 both dapl-info conf --install --remove
}
check '--help has examples, and a bad command exits with 2' helps
