# shellcheck shell=bash
# The part of rxe.sh about InfiniBand's partitions and addresses. It needs the proxy suites' functions.

# in_partition KEY COMMAND...: with an IPoIB child ib0.8002 of rxe0. All that is sent must carry KEY.
in_partition() {
    ip link add ib0.8002 type dummy
    local files=/sys/devices/virtual/net/ib0.8002
    trap 'umount /sys/devices/virtual/net/ib0.8002; ip link delete ib0.8002' EXIT
    mount -t tmpfs tmpfs "$files"
    echo 00:00:00:48:00:00:00:00:00:00:00:00:00:00:ff:ff:c0:00:02:01 >"$files/address"
    echo 0x8002 >"$files/pkey"
    export STRICT_KEYS=$WORK/keys DAPL_GID_INDEX=1
    echo ffff 8001 8002 >"$STRICT_KEYS"
    "${@:2}"
    [[ -z $1 ]] || diff <(sort -u "$STRICT_KEYS.sent") <(printf '%s\n' "RC $1" "UD $1")
}

# The daemon has the same port open in the default partition first. It sends datagrams only to a direct peer.
beside_the_default_partition() {
    guest_case device a_message_is_carried mfo mfo-twin
    rm "$STRICT_KEYS.sent"
    guest_case subnet 'a_key_that_moves*' child-mfo child
    guest_case device a_message_is_carried child-mfo child-mss
}

# One end names the port, whose first key is that of the child interface at the other end.
named_in_two_ways() {
    echo 8002 ffff >"$STRICT_KEYS.server"
    STRICT_KEYS=$STRICT_KEYS.server SERVER_IA=mcm start_dapltest_server
    CLIENT_IA=child quit_dapltest_server
}

partition_cases() {
    local role
    add_ia child 'ib0.8002 0'
    for role in mfo mss; do add_ia child-$role "ib0.8002 0 role=$role proxy=$PROXY_SOCKET"; done
    check 'a child interface' in_partition 8002 guest_case subnet 'a_key_that_moves*' child
    check 'a partition is named in two ways' in_partition 8002 named_in_two_ways
    check 'a child interface through mpxyd' in_partition 8002 own_daemon '' beside_the_default_partition
    check 'mpxyd outlasts routine changes' in_partition ffff own_daemon '' guest_case subnet 'routine*' mfo mcm
    check 'mpxyd loses its key' in_partition '' own_daemon '' guest_case subnet 'the_loss*' child-mfo
}

subnet_cases() {
    behind strict_adapter partition_cases
    NEEDS_GRH=1 behind lid_shim check 'a port that needs a GRH' guest_case subnet 'sixteen*' mcm
}
