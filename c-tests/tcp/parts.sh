# shellcheck shell=bash
# Runs the scripts of this folder side by side.
. c-tests/lib.sh

if ! c-tests/rig/two-hosts nft list ruleset 2>"$SUITE_FOLDER/hosts.err"; then
    check 'two hosts' skip "no network namespaces with veth and nftables: $(tail -n 1 "$SUITE_FOLDER/hosts.err")"
    exit
fi

# start_part NAME [ARGUMENT...]: on two hosts of its own. `wait` for it.
start_part() {
    {
        LOGS=$SUITE_FOLDER/$part_count c-tests/rig/two-hosts bash "c-tests/tcp/$1.sh" "${@:2}" ||
            echo "FAIL c-tests/tcp/$1.sh ended with status $?"
    } 2>&1 | grep -a --line-buffered '' &
    ((++part_count))
}
part_count=1
