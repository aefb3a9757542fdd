# shellcheck shell=bash
# Two hosts with TCP between them. Each process sleeps while libfabric loads, so the parts run side by side.
. c-tests/tcp/parts.sh

if [[ ${TCP_MATRIX:-} == whole ]]; then
    start_part calls ofa-v2-tcp full
    for name in tcp-u sockets; do start_part calls $name small; done
else
    start_part calls ofa-v2-tcp small
fi
start_part clients
start_part tools
start_part trials faults
start_part trials links
start_part trials strangers
wait
# Its ranks spin.
start_part mpi
wait
