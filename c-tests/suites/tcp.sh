# shellcheck shell=bash
# Two hosts with TCP between them. Each process sleeps while libfabric loads, so the parts run side by side.
. c-tests/tcp/parts.sh

start_part calls
start_part clients
start_part tools
start_part trials faults
start_part trials links
start_part trials strangers
wait
# Its ranks spin.
start_part mpi
wait
