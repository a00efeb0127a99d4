"""Small captures made to order: IPv4 over Ethernet, with good checksums."""

import socket
import struct

EPOCH = 1_700_000_000
FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16


def checksum(data):
    total = sum(struct.unpack(f">{(len(data) + 1) // 2}H", data + b"\0" * (len(data) % 2)))
    return struct.pack(">H", 0xFFFF - total % 0xFFFF)


def frame(src, dst, protocol, segment, checksum_at):
    addresses = socket.inet_aton(src) + socket.inet_aton(dst)
    covered = addresses + struct.pack(">HH", protocol, len(segment)) + segment
    segment = segment[:checksum_at] + checksum(covered) + segment[checksum_at + 2 :]
    header = struct.pack(">BBHHHBB", 0x45, 0, 20 + len(segment), 0, 0, 64, protocol)
    ethernet = bytes.fromhex("020000000001 020000000002 0800")
    return ethernet + header + checksum(header + addresses) + addresses + segment


def udp(src, dst, payload, ports=(40000, 7000)):
    return frame(src, dst, 17, struct.pack(">HHHH", *ports, 8 + len(payload), 0) + payload, 6)


def tcp(src, dst, ports, flags, seq=0, ack=0, payload=b""):
    return frame(src, dst, 6, struct.pack(">HHIIBBHHH", *ports, seq, ack, 0x50, flags, 65535, 0, 0) + payload, 16)


class Cut(bytes):
    """A frame that had one more byte on the wire."""


def write(path, packets, link=1):
    """Write (seconds, frame) pairs as a pcap file, in order of time."""
    with path.open("wb") as capture:
        capture.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, link))
        for seconds, data in sorted(packets, key=lambda packet: packet[0]):
            whole, micros = divmod(round(seconds * 1e6), 10**6)
            on_wire = len(data) + isinstance(data, Cut)
            capture.write(struct.pack("<IIII", EPOCH + whole, micros, len(data), on_wire) + data)
    return path
