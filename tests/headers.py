"""Headers, field by field, for frames that `synthetic` cannot make: IPv6, tags, tunnels and faults."""

import socket
import struct

from synthetic import checksum

ICMP, TCP, UDP, GRE, ICMPV6 = 1, 6, 17, 47, 58
MACS = "020000000001 020000000002"
V4, V6 = ("10.0.0.1", "192.0.2.1"), ("2001:db8::1", "2001:db8::2")


def raw(*parts):
    """Joins bytes and text in hex."""
    return b"".join(bytes.fromhex(part) if isinstance(part, str) else part for part in parts)


def ethernet(*parts):
    return raw(MACS, *parts)


def addresses(ends):
    return b"".join(socket.inet_pton(socket.AF_INET6 if ":" in end else socket.AF_INET, end) for end in ends)


def ipv4(protocol, payload, options="", *, ends=V4, fragment=0, ident=1, ttl=64, tos=0):
    options, payload = raw(options), raw(payload)
    length = 20 + len(options)
    start = struct.pack(">BBHHHBB", 0x40 | length // 4, tos, length + len(payload), ident, fragment, ttl, protocol)
    rest = addresses(ends) + options
    return start + checksum(start + rest) + rest + payload


def ipv6(protocol, *parts, ends=V6, ttl=64):
    payload = raw(*parts)
    return struct.pack(">IHBB", 6 << 28, len(payload), protocol, ttl) + addresses(ends) + payload


def framed(packet, tags=""):
    return ethernet(tags, "0800" if packet[0] >> 4 == 4 else "86dd", packet)


def summed(protocol, segment, ends):
    """The segment with its checksum."""
    at = {TCP: 16, UDP: 6}.get(protocol, 2)
    pseudo = b"" if protocol == ICMP else addresses(ends) + struct.pack(">HH", protocol, len(segment))
    return segment[:at] + checksum(pseudo + segment) + segment[at + 2 :]


def tcp(options="", flags=2, seq=1000, ack=0, window=512):
    options = raw(options)
    return struct.pack(">HHIIBBHI", 40000, 80, seq, ack, 0x50 + 4 * len(options), flags, window, 0) + options


def udp(payload=b"data", ports=(40000, 7000)):
    return struct.pack(">HHHH", *ports, 8 + len(payload), 0) + payload


def patched(data, at, new):
    new = raw(new)
    return data[:at] + new + data[at + len(new) :]
