# shellcheck shell=bash
# Our libdat2 and our headers, beside Debian's.
. c-tests/lib.sh
. c-tests/libdat2/exports.sh
. c-tests/libdat2/headers.sh

PROGRAMS=$PWD/build/tests/libdat2
DEBIANS_LIBDAT2=$(cc -print-file-name=libdat2.so.2)

# opens NAME...: standard input is what each of them must open through ours.
opens() {
    with_own_libdat2 run names "$PROGRAMS/names" "$@"
    diff - "$WORK/names.out"
}

interface_of() {
    nm -D --defined-only "$1" | cut -d ' ' -f 2-
    LC_ALL=C readelf --dynamic "$1" | grep -o 'soname.*'
}

has_debians_interface() {
    run ours interface_of "$OWN_LIBDAT2"
    expect_output ours '^T dat_ia_openv@@DAT_2\.0$'
    diff <(interface_of "$DEBIANS_LIBDAT2") "$WORK/ours.out"
}
check "it has Debian's soname, exports and symbol versions" has_debians_interface

does_as_debians_does() {
    local exports
    mapfile -t exports < <(forwarded_exports)
    use_conf < <(line stub first libabsent.so && line stub 'a \"b\" 1' "$PROGRAMS/stub.so" && line stub third)
    run debian "$PROGRAMS/calls" "${exports[@]}"
    with_own_libdat2 run ours "$PROGRAMS/calls" "${exports[@]}"
    expect_output ours '^init stub with "a "b" 1"$'
    expect_output ours '^dat_ep_post_send: slot 33,'
    expect_quiet ours
    diff "$WORK/debian.out" "$WORK/ours.out"
}
check "another provider is loaded, called and unloaded as by Debian's" does_as_debians_does

needs_no_file() {
    use_conf </dev/null
    printf '%s\n' ofa-v2-{auto,auto-u,shm,tcp} | opens
    opens ofa-v2-{shm,shm-1u,absent0-1,ib99,typo} <<'OPENED'
ofa-v2-shm: MCM on shm
ofa-v2-shm-1u: UCM on shm
ofa-v2-absent0-1: DAT_PROVIDER_NOT_FOUND
ofa-v2-ib99: DAT_PROVIDER_NOT_FOUND
ofa-v2-typo: DAT_PROVIDER_NOT_FOUND
OPENED
    expect_quiet names
    DAT_OVERRIDE=$WORK/missing opens ofa-v2-shm <<<'ofa-v2-shm: MCM on shm'
    expect_error names 'missing" cannot be read, so only the built-in names work'
}
check 'the built-in names need no line, and an absent device fails quietly' needs_no_file

lines_come_first() {
    use_conf < <(line ofa-v2-shm 'shm 1 cm=ucm' && line ofa-v2-auto | sed 's/ default/ nondefault/' &&
        line ofa-v2-mlx4_0-1u 'shm 1' libabsent.so && line site 'shm 1' libabsent.so && line bare 'shm 1' libdaplomcm.so.2)
    opens ofa-v2-{shm,auto,mlx4_0-1u} site bare <<'OPENED'
ofa-v2-shm: UCM on shm
ofa-v2-auto: DAT_PROVIDER_NOT_FOUND
ofa-v2-mlx4_0-1u: UCM on shm
site: DAT_PROVIDER_NOT_FOUND
bare: MCM on shm
OPENED
    expect_quiet names
    with_own_libdat2 run info build/bin/dapl-info
    expect_output info "^libdat2: .*daplomcm's"
    expect_output info '^ +3 +ofa-v2-mlx4_0-1u +opens +shm port 1, UCM'
    expect_output info '^ +5 +bare +opens'
    expect_output info '^ +- +ofa-v2-auto-u +opens'
}
check 'a line comes first, and a stock name outlives its library' lines_come_first

reads_files_as_typed() {
    use_conf < <(printf '\xef\xbb\xbf' && line a | sed 's/$/\r/' && printf '\r\n' && line b | sed 's/1"/1/' &&
        line c | sed 's/u2.0 /U2.0\t/' | tr -d '\n')
    printf '%s\n' 'a: MCM on shm' 'b: DAT_PROVIDER_NOT_FOUND' 'c: MCM on shm' | opens a b c
    expect_error names "dat.conf line 3 is skipped: a quote is not closed"
    (($(wc -l <"$WORK/names.err") == 1))
}
check 'CRLF, tabs and a missing newline mean nothing, and a bad line is named' reads_files_as_typed

finds_its_file() {
    local prefix=$WORK/prefix
    run install make install CARGO=absent PREFIX="$prefix"
    unset DAT_OVERRIDE
    line installed >>"$prefix/etc/dat.conf"
    OWN_LIBDAT2=$prefix/lib/daplomcm/libdat2.so.2 opens installed <<<'installed: MCM on shm'
    # The provider's folder on the library path does not bring ours in.
    LD_LIBRARY_PATH=$prefix/lib run system "$PROGRAMS/names" installed
    expect_output system 'NOT_FOUND'

    mkdir -p "$WORK/etc/rdma"
    line rhel >"$WORK/etc/rdma/dat.conf"
    # shellcheck disable=SC2016 # The inner shell expands them.
    local with_etc=(unshare --mount --map-root-user sh -c 'mount --bind "$0" /etc && exec "$@"' "$WORK/etc")
    "${with_etc[@]}" true || skip 'no mount namespace can be made'
    with_own_libdat2 run rhel "${with_etc[@]}" "$PROGRAMS/names"
    expect_output rhel '^rhel$'
    line debian >"$WORK/etc/dat.conf"
    with_own_libdat2 run debian "${with_etc[@]}" "$PROGRAMS/names"
    expect_output debian '^debian$'
    reject_output debian '^rhel$'
}
check "it reads its install's dat.conf, or else that of /etc or /etc/rdma" finds_its_file
