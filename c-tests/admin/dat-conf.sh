# shellcheck shell=bash
# dapl-info conf.

prints_lines_that_open() {
    use_conf < <(dapl-info conf)
    run info dapl-info --json
    # An MPI takes the first line that opens, so it never comes to the one that listens on the network.
    expect_json info 'any(.lines[]; .name == "ofa-v2-auto") and [.lines[-2:][].name] == ["ofa-v2-shm", "ofa-v2-tcp"] and .lines[-2].opens'
}
check 'conf prints lines that open' prints_lines_that_open

# round_trip TEXT: printf's %b makes the file.
round_trip() {
    printf %b "$1" >"$WORK/before"
    use_conf <"$WORK/before"
    chmod 640 "$DAT_OVERRIDE"
    run first dapl-info conf --install
    cmp -n "$(stat -c %s "$WORK/before")" "$WORK/before" "$DAT_OVERRIDE"
    [[ $(tail -n 1 "$DAT_OVERRIDE") == '# END daplomcm' ]]
    build/tests/hello ofa-v2-shm
    touch -d @1 "$DAT_OVERRIDE"
    run second dapl-info conf --install
    expect_output second 'up to date'
    [[ $(stat -c %Y "$DAT_OVERRIDE") == 1 ]]
    run remove dapl-info conf --remove
    cmp "$WORK/before" "$DAT_OVERRIDE"
    [[ $(stat -c %a "$DAT_OVERRIDE") == 640 ]]
}
check 'the block comes and goes: no final newline' round_trip "$(line alien 'x 1' libalien.so)"
check 'the block comes and goes: CRLF and Latin-1' round_trip '# caf\xe9\r\n\n\n'
check 'the block comes and goes: an empty file' round_trip ''

keeps_a_link() {
    line crlf | sed 's/$/\r/' >"$WORK/real.conf"
    export DAT_OVERRIDE=$WORK/link.conf
    ln -s real.conf "$DAT_OVERRIDE"
    run install dapl-info conf --install
    run info dapl-info --json
    eval "$(jq -r '.lines[0].fix' "$WORK/info.out")"
    run remove dapl-info conf --remove
    [[ -L $DAT_OVERRIDE ]]
    line crlf | cmp - "$WORK/real.conf"
}
check 'the block comes and goes, and CRLF is mended, behind a symbolic link' keeps_a_link

holds_every_shipped_line() {
    local odd="$WORK/a \"b\" #c"
    mkdir "$odd"
    cp "$LIBRARY" "$odd"
    run install dapl-info conf --install --file "$odd/new/dat.conf" --library "$odd/libdaplomcm.so.2"
    eval "$(grep ' export ' "$WORK/install.out")"
    [[ $DAT_OVERRIDE == "$odd/new/dat.conf" ]]
    run info dapl-info --json
    comm -23 <(grep -ho '^[^# ]\+' dat.conf.d/* | sort) <(jq -r '.lines[].name' "$WORK/info.out" | sort) >"$WORK/missing.out"
    reject_output missing .
    run remove dapl-info conf --remove
    [[ ! -e $DAT_OVERRIDE ]]
}
check 'a new file holds every shipped line, on any path, and goes again' holds_every_shipped_line

warns_of_an_earlier_line() {
    use_conf < <(line ofa-v2-mcm-1 'mlx4_0 1' libdaploucm.so.2 && line ofa-v2-mcm-2 'mlx4_0 2' libalien.so)
    run install dapl-info conf --install
    expect_output install 'ofa-v2-mcm-1: shadowed by line 1, .*libdaploucm'
    reject_output install 'ofa-v2-mcm-2|export'
}
check 'install warns where an earlier line loads another library' warns_of_an_earlier_line

leaves_what_is_not_ours() {
    use_conf </dev/null
    dapl-info conf --install
    cp "$DAT_OVERRIDE" "$WORK/before"
    dapl-info conf --remove --library /another/libdaplomcm.so.2
    cmp "$WORK/before" "$DAT_OVERRIDE"
    use_conf < <(grep -v END "$WORK/before" && line mine)
    exits 1 remove dapl-info conf --remove
    expect_error remove 'line 1 is .# BEGIN daplomcm. with no'
    grep -q ^mine "$DAT_OVERRIDE"
}
check "another installation's block, or one with no end, is left alone" leaves_what_is_not_ours
