# shellcheck shell=bash
# calls.sh IA_NAME SCALE: the C cases. Their peers are on the far host, and two IAs of one process use the network too.
. c-tests/tcp/lib.sh

export DAPL_OFI_SHM=0
IA_NAMES=$1:${1#ofa-v2-}-2 SCALE=$2 include_suite cases
