# shellcheck shell=bash
# The archive of `make dist`, on machines that lack what the build had, and its rpm.
. c-tests/lib.sh

unset DAT_OVERRIDE
OLD_GLIBC=$CACHE/glibc-2.17
SYSROOT=$OLD_GLIBC/x86_64-conda-linux-gnu/sysroot
# It is also the root folder of the old system.
ROOT=$SUITE_FOLDER/root
UNPACKED="$ROOT/opt/any path"
MPIEXEC=(mpiexec.hydra -bootstrap fork -localhost 127.0.0.1 -hosts 127.0.0.1)

# The first case does it for all.
unpack() {
    [[ $(<build/portable) == yes ]] || skip 'it needs x86-64, micromamba and make PORTABLE=yes'
    MPI=$(c-tests/rig/intel-mpi --prefix)
    [[ ! -d $UNPACKED ]] || return 0
    packaging/archive >"$SUITE_FOLDER/name"
    mkdir -p "$ROOT/opt"
    tar -xf "$(<"$SUITE_FOLDER/name")" -C "$ROOT/opt"
    mv "$ROOT"/opt/daplomcm-* "$UNPACKED"
}

# with_mounts FUNCTION ARGUMENT...: in a mount namespace of its own, under `ulimit -l 64`.
with_mounts() {
    local isolate=(unshare --mount)
    ((EUID == 0)) || isolate+=(--map-root-user)
    WORK=$WORK ROOT=$ROOT prlimit --memlock=65536 "${isolate[@]}" bash -ec "$(declare -f "$1"); \"\$@\"" bash "$@"
}

# bare COMMAND...: this machine without DAPL and rdma-core. Whiteouts in an overlay hide their files.
bare() {
    local top file layers=$WORK/layers
    mkdir -p "$layers"
    mount -t tmpfs tmpfs "$layers"
    shopt -s nullglob
    for file in /usr/lib/*/lib{dat2,dapl*,ibverbs,rdmacm}.{so*,a} /usr/include/dat2 /etc/dat.conf /etc/rdma; do
        mkdir -p "$layers${file%/*}"
        mknod "$layers$file" c 0 0
    done
    for top in /usr /etc; do mount -t overlay overlay -o "ro,lowerdir=$layers$top:$top" $top; done
    exec "$@"
}

# old_system COMMAND...: glibc 2.17 and its loader, on the system calls of RHEL 7.
old_system() {
    mount --rbind /proc "$ROOT/proc"
    mount --rbind /dev "$ROOT/dev"
    mount --rbind /sys "$ROOT/sys"
    exec build/tests/old_kernel chroot "$ROOT" "/opt/any path/bin/dapl-run" "$@"
}

# expect_verified FABRICS
expect_verified() {
    expect_output job '^verified [1-9][0-9]* bytes on 4 ranks'
    expect_output job 'DAPL provider ofa-v2-auto$'
    expect_output job "MPI startup\(\): $1 data transfer mode"
    expect_quiet job
}

is_portable() {
    unpack
    diff <(ls "$UNPACKED") <(printf '%s\n' bin include lib share)
    local files=("$UNPACKED"/bin/* "$UNPACKED"/lib/lib{dat2.so.2,daplomcm.so.2,dapl-run.so})
    LC_ALL=C run elf readelf --wide --sections --dynamic --version-info "${files[@]}"
    expect_output elf 'Name: GLIBC_2\.2\.5'
    reject_output elf 'Name: GLIBC_(2\.(1[89]|[2-9][0-9])|[A-Z])|\.symtab|\.debug_(info|line)|RUNPATH|RPATH'
}

runs_on_a_bare_machine() {
    unpack
    local -x PATH=$MPI/bin:$PATH LD_LIBRARY_PATH=$MPI/lib I_MPI_DEBUG=2
    start lacking with_mounts bare build/tests/hello
    finish lacking 127
    expect_error lacking 'libdat2.so.2: cannot open'
    local job=("$UNPACKED/bin/dapl-run" "${MPIEXEC[@]}" -n 4 build/tests/mpi_verify 100000)
    run job with_mounts bare "${job[@]}"
    expect_verified 'shm and dapl'
    I_MPI_FABRICS=dapl run job with_mounts bare "${job[@]}"
    expect_verified dapl
}

builds_on_a_bare_machine() {
    unpack
    local flags source=$UNPACKED/share/doc/daplomcm/examples/hello.c
    run build with_mounts bare cc -o "$WORK/hello" "$source" -I"$UNPACKED/include" -L"$UNPACKED/lib" -ldat2
    run hello with_mounts bare "$UNPACKED/bin/dapl-run" "$WORK/hello" ofa-v2-auto
    eval "flags=($(PKG_CONFIG_PATH=$UNPACKED/lib/pkgconfig pkg-config --cflags --libs daplomcm))"
    run build with_mounts bare cc -o "$WORK/hello" "$source" "${flags[@]}"
    run alone with_mounts bare "$WORK/hello" ofa-v2-auto
    expect_quiet hello alone
}

lay_out_old_system() {
    unpack
    [[ ! -d $ROOT/mpi ]] || return 0
    mkdir -p "$ROOT"/{proc,dev,sys,tmp,etc,lib64,mpi/bin}
    cp -L "$SYSROOT"/lib64/{ld-linux-x86-64.so.2,lib{c,m}.so.6,libpthread.so.0,lib{dl,nss_files}.so.2,lib{rt,util}.so.1} \
        "$OLD_GLIBC/lib/libgcc_s.so.1" "$MPI/lib/libmpi.so.12" "$ROOT/lib64"
    cp "$MPI"/bin/{mpiexec.hydra,pmi_proxy} "$ROOT/mpi/bin"
    echo "127.0.0.1 localhost $HOSTNAME" >"$ROOT/etc/hosts"
    echo 'hosts: files' >"$ROOT/etc/nsswitch.conf"
    cc -O2 --sysroot="$SYSROOT" -B"$SYSROOT/usr/lib64" -L"$SYSROOT/usr/lib64" -Wl,--allow-shlib-undefined \
        -o "$ROOT/mpi/verify" c-tests/mpi/verify.c -isystem "$MPI/include" -L"$MPI/lib" -lmpi
}

mpi_runs_on_an_old_system() {
    lay_out_old_system
    PATH=$PATH:/mpi/bin I_MPI_DEBUG=2 I_MPI_FABRICS=dapl run job with_mounts old_system "${MPIEXEC[@]}" -n 4 /mpi/verify 2000000
    expect_verified dapl
}

the_proxy_runs_on_an_old_system() {
    lay_out_old_system
    local bin='/opt/any path/bin'
    line proxied 'shm 1 role=mfo proxy=/tmp/mpxyd.sock' libdaplomcm.so.2 >"$ROOT/tmp/dat.conf"
    start daemon with_mounts old_system "$bin/mpxyd" --service /tmp
    wait_until test -s "$WORK/daemon.err"
    expect_error daemon 'info: mpxyd'
    wait_until grep -q 'accepting clients' "$WORK/daemon.err"
    DAT_OVERRIDE=/tmp/dat.conf run ping with_mounts old_system "$bin/dapl-info" ping proxied
    expect_output ping 'Every byte was verified'
    expect_quiet ping
}

the_rpm_holds_the_same_files() {
    unpack
    local package
    package=$(packaging/rpm/build "$(<"$SUITE_FOLDER/name")")
    rpm2cpio "$package" | cpio --quiet -idD "$WORK"
    diff -r --no-dereference "$UNPACKED" "$WORK/opt/daplomcm"
    run claims rpm --dbpath "$WORK/database" -qp --provides --requires "$package"
    expect_output claims 'GLIBC_2\.17'
    reject_output claims 'libdat2|libibverbs|Zstd'
}

check 'it is stripped, and needs glibc 2.17 at most' is_portable
check 'Intel MPI runs with no libdat2, rdma-core or dat.conf' runs_on_a_bare_machine
check 'hello builds and runs there' builds_on_a_bare_machine
check "Intel MPI runs on glibc 2.17 and RHEL 7's system calls" mpi_runs_on_an_old_system
check 'the proxy runs there' the_proxy_runs_on_an_old_system
check 'the rpm holds the same files' the_rpm_holds_the_same_files
