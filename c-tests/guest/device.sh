# shellcheck shell=bash
# The part of rxe.sh about names, limits and events of the device.

# opens_as INSTANCE_DATA GID_INDEX: it means rxe0, and sends from that GID.
opens_as() {
    add_ia "named-${WORK##*/}" "$1"
    tapped guest_case device a_message_is_carried "named-${WORK##*/}"
    expect_tap "^request .* gid=$2 "
}

with_an_alias() {
    ip address add 192.0.2.9/24 dev rig0 label rig0:ib
    trap 'ip address delete 192.0.2.9/24 dev rig0' EXIT
    wait_until grep -qs c000:0209 /sys/class/infiniband/rxe0/ports/1/gids/2
    "$@"
}

gid_index_overrides() {
    DAPL_GID_INDEX=2 opens_as 'rxe0 1' 2
}

absent_never_means_shm() {
    PRESENT_DEVICES=rxe0 guest_case absent '*debug_log' ofa-v2-mlx4_0-1m
    PRESENT_DEVICES=rxe0 guest_case absent '*debug_log' ofa-v2-scif0-m
}

# Two devices on the ends of a cable stand in for two hosts: they have different GIDs, and equal QP numbers.
lay_cable() {
    ip link add eth1 type veth peer name eth2
    local end
    for end in 1 2; do
        echo 1 >"/proc/sys/net/ipv4/conf/eth$end/accept_local"
        ip address add "203.0.113.$end/24" dev "eth$end"
        ip link set "eth$end" up
        rdma link add "rxe$end" type rxe netdev "eth$end"
    done
}

two_devices_talk() {
    lay_cable
    trap 'ip link delete eth1' EXIT
    local protocol
    for protocol in mcm ucm; do
        add_ia "left-$protocol" "eth1 0 cm=$protocol"
        add_ia "right-$protocol" "eth2 0 cm=$protocol"
        tapped guest_case device a_message_is_carried "left-$protocol" "right-$protocol"
        expect_tap '^request .* mtu=1024 '
    done
    guest_case device 'an_address_that_nobody*' left-mcm
}

device_cases() {
    check 'named by interface' opens_as 'rig0 0' 1
    check 'named auto' opens_as 'auto 1' 1
    check 'named by alias' with_an_alias opens_as 'rig0:ib 1' 2
    check 'named by address' with_an_alias opens_as '192.0.2.9 0' 2
    check DAPL_GID_INDEX with_an_alias gid_index_overrides
    check 'an absent device never means shm' absent_never_means_shm
    check 'a missing partition key' guest_case device 'a_partition_key*' mcm
    check 'a plain IPv4 address' guest_case device 'a_plain_address*' mcm
    check 'ulimit -l' guest_case device '*locked_memory*' mcm
    check 'the reported limits' guest_case strict '*all_the_limits*' mcm
    check 'read-only pages' guest_case pages 'read_only*' mcm
    check 'a forked child' guest_case pages 'a_forked_child*' mcm
    check 'two devices' two_devices_talk
    check 'a port goes down' guest_case device 'a_port_that*' mcm
    behind strict_adapter check 'a fatal error' guest_case device 'a_fatal_error*' mcm
}
