"""WebSocket."""

import struct
import zlib

from probes import Probe, events, faults, stream

CONTINUATION, TEXT, BINARY, PING = 0, 1, 2, 9
FIN, COMPRESSED = 0x80, 0x40
MASK = b"\1\2\3\4"


def frame(first, payload, mask=b""):
    size, masked = len(payload), 0x80 * bool(mask)
    if size < 126:
        length = bytes([masked | size])
    else:
        length = struct.pack(">BH", masked | 126, size) if size < 1 << 16 else struct.pack(">BQ", masked | 127, size)
    sent = bytes(byte ^ mask[index % 4] for index, byte in enumerate(payload)) if mask else payload
    return bytes([first]) + length + mask + sent


def deflated(*messages):
    """Later messages may refer to earlier ones."""
    packer = zlib.compressobj(wbits=-15)
    packed = (packer.compress(message) + packer.flush(zlib.Z_SYNC_FLUSH) for message in messages)
    return b"".join(frame(FIN | COMPRESSED | TEXT, message[:-4]) for message in packed)


def talk(sent, answered=b""):
    fields = b"Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
    return [b"GET / HTTP/1.1\r\nHost: a\r\n" + fields, b"HTTP/1.1 101 Switching\r\n" + fields, sent, answered]


PLAIN = stream(80, *talk(frame(FIN | TEXT, b"a masked text", MASK), frame(FIN | BINARY, b"an answer")))
FRAGMENTS = frame(TEXT, b"first ", MASK) + frame(FIN | PING, b"ping", MASK) + frame(FIN | CONTINUATION, b"last", MASK)
FAULTS = {
    "skip_end_of_payload": talk(b"", frame(FIN | BINARY, bytes(70_000))),
    "reassembly_limit_reached": talk(b"", frame(BINARY, bytes(40_000)) + frame(FIN | CONTINUATION, bytes(40_000))),
    "decompression_bomb": talk(b"", deflated(bytes(4 << 20))),
}

PROBES = [
    Probe(
        PLAIN,
        "websocket",
        [
            'websocket.payload; content:"a masked text"; startswith; endswith;',
            "websocket.mask:0x01020304;",
            "flow:to_server; websocket.opcode:text;",
            "flow:to_client; websocket.opcode:2;",
            "websocket.flags:fin,!comp;",
            'frame:websocket.header; content:"|82 09|"; bsize:2;',
            'frame:websocket.data; content:"an answer"; startswith;',
            'frame:websocket.pdu; content:"|82 09|an answer";',
        ],
        [
            'flow:to_client; websocket.payload; content:"masked";',
            "websocket.mask:0x01020305;",
            "flow:to_server; websocket.opcode:binary;",
            "websocket.flags:comp;",
            'frame:websocket.header; content:"an";',
            'frame:websocket.data; content:"|09|an";',
            'frame:websocket.pdu; content:"an answer"; startswith;',
            *events(*(f"websocket.{name}" for name in FAULTS)),
        ],
    ),
    Probe(
        stream(80, *talk(FRAGMENTS, deflated(b"said twice over", b"again: said twice over"))),
        "websocket",
        [
            'websocket.payload; content:"first last";',
            'websocket.opcode:ping; websocket.payload; content:"ping"; bsize:4;',
            'websocket.flags:comp; websocket.payload; content:"again: said twice over";',
            "websocket.flags:!fin;",
        ],
        ['websocket.payload; content:"first ping";'],
    ),
    *faults("websocket", 80, FAULTS),
]
