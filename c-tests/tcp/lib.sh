# shellcheck shell=bash
# What the parts of the TCP suites share. Each runs under c-tests/rig/two-hosts, and TCP_MATRIX=whole leaves nothing out.
. c-tests/lib.sh
. c-tests/support/programs.sh

CASE_PREFIX="tcp $CASE_PREFIX"

# Opens of one name in one process share a port, so each name has a twin.
add_ia tcp-2 'auto 0 ofi=tcp'
for twin in '' -2; do
    add_ia tcp-u$twin 'eth0 0 ofi=tcp cm=ucm'
    add_ia net$twin 'eth0 0 ofi=net'
    add_ia sockets$twin 'eth0 0 ofi=sockets'
    add_ia one-port$twin 'eth0 0 ofi=tcp ports=5100'
done
add_ia confined 'eth0 0 ofi=tcp ports=5000-5015'
add_ia no-addresses 'eth0 0 ofi=shm'

is_whole() {
    [[ ${TCP_MATRIX:-} == whole ]]
}
