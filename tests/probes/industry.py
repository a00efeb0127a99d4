"""Modbus, DNP3 and EtherNet/IP."""

import struct

from probes import Probe, datagrams, events, stream


def modbus(data, number=1, protocol=0):
    body = b"\x0a" + bytes.fromhex(data)
    return struct.pack(">HHH", number, protocol, len(body)) + body


def modbus_rules(*arguments):
    return [f"modbus:{argument};" for argument in arguments]


READ_COIL = [modbus("01 0000 0001"), modbus("01 01 00")]
MODBUS_FAULTS = events(
    "modbus.invalid_protocol_id",
    "modbus.unsolicited_response",
    "modbus.invalid_length",
    "modbus.invalid_function_code",
    "modbus.invalid_value",
    "modbus.invalid_exception_code",
    "modbus.value_mismatch",
)

MODBUS = [
    Probe(
        stream(
            502,
            *READ_COIL,
            *[modbus("10 01f3 0002 04 000a 0102"), modbus("10 01f3 0002")],
            *[modbus("0f 0013 000a 02 cd01"), modbus("0f 0013 000a")],
            *[modbus("08 0004 0000")] * 2,
            modbus("41 00"),
        ),
        "modbus",
        hit=modbus_rules(
            "function 8, subfunction 4",
            "function user",
            "function !assigned",
            "unit 9<>11, access read coils, address 1",
            "access write holding, address 501, value >200",
            "access write coils, address 22, value 1",
            "access write, address >500",
        ),
        miss=[
            *modbus_rules(
                "function 8, subfunction 1",
                "function reserved",
                "unit 9",
                "access read holding",
                "access write holding, address 500, value >200",
                "access write coils, address 21, value 1",
                "access write, address >501",
            ),
            *MODBUS_FAULTS,
        ],
    ),
    Probe(
        stream(
            502,
            *READ_COIL,
            modbus("01 0000 0001", 2, protocol=1) + modbus("01 0000", 3) + modbus("00", 4),
            modbus("01 01 00", 9),
            *[modbus("05 0001 1234", 5), modbus("85 09", 5)],
            *[modbus("06 0001 0003", 6), modbus("06 0001 0004", 6)],
        ),
        "modbus",
        hit=MODBUS_FAULTS,
    ),
    Probe(
        stream(502, b"".join(modbus("01 0000 0001", number) for number in range(520))),
        "modbus",
        hit=events("modbus.flooded"),
    ),
    Probe(
        stream(502, modbus("5a 0002"), modbus("5a 00fe")),
        "modbus",
        hit=modbus_rules("function 90"),
        differs="Suricata does not recognise a connection that begins with a vendor's function",
    ),
]


def with_crc(block):
    crc = 0
    for byte in block:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xA6BC if crc & 1 else 0)
    return block + struct.pack("<H", crc ^ 0xFFFF)


def link_frame(data, control):
    header = b"\x05\x64" + bytes([5 + len(data), control]) + b"\1\0\2\0"
    return b"".join(map(with_crc, [header, *(data[at : at + 16] for at in range(0, len(data), 16))]))


def fragment(data, control):
    segments = [data[at : at + 249] for at in range(0, len(data), 249)]
    flags = [index % 64 | 0x40 * (index == 0) | 0x80 * (index == len(segments) - 1) for index in range(len(segments))]
    return b"".join(link_frame(bytes([flag]) + segment, control) for flag, segment in zip(flags, segments, strict=True))


def request(data):
    return fragment(bytes.fromhex("c1" + data), 0xC4)


def response(data):
    return fragment(bytes.fromhex("c181" + data), 0x44)


def flipped(frame, at):
    return frame[:at] + bytes([frame[at] ^ 1]) + frame[at + 1 :]


POLL = request("01 3c0206")
# A hundred analog values fill several segments, and a counter follows them.
POLLED = [POLL, response("9000 1e0100 0063" + "01efbeadde" * 100 + "140500 0000 2a000000")]

DNP3 = [
    Probe(
        stream(20000, *POLLED),
        "dnp3",
        hit=[
            "dnp3_func:read;",
            "dnp3_func:129;",
            "dnp3_ind:config_corrupt,need_time;",
            "dnp3_obj:20,5;",
            'dnp3.data; content:"|c1 01 3c 02 06|"; bsize:5;',
            'dnp3_data; content:"|de 14 05 00|"; offset:500;',
        ],
        miss=[
            "dnp3_func:write;",
            "dnp3_ind:device_trouble;",
            "dnp3_obj:20,1;",
            'dnp3.data; content:"|05 64|";',
            'dnp3_data; content:"|05 64|";',
            *events("dnp3.unknown_object", "dnp3.bad_link_crc", "dnp3.bad_transport_crc", "dnp3.len_too_small"),
        ],
    ),
    Probe(
        stream(
            20000,
            *POLLED,
            request("02 630107 01 aabb"),
            link_frame(b"\xc0\xc1\x81", 0x44) + response("0000 010101 0000 ff7f" + "00" * 4096),
            request("01" + "3c0206" * 2100) + request("02" + "3c0206" * 22000),
        ),
        "dnp3",
        hit=events(
            "dnp3.unknown_object",
            "dnp3.len_too_small",
            "dnp3.too_many_points",
            "dnp3.too_many_objects",
            "dnp3.too_long_reassembly",
        ),
    ),
    Probe(stream(20000, POLL * 600), "dnp3", hit=events("dnp3.flooded")),
    Probe(
        stream(20000, *POLLED, flipped(POLL, 8) + flipped(POLL, 12) + b"noise" + request("0d")),
        "dnp3",
        hit=[*events("dnp3.bad_link_crc", "dnp3.bad_transport_crc"), "dnp3_func:cold_restart;"],
        differs="Suricata drops these events when no transaction is open, and stops at noise",
    ),
    Probe(
        datagrams(20001, request("01 1e0100 0103 010217 02 0509")),
        "dnp3",
        hit=["dnp3_obj:1,2;"],
        miss=events("dnp3.unknown_object"),
        differs="Suricata has DNP3 over TCP on its port alone, and expects values in a request to read",
    ),
]


def enip(command, data=b"", status=0):
    return struct.pack("<HHII12x", command, len(data), 1, status) + data


def items(*typed):
    return struct.pack("<H", len(typed)) + b"".join(struct.pack("<HH", kind, len(data)) + data for kind, data in typed)


def cip(data):
    return enip(0x6F, bytes(6) + items((0, b""), (0xB2, bytes.fromhex(data))))


REGISTER = [enip(0x65, b"\1\0\0\0")] * 2
DEVICE = struct.pack("<H16xHHHBBHI", 1, 47, 12, 58, 4, 3, 48, 5393806) + b"\x091756-ENBT\3"
GET_ATTRIBUTE = "0e 03 20f5 2402 3007"
NUMBERS = {
    "enip_command": 0x63,
    "enip.command": 0x6F,
    "enip.status": 0x65,
    "enip.protocol_version": 1,
    "enip.capabilities": 0x120,
    "enip.vendor_id": 47,
    "enip.device_type": 12,
    "enip.product_code": 58,
    "enip.revision": 0x403,
    "enip.identity_status": 48,
    "enip.serial": 5393806,
    "enip.state": 3,
    "enip.cip_class": 0xF5,
    "enip.cip_instance": 2,
    "enip.cip_attribute": 7,
    "enip.cip_status": 1,
    "enip.cip_extendedstatus": 0x106,
}

ENIP = [
    Probe(
        stream(
            44818,
            *REGISTER,
            *[enip(4), enip(4, items((0x100, b"\1\0\x20\1Communications\0\0")))],
            *[enip(0x63), enip(0x63, items((0x0C, DEVICE)))],
            cip("0a 02 2002 2401 0200 0600 0e00" + GET_ATTRIBUTE + "03 02 2001 2401 0200 0400 0500"),
            cip("8a 00 1e 00 0100 0400 8e 00 01 02 0601 0000"),
            *[enip(0x64), enip(0x64, status=0x65)],
        ),
        "enip",
        hit=[
            *(f"{keyword}:{value};" for keyword, value in NUMBERS.items()),
            "enip_command:list_services;",
            "cip_service:14,245,7;",
            "cip_service:3,1,5;",
            'enip.product_name; content:"1756"; startswith;',
            'enip.service_name; content:"Communications";',
            'frame:enip.hdr; content:"|63 00|"; startswith; bsize:24;',
            'frame:enip.data; content:"|01 00 00 00|"; bsize:4;',
            'frame:enip.pdu; content:"|65 00|"; bsize:28;',
            'frame:enip.cip; content:"|0a 02|"; startswith;',
            'frame:enip.enip.item; content:"|b2 00|"; startswith;',
        ],
        miss=[
            *(f"{keyword}:{value + 3};" for keyword, value in NUMBERS.items()),
            "cip_service:14,245,5;",
            "cip_service:14,1;",
            'enip.product_name; content:"Communications";',
            'enip.service_name; content:"1756";',
            'frame:enip.cip; content:"|b2 00|";',
            *events("enip.too_many_transactions"),
        ],
    ),
    Probe(stream(44818, *REGISTER, enip(0x6F, b"abc")), "enip", hit=events("enip.invalid_pdu")),
    Probe(stream(44818, *REGISTER, enip(0x63) * 1100), "enip", hit=events("enip.too_many_transactions")),
    Probe(datagrams(44818, enip(0x63), enip(0x63, items((0x0C, DEVICE)))), "enip", hit=["enip.vendor_id:47;"]),
    Probe(
        stream(
            44818,
            *REGISTER,
            cip("52 02 2006 2401 07e9 0800" + GET_ATTRIBUTE + "0100 0100") + cip("4c 03 9103 616263 00"),
        ),
        "enip",
        hit=["cip_service:14,245,7;", "cip_service:76;"],
        miss=events("enip.invalid_pdu"),
        differs="Suricata reads neither routed requests nor symbols in paths",
    ),
]

PROBES = [*MODBUS, *DNP3, *ENIP]
