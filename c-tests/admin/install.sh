# shellcheck shell=bash
# make install, make uninstall and make deb, each from a clone of this tree.

# The clone's files are dated in the past, so that cargo reuses what was built here.
clone() {
    local repository=$SUITE_FOLDER/repository.git built
    if [[ ! -d $repository ]]; then
        git init -q --bare "$repository"
        git --git-dir="$repository" --work-tree=. add -A
        git --git-dir="$repository" --work-tree=. -c user.name=test -c user.email=test@localhost commit -qm Snapshot
    fi
    git clone -q "file://$repository" "$WORK/clone"
    find "$WORK/clone" -exec touch -h -d 2000-01-01 {} +
    CARGO_TARGET_DIR=$(realpath "${CARGO_TARGET_DIR:-target}")
    for built in "$CARGO_TARGET_DIR"/*/libdaplomcm.so; do
        if cmp -s "$built" "$LIBRARY"; then PROFILE=$(basename "${built%/*}"); fi
    done
    PORTABLE=$(<build/portable)
    export CARGO_TARGET_DIR PORTABLE PROFILE=${PROFILE/debug/dev}
    unset MAKEFLAGS DAT_OVERRIDE
}

in_clone() {
    make --no-print-directory -C "$WORK/clone" "$@"
}

listing() {
    (cd "$1" && find . -type f -printf '%p %m %T@\n' | sort)
}

works_without_the_clone() {
    local prefix="$WORK/my prefix"
    clone
    run install in_clone install PREFIX="$prefix"
    rm -rf "$WORK/clone"
    eval "$(grep ' export DAT_OVERRIDE' "$WORK/install.out")"
    grep -q "^ofa-v2-auto .*\"$prefix/lib/libdaplomcm.so.2\"" "$DAT_OVERRIDE"
    run info "$prefix/bin/dapl-info"
    run again "$prefix/bin/dapl-info" conf --install
    expect_output again 'up to date'
    SERVER_IA=ofa-v2-auto CLIENT_IA=ofa-v2-auto run_pair dtest
    expect_both 'DAPL Test Complete. PASSED'

    local flags
    eval "flags=($(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs daplomcm))"
    cc -include daplomcm.h -o "$WORK/hello" "$prefix/share/doc/daplomcm/examples/hello.c" "${flags[@]}"
    "$WORK/hello" ofa-v2-auto
    env -u DAT_OVERRIDE "$prefix/bin/dapl-run" build/tests/hello ofa-v2-auto 2>"$WORK/started.err"
    expect_quiet started
}
check 'installed to a prefix, dtest passes with the clone deleted' works_without_the_clone

stages_and_undoes() {
    local stage=$WORK/stage file
    local places=(DESTDIR="$stage" PREFIX=/opt/d LIBDIR=/opt/d/lib64 SYSCONFDIR=/etc/rdma)
    install -D -m 644 /etc/dat.conf "$stage/etc/rdma/dat.conf"
    clone
    run install in_clone install "${places[@]}"
    for file in bin/{mpxyd,dapl-info,dapl-run} lib64/{libdaplomcm.so.2,pkgconfig/daplomcm.pc} include/daplomcm.h \
        lib/systemd/system/mpxyd.service share/man/man{1/dapl-info.1,5/mpxyd.conf.5,8/mpxyd.8} ../../etc/rdma/mpxyd.conf; do
        [[ -s $stage/opt/d/$file ]] || fail "$file is missing"
    done
    grep -q '^ofa-v2-shm .* /opt/d/lib64/libdaplomcm.so.2 ' "$stage/etc/rdma/dat.conf"
    if grep -rIl "$stage" "$stage"; then fail 'these name the staging directory'; fi

    echo 'log_level 1' >>"$stage/etc/rdma/mpxyd.conf"
    listing "$stage" >"$WORK/before"
    run again in_clone install "${places[@]}"
    listing "$stage" | diff "$WORK/before" -

    run uninstall in_clone uninstall "${places[@]}"
    expect_output uninstall 'Kept .*mpxyd.conf'
    cmp /etc/dat.conf "$stage/etc/rdma/dat.conf"
    rm "$stage"/etc/rdma/{dat,mpxyd}.conf
    listing "$stage" | diff /dev/null -
}
check 'a staged install is complete, repeats with no change, and is undone' stages_and_undoes

reads_paths_as_typed() {
    local home=$WORK/home
    # With no cargo, what is built is installed as it is.
    HOME=$home run tilde make install CARGO=absent PREFIX='~'
    [[ -x $home/bin/dapl-info && -s $home/etc/dat.conf ]]
    exits 2 relative make install CARGO=absent DESTDIR="$WORK/stage" PREFIX=/usr LIBDIR=lib64
    expect_error relative 'such as LIBDIR=/usr/lib64'
    [[ ! -e $WORK/stage ]]
}
check 'install expands a tilde, and refuses a LIBDIR in the source tree' reads_paths_as_typed

finds_the_dat_conf_of_rhel() {
    install -D -m 644 /etc/dat.conf "$WORK/etc/rdma/dat.conf"
    run install make install CARGO=absent DESTDIR="$WORK"
    grep -q '^ofa-v2-auto ' "$WORK/etc/rdma/dat.conf"
    [[ ! -e $WORK/etc/dat.conf ]]
}
check 'install uses /etc/rdma/dat.conf where that exists' finds_the_dat_conf_of_rhel

keeps_a_percent_sign() {
    run install make install CARGO=absent DESTDIR="$WORK" PREFIX='/opt/100%d'
    grep -qF 'ExecStart="/opt/100%%d/bin/mpxyd"' "$WORK/opt/100%d/lib/systemd/system/mpxyd.service"
    grep -qx 'prefix=/opt/100%d' "$WORK/opt/100%d/lib/pkgconfig/daplomcm.pc"
}
check "a percent sign in PREFIX is none of systemd's specifiers" keeps_a_percent_sign

packages() {
    command -v dpkg-buildpackage >/dev/null || skip 'this is not a Debian system'
    clone
    run deb in_clone deb
    local package=("$WORK"/clone/build/daplomcm_*.deb)
    dpkg-deb --field "${package[0]}" Depends | grep -q 'libibverbs1.*libdapl2\|libdapl2.*libibverbs1'
    dpkg-deb --extract "${package[0]}" "$WORK/root"
    [[ ! -e $WORK/root/etc/dat.conf && -e $WORK/root/etc/mpxyd.conf ]]
    # With Debian's own dat.conf, and the loader's own directory moved under our root.
    LD_LIBRARY_PATH=$WORK/root/usr/lib/$(cc -print-multiarch) \
        "$WORK/root/usr/bin/dapl-info" --json >"$WORK/info.out" || true
    expect_json info '.dat_conf == "/etc/dat.conf" and (.lines | length > 0) and all(.lines[]; .opens or .is_absent)'
}
check "the package makes Debian's stock lines find the library" packages
