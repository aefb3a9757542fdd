# shellcheck shell=bash
# MPI through mpxyd: mpi_traffic, and Intel MPI.
. c-tests/proxy/lib.sh

IA_NAMES=mfo shared_daemon '' only ': (4 ranks|--cancel)$' include_suite mpi-traffic
IA_NAMES='hst:mfo mss:mxs' SCALE=small shared_daemon '' only ': 3 ranks$' include_suite mpi-traffic
IA_NAMES=mfo SCALE=small over_scif shared_daemon '' only ': 3 ranks$' include_suite mpi-traffic

IA_NAMES=mfo shared_daemon '' only ': (default mode|on-demand connections|sleeping waits)$' include_suite intel-mpi
IA_NAMES='mfo hst:mfo' SCALE=small shared_daemon '' only ': (rendezvous by read|IMB-RMA)$' include_suite intel-mpi

# The ranks of a job share one IA name, so each has a dat.conf in which that name has its role.
four_roles_verify() {
    [[ -x build/tests/mpi_verify ]] || skip 'Intel MPI needs x86-64 and make test-programs'
    local role ranks=()
    for role in hst mss mxs mfo; do
        sed -n "s/^$role /mixed /p" "$DAT_OVERRIDE" >"$WORK/$role.conf"
        ranks+=(: -n 1 -env DAT_OVERRIDE "$WORK/$role.conf" build/tests/mpi_verify 2000000)
    done
    I_MPI_DEBUG=2 I_MPI_DAPL_PROVIDER=mixed run job c-tests/rig/intel-mpi "${ranks[@]:1}"
    expect_output job 'dapl data transfer mode'
    expect_output job '^verified [1-9][0-9]* bytes on 4 ranks'
    expect_quiet job
}
check 'Intel MPI on all four roles' own_daemon '' four_roles_verify

# It sends a message whole, whatever the IA says is the longest.
long_messages_verify() {
    [[ -x build/tests/mpi_verify ]] || skip 'Intel MPI needs x86-64 and make test-programs'
    I_MPI_DEBUG=2 I_MPI_DAPL_PROVIDER=mfo run job c-tests/rig/intel-mpi -n 2 build/tests/mpi_verify 45000000
    expect_output job 'dapl data transfer mode'
    expect_output job '^verified [1-9][0-9]* bytes on 2 ranks'
    expect_quiet job
}
check 'Intel MPI with messages longer than the pools' own_daemon '' long_messages_verify

IA_NAMES=mfo shared_daemon '' only 'shorter vectors' include_suite collectives
