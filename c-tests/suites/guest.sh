# shellcheck shell=bash
# The verbs fabric: boots the guest, and runs c-tests/guest/rxe.sh in it.
# GUEST_MATRIX=whole runs every case, in place of a selection that covers each requirement.
. c-tests/lib.sh

packaging/deb/build >"$SUITE_FOLDER/package.log" || exit

[[ ${GUEST_MATRIX:=selection} == selection ]] && seconds=1200 || seconds=7200
GUEST_OUT=$SUITE_FOLDER GUEST_SECONDS=$seconds c-tests/rig/rdma-guest "
    GUEST_MATRIX=${GUEST_MATRIX@Q} c-tests/run -n -s -l ${SUITE_FOLDER@Q} c-tests/guest/rxe.sh
    tar -cf \$OUT/logs.tar -C ${SUITE_FOLDER@Q} rxe" || exit
tar -xf "$SUITE_FOLDER/logs.tar" -C "$SUITE_FOLDER" && rm "$SUITE_FOLDER/logs.tar"
