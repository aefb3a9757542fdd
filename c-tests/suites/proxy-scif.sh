# shellcheck shell=bash
# Data through mpxyd on the SCIF link, with a stand-in for libscif.
. c-tests/proxy/lib.sh

IA_NAMES=$(pairs_of hst mss mxs mfo | grep -vx hst:hst) over_scif shared_daemon '' for_each_ia transfer_cases
IA_NAMES=mfo over_scif shared_daemon '' only ': flushing$' include_suite cases
IA_NAMES='mfo hst:mxs mss:hst' SCALE=small over_scif shared_daemon '' \
    only ': (dtest( -[wWD])?|dtestcm -m|dtestsrq -S 0 by lid)$' include_suite stock

# Once a ring is mapped, a card posts every send through it.
uses_the_ring() {
    proxy_program transfers &
    wait_until grep -q scif-window "/proc/$PROXY_PID/maps"
    wait $!
}

# The original has no socket, so its users may have no place for ours.
needs_no_socket() {
    unshare --mount true || skip 'namespaces are not allowed here'
    printf '%s\n' 'log_file stderr' "lock_file $WORK/mpxyd.pid" 'mcm_affinity 0' >"$WORK/mpxyd.conf"
    SCIF_NODE=0 start mpxyd unshare --mount sh -c 'mount -t tmpfs -o ro none /run && exec "$@"' sh \
        build/bin/mpxyd -P -O "$WORK/mpxyd.conf"
    wait_until grep -q 'accepting clients' "$WORK/mpxyd.err"
    expect_error mpxyd 'only SCIF clients are served'
    proxy_program transfers --case several_segments
    kill "${PIDS[mpxyd]}"
    finish mpxyd
}

card_cases() {
    check 'a daemon that cannot make its socket' needs_no_socket
    check 'the send ring' with_mapping own_daemon 'mcm_op_poll 1' uses_the_ring
    check 'a send ring that cannot be mapped' own_daemon 'mcm_op_poll 1' proxy_program transfers
    check 'a minimal pool' own_daemon 'buffer_pool_mb 0;mcm_rw_signal_rate 7' proxy_program staging --case 'two_*'
    check 'a full pool' own_daemon 'buffer_pool_mb 0' proxy_program stalls --case 'more_*'
    check 'a known run' own_daemon '' proxy_program counters --case 'a_*'
}

with_mapping() {
    export SCIF_MAPS=1
    "$@"
}

IA_NAMES=mfo over_scif for_each_ia card_cases

host_cases() { check 'a card takes no reads' own_daemon '' proxy_program cards; }
DAT_OVERRIDE=$SUITE_FOLDER/scif.conf add_ia reading-hst 'shm 1 role=hst read=on'
IA_NAMES=mfo:reading-hst over_scif for_each_ia host_cases
