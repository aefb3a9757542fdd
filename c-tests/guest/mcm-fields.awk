# Prints MCM datagrams, given as in tests/captures/, one field a line. Values that differ from run
# to run become labels in order of appearance, so equal labels still mean equal values.

function bytes(offset, count) { return substr($NF, 2 * offset + 1, 2 * count) }

function number(hex,    value, at) {
    for (at = 1; at <= length(hex); at++)
        value = value * 16 + index("0123456789abcdef", substr(hex, at, 1)) - 1
    return value
}

function label(kind, hex) {
    sub(/^(.*=0x)?0*/, "", hex)
    if (hex == "")
        return 0
    if (!((kind, hex) in labels))
        labels[kind, hex] = kind (++counts[kind])
    return labels[kind, hex]
}

function show(name, value) { print "op", bytes(2, 2), name, value }

function address(name, at) {
    show(name, bytes(at, 2) " " bytes(at + 2, 2) " " label("qp", bytes(at + 4, 4)) " " \
        label("gid", bytes(at + 8, 16)) " " bytes(at + 24, 4))
}

{ sub(/^(client|server) /, "") }

$1 == "datagram" {
    show("envelope", label("qp", $2) " " label("qp", $3) " " $4 " " $5)
    show("ver", bytes(0, 2))
    show("ports", bytes(4, 2) " " bytes(6, 2))
    show("cm_qps", label("qp", bytes(8, 4)) " " label("qp", bytes(12, 4)))
    show("p_size", bytes(16, 2))
    show("ids", label("pid", bytes(18, 4)) " " label("pid", bytes(22, 4)))
    # Our REQ and REP have a mark in the reserved bytes.
    show("rd_in,mtu,reserved,seg_sz", bytes(26, 2) (bytes(2, 2) bytes(28, 2) ~ /^(00017251|00027250)$/ ? "000000" : bytes(28, 3)) bytes(31, 1))
    address("saddr1", 32)
    address("saddr2", 60)
    address("daddr1", 88)
    address("daddr2", 116)
    show("p_data", bytes(144, number(bytes(16, 2))))
    show("p_proxy,sys_guid", bytes(208, 48))
}
