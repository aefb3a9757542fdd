# shellcheck shell=bash
# shellcheck disable=SC2016 # The started shells expand these.
# dapl-run: what the command and the ranks of a job are given.

OWN_FOLDER=${OWN_LIBDAT2%/*}

# given NAME=VALUE... [OPTION...]: the environment that a command gets, which must be that of --print too.
given() {
    local variables=()
    while [[ ${1:-} == *=* ]]; do variables+=("$1") && shift; done
    run given env -i "${variables[@]}" build/bin/dapl-run "$@" /usr/bin/env
    run exports env -i "${variables[@]}" build/bin/dapl-run "$@" --print
    run printed env -i "${variables[@]}" /bin/sh -c '. "$0" && exec /usr/bin/env -u PWD' "$WORK/exports.out"
    diff <(sort "$WORK/given.out") <(sort "$WORK/printed.out")
    expect_quiet given
}

expect_given() {
    local assignment
    for assignment; do grep -qxF -- "$assignment" "$WORK/given.out" || fail "the command lacks $assignment"; done
}

sets_what_is_unset() {
    given I_MPI_FABRICS=
    expect_given "LD_LIBRARY_PATH=$OWN_FOLDER" "LD_PRELOAD=$OWN_FOLDER/libdapl-run.so" I_MPI_FABRICS=shm:dapl \
        I_MPI_FALLBACK=0 "I_MPI_DAT_LIBRARY=$OWN_LIBDAT2" {I_MPI_DAPL,I_MPI_DAPL_UD,MV2_DAPL}_PROVIDER=ofa-v2-auto
    given 'LD_LIBRARY_PATH=/a b' LD_PRELOAD=libm.so.6 I_MPI_FABRICS=dapl I_MPI_FALLBACK=1 I_MPI_DAPL_PROVIDER=mine
    expect_given "LD_LIBRARY_PATH=$OWN_FOLDER:/a b" "LD_PRELOAD=$OWN_FOLDER/libdapl-run.so:libm.so.6" \
        I_MPI_FABRICS=dapl I_MPI_FALLBACK=1 {I_MPI_DAPL,I_MPI_DAPL_UD}_PROVIDER=mine
    given I_MPI_DAPL_PROVIDER_LIST=a,b
    reject_output given '^I_MPI_DAPL_PROVIDER='
    expect_given {I_MPI_DAPL_UD,MV2_DAPL}_PROVIDER=a
    given I_MPI_DAPL_PROVIDER_LIST=a,b I_MPI_DAPL_PROVIDER=mine --provider "it's \$HOME"
    expect_given {I_MPI_DAPL,I_MPI_DAPL_UD,MV2_DAPL}"_PROVIDER=it's \$HOME"
    reject_output given PROVIDER_LIST
}
check "dapl-run prepends to lists, keeps the user's values, and prints the same" sets_what_is_unset

becomes_the_command() {
    exits 7 command dapl-run sh -c 'echo $$ "$@"; exit 7' sh --print --provider
    expect_output command "^${PIDS[command]} --print --provider\$"
    exits 127 absent dapl-run ./absent
    expect_error absent 'cannot run "./absent"'
    exits 126 folder dapl-run "$WORK"
    exits 2 nothing dapl-run
    install -D -t "$WORK/a:b/bin" build/bin/dapl-run
    exits 125 alone "$WORK/a:b/bin/dapl-run" true
    expect_error alone 'is missing'
    cp -r build/lib "$WORK/a:b"
    exits 125 colon "$WORK/a:b/bin/dapl-run" true
    expect_error colon 'as separators'
}
check 'dapl-run becomes the command, or says why not' becomes_the_command

# The stand-in for ssh starts the node's processes on this machine, with a login's variables and limits.
reaches_other_nodes() {
    [[ -x build/tests/mpi_verify ]] || skip 'Intel MPI needs x86-64 and make test-programs'
    local mpi
    mpi=$(c-tests/rig/intel-mpi --prefix)
    cat >"$WORK/ssh" <<'SSH'
#!/bin/bash
while [[ $1 == -* ]]; do shift; done
touch "$0.used"
exec env -i prlimit --nofile=100:2000 --memlock=0:65536 /bin/sh -c "${*:2}"
SSH
    chmod +x "$WORK/ssh"
    unset DAT_OVERRIDE
    LD_LIBRARY_PATH=$mpi/lib I_MPI_DEBUG=2 I_MPI_FABRICS=dapl run job dapl-run --provider ofa-v2-shm "$mpi/bin/mpiexec.hydra" \
        -bootstrap ssh -bootstrap-exec "$WORK/ssh" -localhost 127.0.0.1 -hosts 127.0.0.2 -n 2 \
        /bin/sh -c 'cat /proc/self/limits && exec build/tests/mpi_verify 10000'
    [[ -e $WORK/ssh.used ]]
    expect_output job '^Max open files +2000 +2000'
    expect_output job '^Max locked memory +65536 +65536'
    expect_output job 'DAPL provider ofa-v2-shm$'
    expect_output job '^verified'
}
check 'dapl-run reaches the ranks on other nodes' reaches_other_nodes
