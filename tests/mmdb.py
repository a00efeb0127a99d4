"""Writes a small database in the MaxMind DB format, version 2: IPv6, with IPv4 in its first 96 zero bits."""

import ipaddress


def encode(value):
    """Maps, lists and texts of under 29 items, and numbers as (type, value)."""
    match value:
        case str():
            kind, size, body = 2, len(value), value.encode()
        case dict():
            kind, size, body = 7, len(value), b"".join(encode(key) + encode(item) for key, item in value.items())
        case list():
            kind, size, body = 11, len(value), b"".join(map(encode, value))
        case (kind, number):
            size, body = 2, number.to_bytes(2)
    return (bytes([kind << 5 | size]) if kind < 8 else bytes([size, kind - 7])) + body


def database(countries):
    """From networks that do not overlap to country codes. `None` makes a record without a country."""
    nodes, data = [[None, None]], b""
    for text, code in countries.items():
        network = ipaddress.ip_network(text)
        *path, last = map(
            int, f"{int(network.network_address):0128b}"[: 128 - network.max_prefixlen + network.prefixlen]
        )
        node = nodes[0]
        for bit in path:
            if node[bit] is None:
                node[bit] = len(nodes)
                nodes.append([None, None])
            node = nodes[node[bit]]
        node[last] = (len(data),)
        data += encode({"country": {"iso_code": code}} if code else {"continent": {"code": "EU"}})

    def record(target):
        return len(nodes) if target is None else len(nodes) + 16 + target[0] if isinstance(target, tuple) else target

    uint16, uint32, uint64 = 5, 6, 9
    metadata = {
        "binary_format_major_version": (uint16, 2),
        "binary_format_minor_version": (uint16, 0),
        "build_epoch": (uint64, 1),
        "database_type": "GeoLite2-Country",
        "description": {"en": "for tests"},
        "ip_version": (uint16, 6),
        "languages": ["en"],
        "node_count": (uint32, len(nodes)),
        "record_size": (uint16, 24),
    }
    tree = b"".join(record(target).to_bytes(3) for node in nodes for target in node)
    return tree + bytes(16) + data + b"\xab\xcd\xefMaxMind.com" + encode(metadata)
