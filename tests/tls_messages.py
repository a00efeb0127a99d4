"""TLS records, hellos and certificates made to order."""

SEQUENCE = 0x30


def vector(width, data):
    return len(data).to_bytes(width, "big") + data


def record(kind, data):
    return bytes([kind, 3, 3]) + vector(2, data)


def handshake(kind, body):
    return record(22, bytes([kind]) + vector(3, body))


def extension(kind, data):
    return kind.to_bytes(2, "big") + vector(2, data)


def server_name(name, kind=0):
    return extension(0, vector(2, bytes([kind]) + vector(2, name)))


def alpn(name):
    return extension(16, vector(2, vector(1, name)))


def client_hello(extensions):
    return handshake(1, b"\3\3TIME" + b"c" * 28 + b"\0" + vector(2, b"\0\x2f") + b"\1\0" + vector(2, extensions))


def server_hello(extensions=b""):
    return handshake(2, b"\3\3time" + b"s" * 28 + b"\0\0\x2f\0" + vector(2, extensions))


def der(tag, *parts):
    data = b"".join(parts)
    return bytes([tag]) + (vector(1, data) if len(data) < 128 else b"\x82" + vector(2, data))


def name(common_name, tag=0x0C):
    return der(SEQUENCE, der(0x31, der(SEQUENCE, der(6, b"\x55\4\3"), der(tag, common_name))))


def alternative_names(*names):
    listed = der(SEQUENCE, *(der(0x82, name) for name in names))
    return der(0xA3, der(SEQUENCE, der(SEQUENCE, der(6, b"\x55\x1d\x11"), der(4, listed))))


def validity(start, end):
    return der(SEQUENCE, der(0x17, start), der(0x17, end))


def certificate(**changed):
    algorithm = der(SEQUENCE, der(6, b"\x2a\x86\x48\x86\xf7\x0d\1\1\x0b"), der(5))
    parts = {
        "version": der(0xA0, der(2, b"\2")),
        "serial": der(2, b"\x12\x34"),
        "algorithm": algorithm,
        "issuer": name(b"Root"),
        "validity": validity(b"200101000000Z", b"300101000000Z"),
        "subject": name(b"host"),
        "key": der(SEQUENCE, algorithm, der(3, b"\0key")),
        "extensions": alternative_names(b"a.example", b"b.example"),
    }
    return der(SEQUENCE, der(SEQUENCE, *(parts | changed).values()), algorithm, der(3, b"\0signature"))


def chain(*certificates):
    return handshake(11, vector(3, b"".join(vector(3, one) for one in certificates)))
