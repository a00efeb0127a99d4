"""Just enough BER to write Kerberos, LDAP and SNMP."""


def element(tag, *parts):
    contents = b"".join(parts)
    length = bytes([len(contents)]) if len(contents) < 128 else b"\x80" + len(contents).to_bytes(4).lstrip(b"\0")
    return bytes([tag, length[0] | len(length) - 1]) + length[1:] + contents


def sequence(*parts):
    return element(0x30, *parts)


def integer(value, tag=2):
    return element(tag, value.to_bytes((value + (value < 0)).bit_length() // 8 + 1, signed=True))


def text(value, tag=4):
    return element(tag, value.encode() if isinstance(value, str) else value)
