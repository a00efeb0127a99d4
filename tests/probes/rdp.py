from probes import Probe, stream


def opening(kind, body):
    return b"\x03\0" + (len(body) + 11).to_bytes(2) + bytes([len(body) + 6, kind]) + bytes(5) + body


REQUEST, CONFIRMATION = opening(0xE0, b"Cookie: mstshash=alice\r\n"), opening(0xD0, b"\2\0\x08" + bytes(5))
S7 = b"\xc1\x02\x01\0\xc2\x02\x01\x02"

PROBES = [
    Probe(stream(3389, REQUEST, CONFIRMATION), "rdp", hit=['content:"mstshash=alice";']),
    Probe(stream(3390, REQUEST, CONFIRMATION), "rdp", hit=['content:"alice";'], differs="It needs the port."),
    # As S7 begins.
    Probe(stream(102, opening(0xE0, S7), opening(0xD0, S7)), "rdp", miss=['content:"|c1|";']),
    Probe(
        "field/cases/starttls-rdp",
        "tls",
        hit=['tls.sni; content:"portal.example.net";'],
        differs="The flow stays RDP.",
    ),
]
