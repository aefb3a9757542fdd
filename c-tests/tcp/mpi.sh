# shellcheck shell=bash
# Intel MPI and mpi_traffic, with half of the ranks on each host.
. c-tests/tcp/lib.sh

# These look for a name, and so find none that leaves the host.
CASE_EXCLUDE='no provider named|a list of three'
if is_whole; then
    IA_NAMES=ofa-v2-tcp include_suite intel-mpi
    IA_NAMES=ofa-v2-tcp include_suite mpi-traffic
    SCALE=small
    IA_NAMES='tcp-u sockets' include_suite mpi-traffic
    IA_NAMES=tcp-u only ': [^IN][^:]*$' include_suite intel-mpi
    IA_NAMES='ofa-v2-tcp tcp-u' include_suite collectives
else
    SCALE=small
    IA_NAMES=ofa-v2-tcp only ': (default mode|sleeping waits|rendezvous by read|UD)$' include_suite intel-mpi
    IA_NAMES=tcp-u only ': 3 ranks$' include_suite mpi-traffic
    IA_NAMES=ofa-v2-tcp only 'shorter vectors' include_suite collectives
fi
