import struct

from probes import Probe, dcerpc, events, stream

NEGOTIATE, SESSION_SETUP, TREE_CONNECT, CREATE, READ, WRITE, ECHO = 0, 1, 3, 5, 8, 9, 13
HANDLE = b"H" * 16


def netbios(message):
    return len(message).to_bytes(4) + message


def wide(text):
    return text.encode("utf-16le")


def message(command, number, body, is_response=False):
    return netbios(
        struct.pack("<4sHHIHHIIQIIQ16x", b"\xfeSMB", 64, 1, 0, command, 1, is_response, 0, number, 0, 1, 1) + body
    )


def pair(command, number, request, response):
    return [message(command, number, request), message(command, number, response, True)]


def negotiation(most=1 << 16, dialects=1):
    request = struct.pack("<HH32xH", 36, dialects, 0x210)
    return pair(NEGOTIATE, 0, request, struct.pack("<HHH22xIII25x", 65, 0, 0x210, most, most, most))


def logon(domain, user, offset=72):
    domain, user = wide(domain), wide(user)
    places = [(0, 0), (0, 0), (len(domain), offset), (len(user), offset + len(domain)), (0, 0), (0, 0)]
    fields = b"".join(struct.pack("<HHI", size, size, at or 72) for size, at in places)
    token = b"NTLMSSP\0\x03\0\0\0" + fields + struct.pack("<I8x", 1) + domain + user
    return pair(SESSION_SETUP, 1, struct.pack("<H10xHH8x", 25, 88, len(token)) + token, struct.pack("<H7x", 9))


def connect(share, kind):
    path = wide(f"\\\\server\\{share}")
    return pair(TREE_CONNECT, 2, struct.pack("<HxxHH", 9, 72, len(path)) + path, struct.pack("<HB13x", 16, kind))


def create(name):
    request = struct.pack("<H42xHH8x", 57, 120, 2 * len(name)) + wide(name)
    return pair(CREATE, 3, request, struct.pack("<H62x16s9x", 89, HANDLE))


def write(number, offset, data):
    request = struct.pack("<HHIQ16s16x", 49, 112, len(data), offset, HANDLE) + data
    return pair(WRITE, number, request, struct.pack("<HxxI9x", 17, len(data)))


def read(number, offset, data):
    request = struct.pack("<HxxIQ16s17x", 49, len(data), offset, HANDLE)
    return pair(READ, number, request, struct.pack("<HHI8x", 17, 80, len(data)) + data)


def echo(number):
    return pair(ECHO, number, b"\x04\0\0\0", b"\x04\0\0\0")


def session(*messages, most=1 << 16):
    return stream(445, *negotiation(most), *logon("CORP", "alice"), *connect("C$", 1), *create("a.txt"), *messages)


def scattered(transfer, count, size):
    """The file's second block never comes."""
    return [part for at in range(count + 2) if at != 1 for part in transfer(10 + at, at * size, b"x" * size)]


def raised(names, flow=""):
    return [flow + event for event in events(*(f"smb.{name}" for name in names.split()))]


def by_client(names):
    return raised(names, "flow:to_server; ")


def by_server(names):
    return raised(names, "flow:to_client; ")


BIND, BOUND, CALL, RESULT = dcerpc.CREATE_SERVICE
CALLS = [*write(4, 0, BIND), *read(5, 0, BOUND), *write(6, 0, CALL), *read(7, 0, RESULT)]
PIPE = stream(445, *negotiation(), *connect("IPC$", 2), *create("svcctl"), *CALLS)
V1_NEGOTIATE = netbios(b"\xffSMBr" + bytes(27) + b"\0\x0c\0\x02NT LM 0.12\0")
ENCRYPTED = netbios(b"\xfdSMB" + bytes(32) + struct.pack("<I12x", 6) + b"sealed")
QUEUES = "write_queue_cnt_exceeded write_queue_size_exceeded read_queue_cnt_exceeded read_queue_size_exceeded"
SIZES = "read_request_too_large read_response_too_large write_request_too_large"
FAULTS = "malformed_data malformed_ntlmssp_request negotiate_malformed_dialects request_to_client response_to_server"

PROBES = [
    Probe(
        session(*write(4, 0, b"first"), *write(5, 5, b"second"), *echo(6)),
        "smb",
        hit=[
            *(f'{name}; content:"C$"; endswith;' for name in ("smb.share", "smb_share")),
            'smb.ntlmssp_user; content:"alice";',
            'smb.ntlmssp_domain; content:"CORP";',
            "flow:to_server; smb.version:2;",
            "flow:to_client; smb.version:2;",
            'frame:nbss.pdu; content:"|FE|SMB"; offset:4; depth:4;',
            "frame:nbss.hdr; bsize:4;",
            'frame:nbss.data; content:"|FE|SMB"; startswith;',
            'frame:smb2.pdu; content:"|FE|SMB"; content:"second"; endswith;',
            'frame:smb2.hdr; content:"|FE|SMB"; bsize:64;',
            'frame:smb2.data; content:"first";',
        ],
        miss=[
            *(f'{name}; content:"C$";' for name in ("smb.named_pipe", "smb_named_pipe")),
            'smb.ntlmssp_user; content:"CORP";',
            'smb.ntlmssp_domain; content:"alice";',
            "smb.version:1;",
            'frame:smb2.pdu; content:"first"; content:"second";',
            'frame:smb2.data; content:"|FE|SMB";',
            'frame:smb1.pdu; content:"SMB";',
            *raised(f"{QUEUES} {SIZES} {FAULTS} file_overlap too_many_transactions"),
        ],
    ),
    Probe(
        PIPE,
        "smb",
        hit=[*(f'{name}; content:"IPC$";' for name in ("smb.named_pipe", "smb_named_pipe")), *dcerpc.HIT],
        miss=[*(f'{name}; content:"IPC$";' for name in ("smb.share", "smb_share")), *dcerpc.MISS],
    ),
    Probe(
        stream(445, V1_NEGOTIATE, negotiation()[1], ENCRYPTED),
        "smb",
        hit=[
            "smb.version:1;",
            'frame:smb1.pdu; content:"|FF|SMB"; content:"NT LM";',
            "frame:smb1.hdr; bsize:32;",
            'frame:smb1.data; content:"NT LM";',
            'frame:smb3.pdu; content:"|FD|SMB";',
            "frame:smb3.hdr; bsize:52;",
            'frame:smb3.data; content:"sealed"; startswith;',
        ],
        miss=['frame:smb1.hdr; content:"NT LM";', *raised(FAULTS)],
    ),
    Probe(
        stream(445, *negotiation(32 << 20, dialects=0), *logon("CORP", "alice", offset=9999), *echo(2)),
        "smb",
        hit=[
            *by_client("negotiate_malformed_dialects malformed_ntlmssp_request negotiate_max_write_size_too_large"),
            *by_server("negotiate_max_read_size_too_large"),
        ],
        differs="It checks the dialects of SMB 1 only, and passes over such a token.",
    ),
    Probe(
        session(*reversed(echo(4)), message(WRITE, 5, b"\x31\0"), message(WRITE, 5, b"\x11\0", True), *echo(6)),
        "smb",
        hit=[*by_client("malformed_data response_to_server"), *by_server("malformed_data request_to_client")],
        differs="It raises an event on the latest transaction, which rules have seen by then.",
    ),
    Probe(
        session(*write(4, 0, b"x" * 99), *read(5, 0, b"x" * 99), *echo(6), most=64),
        "smb",
        hit=[*by_client("read_request_too_large write_request_too_large"), *by_server("read_response_too_large")],
        differs="It raises an event on the latest transaction, which rules have seen by then.",
    ),
    Probe(session(*write(4, 0, b"first"), *write(5, 3, b"second"), *echo(6)), "smb", hit=raised("file_overlap")),
    Probe(
        session(*scattered(write, 70, 8), *scattered(read, 70, 8)),
        "smb",
        hit=[*by_client("write_queue_cnt_exceeded"), *by_server("read_queue_cnt_exceeded")],
        miss=raised("write_queue_size_exceeded read_queue_size_exceeded"),
    ),
    Probe(
        session(*scattered(write, 3, 1000), *scattered(read, 3, 1000)),
        "smb",
        hit=[*by_client("write_queue_size_exceeded"), *by_server("read_queue_size_exceeded")],
        flags=["--set", "app.whole_files.max_reorder=2KiB"],
        differs="Its setting has another name.",
    ),
    Probe(session(b"".join(echo(number)[0] for number in range(4, 1100))), "smb", hit=raised("too_many_transactions")),
]
