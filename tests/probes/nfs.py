import struct

from probes import Probe, datagrams, events, stream

FOLDER, FILE = b"D" * 32, b"F" * 32
LOOKUP, READ, WRITE, COMMIT = 3, 6, 7, 21


def words(*numbers):
    return struct.pack(f"!{len(numbers)}I", *numbers)


def opaque(data):
    return words(len(data)) + data + bytes(-len(data) % 4)


def call(xid, version, procedure, *arguments):
    credentials = words(1) + opaque(words(0) + opaque(b"laptop") + words(1000, 100, 0))
    return words(xid, 0, 2, 100003, version, procedure) + credentials + words(0, 0) + b"".join(arguments)


def reply(xid, *results, status=0):
    return words(xid, 1, 0, 0, 0, 0, status) + b"".join(results)


def over_tcp(*messages):
    return stream(2049, *(message and words(1 << 31 | len(message)) + message for message in messages))


def read(xid, offset, data, is_last):
    asked = call(xid, 3, READ, opaque(FILE), words(0, offset, len(data)))
    return asked, reply(xid, words(0, len(data), is_last), opaque(data))


def write(xid, offset, data):
    asked = call(xid, 3, WRITE, opaque(FILE), words(0, offset, len(data), 0), opaque(data))
    return asked, reply(xid, words(0, 0, len(data), 0, 0, 0))


def compound(xid, *operations):
    return call(xid, 4, 1, opaque(b""), words(0, len(operations)), *operations)


def results(xid, *operations):
    return reply(xid, opaque(b""), words(len(operations)), *operations)


FOUND = call(1, 3, LOOKUP, opaque(FOLDER), opaque(b"tool.exe")), reply(1, opaque(FILE), words(0, 0))
DOWNLOAD = [*FOUND, *read(2, 0, b"MZ first", False), *read(3, 8, b" second.", True)]
COMMITTED = call(4, 3, COMMIT, opaque(FILE), words(0, 0, 0)), reply(4, words(0, 0, 0, 0))
UPLOAD = [*FOUND, *write(2, 8, b" second."), *write(3, 0, b"MZ first"), *COMMITTED]
LOCK = words(12, 2, 0) + bytes(16) + words(1) + bytes(32) + opaque(b"owner")
UNLOCK = words(14, 2, 0) + bytes(32)
V4 = [
    compound(1, words(22) + opaque(FOLDER), words(15) + opaque(b"tool.exe"), words(10)),
    results(1, words(22, 0), words(15, 0), words(10, 0) + opaque(FILE)),
    compound(2, words(22) + opaque(FILE), words(25) + bytes(16) + words(0, 0, 99)),
    results(2, words(22, 0), words(25, 0, 1) + opaque(b"MZ first second.")),
]
THE_FILE = ['file.data; content:"MZ first second."; startswith;', 'file.name; content:"tool.exe";']
MALFORMED, MANY = events("nfs.malformed_data", "nfs.too_many_transactions")
HIT = ["nfs_procedure:6;", "nfs_procedure:4<>6;", "nfs.version:3<>5;", "nfs.version:3;", "nfs_version:>2;", *THE_FILE]
MISS = ["nfs_procedure:7;", "nfs.version:4;", "nfs_version:<3;", 'file.data; content:"tool";', MALFORMED, MANY]

PROBES = [
    Probe(over_tcp(*DOWNLOAD), "nfs", HIT, MISS),
    Probe(datagrams(2049, *DOWNLOAD), "nfs", HIT[:3], MISS),
    Probe(over_tcp(*UPLOAD), "nfs", THE_FILE, differs="It joins writes in the order in which they arrive."),
    Probe(
        over_tcp(
            compound(1, words(22) + opaque(FILE), LOCK, UNLOCK, words(38) + bytes(24) + words(2) + opaque(b"behind"))
        ),
        "nfs",
        ['file.data; content:"behind";'],
        [MALFORMED],
        differs="It stops at an operation that it does not know.",
    ),
    Probe(over_tcp(*V4), "nfs", ["nfs.version:4;", *THE_FILE], ["nfs.version:3;", MALFORMED]),
    Probe(over_tcp(*FOUND, call(2, 3, LOOKUP, words(999))), "nfs", [f"flow:to_server; {MALFORMED}"]),
    Probe(over_tcp(*(part for xid in range(1, 1100) for part in (words(xid) + FOUND[0][4:], b""))), "nfs", [MANY]),
    Probe(
        over_tcp(*DOWNLOAD, *V4),
        "nfs",
        hit=[
            'frame:rpc.pdu; content:"|80|"; startswith; content:"tool.exe";',
            "frame:rpc.hdr; bsize:12;",
            'frame:rpc.data; content:"first";',
            'frame:rpc.creds; content:"laptop";',
            'frame:nfs.nfs.pdu; content:"|00 00 00 20|DDDD"; startswith;',
            'frame:nfs.nfs.status; content:"|00 00 00 00|"; bsize:4;',
            'frame:nfs4.pdu; content:"first second";',
            "frame:nfs4.hdr; bsize:8;",
            'frame:nfs4.ops; content:"|00 00 00 02 00 00 00 16|"; startswith;',
            'frame:nfs4.status; content:"|00 00 00 00|";',
        ],
        miss=['frame:rpc.creds; content:"tool";', 'frame:nfs.nfs.pdu; content:"first second";'],
    ),
]
