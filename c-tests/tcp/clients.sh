# shellcheck shell=bash
# The stock clients, with the server on the near host and the client on the far one, also through two daemons.
. c-tests/tcp/lib.sh
. c-tests/proxy/lib.sh

SCALE=small
CASE_EXCLUDE='no -P'
if is_whole; then
    IA_NAMES='ofa-v2-tcp tcp-u' include_suite stock
    IA_NAMES='net sockets' only ': (dtest|dtestcm -m|dtestx -u|dtestsrq by host|dapltest T -V)$' include_suite stock
else
    IA_NAMES=ofa-v2-tcp only ': (dtest|dtestx -u|dtestsrq by host|dapltest T -V)$' include_suite stock
    IA_NAMES=tcp-u only ': (dtestcm -m|dtestsrq by lid)$' include_suite stock
fi

mkdir "$PROXY_FOLDER/far"
for role in mss mfo; do
    add_ia near-$role "eth0 0 ofi=tcp role=$role proxy=$PROXY_SOCKET"
    add_ia far-$role "eth0 0 ofi=tcp role=$role proxy=$PROXY_FOLDER/far/mpxyd.sock"
done

far_mpxyd() {
    exec nsenter --net="$FAR_HOST" build/bin/mpxyd "$@"
}

# with_two_daemons COMMAND...
with_two_daemons() {
    MPXYD=far_mpxyd PROXY_FOLDER=$PROXY_FOLDER/far start_daemon "$SUITE_FOLDER/far-mpxyd.log" ''
    local far=$PROXY_PID
    shared_daemon '' "$@"
    PROXY_PID=$far stop_daemon || echo "FAIL $CASE_PREFIX: the far mpxyd ended with status $?"
}

if is_whole; then
    with_two_daemons carries_on near-mfo:far-mfo ofa-v2-tcp:far-mfo near-mss:far-mfo
    IA_NAMES=near-mfo:far-mfo with_two_daemons only ': (dtestcm|dapltest T|dtestx|dtestsrq)' include_suite stock
else
    IA_NAMES='near-mfo:far-mfo ofa-v2-tcp:far-mfo' with_two_daemons only ': dtest$' include_suite stock
fi
