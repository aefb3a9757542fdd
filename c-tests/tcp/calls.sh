# shellcheck shell=bash
# The C cases. Their peer processes are on the far host, and two IAs of one process use the network too.
. c-tests/tcp/lib.sh

export DAPL_OFI_SHM=0
if is_whole; then
    IA_NAMES=ofa-v2-tcp:tcp-2 include_suite cases
    IA_NAMES='tcp-u:tcp-u-2 net:net-2 sockets:sockets-2' SCALE=small include_suite cases
else
    IA_NAMES=ofa-v2-tcp:tcp-2 SCALE=small include_suite cases
fi
