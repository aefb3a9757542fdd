# shellcheck shell=bash
# trials.sh PROGRAM [CASE]: a program of this folder.
. c-tests/tcp/lib.sh

trial() {
    local CASE_SECONDS=300
    check "$1${2:+ $2}" passes "build/tests/tcp/$1" --case "${2:-*}"
}

IA_NAMES=ofa-v2-tcp:tcp-2
! is_whole || [[ $1 != faults ]] || IA_NAMES+=' net:net-2'
for_each_ia trial "$@"
