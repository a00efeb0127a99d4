import struct
import uuid

from probes import Probe, datagrams, stream

SERVICES, NDR = "367abb81-9844-35f1-ad32-98f038001003", "8a885d04-1ceb-11c9-9fe8-08002b104860"
OTHER = SERVICES[:-1] + "4"


def pdu(kind, call, body):
    return struct.pack("<4BIHHI", 5, 0, kind, 3, 0x10, 16 + len(body), 0, call) + body


def syntax(name, version):
    return uuid.UUID(name).bytes_le + struct.pack("<I", version)


SIZES = struct.pack("<HHI", 4280, 4280, 0)
CREATE_SERVICE = [
    pdu(11, 1, SIZES + struct.pack("<IHH", 1, 0, 1) + syntax(SERVICES, 2) + syntax(NDR, 2)),
    pdu(12, 1, SIZES + struct.pack("<H6sIHH", 4, b"135", 1, 0, 0) + syntax(NDR, 2)),
    pdu(0, 2, struct.pack("<IHH", 8, 0, 12) + b"cmd.exe\0"),
    pdu(2, 2, struct.pack("<IHH", 4, 0, 0) + b"done"),
]
HIT = [
    *(f"{name}:{SERVICES};" for name in ("dcerpc.iface", "dce_iface")),
    *(f"{name}:10-12;" for name in ("dcerpc.opnum", "dce_opnum")),
    *(f'{name}; content:"cmd.exe"; startswith;' for name in ("dcerpc.stub_data", "dce_stub_data")),
]
MISS = [
    *(f"{name}:{OTHER};" for name in ("dcerpc.iface", "dce_iface")),
    *(f"{name}:11,13;" for name in ("dcerpc.opnum", "dce_opnum")),
    *(f'{name}; content:"|0c 00|cmd";' for name in ("dcerpc.stub_data", "dce_stub_data")),
]
PING = bytes([4, 0, 0, 0, 0x10]) + bytes(69) + b"\x04" + bytes(5) + b"ping"
WIREGUARD = bytes([4, 0, 0, 0, 0x10, 1, 0, 0]) + bytes(8) + b"\x99" * 96

PROBES = [
    Probe(
        stream(135, *CREATE_SERVICE),
        "dcerpc",
        hit=[
            *HIT,
            'frame:dcerpc.pdu; content:"|05 00 00|"; startswith; content:"cmd.exe";',
            'frame:dcerpc.hdr; content:"|05 00 0b|"; bsize:16;',
            'frame:dcerpc.data; content:"|b8 10|"; startswith;',
        ],
        miss=[*MISS, 'frame:dcerpc.hdr; content:"cmd.exe";', 'frame:dcerpc.data; content:"|05 00|"; startswith;'],
    ),
    Probe(datagrams(135, PING), "dcerpc", hit=['content:"ping";']),
    Probe(datagrams(51820, WIREGUARD), "dcerpc", miss=['content:"|99|";'], differs="It takes this for DCERPC."),
]
