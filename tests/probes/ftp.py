from probes import Probe, buffers, events, stream

LOGIN = [b"", b"220 (ready)\r\n", b"USER anna\r\n", b"230 Welcome\r\n"]
PASSIVE = [*LOGIN, b"PASV\r\n", b"227 Entering Passive Mode (192,0,2,1,4,1)\r\n"]
SESSION = stream(21, *PASSIVE, b"RETR a.txt\r\n", b"150 Here\r\n226 Done\r\n")
# The control channel stays open while the file is sent.
DOWNLOAD = [*stream(21, *PASSIVE, b"RETR a.txt\r\n", b"150 Here\r\n")[:-3], *stream(1025, b"", b"contents")]


def fault(event, *messages):
    return Probe(stream(21, *messages), "ftp", hit=events(f"ftp.{event}"))


FAULTS = [
    fault("request_command_too_long", *LOGIN, b"CWD " + b"x" * 5000 + b"\r\n"),
    fault("response_command_too_long", *LOGIN, b"PWD\r\n", b"257 " + b"x" * 5000 + b"\r\n"),
    fault("too_many_transactions", *LOGIN, b"NOOP\r\n" * 1100),
    fault("file_before_port", *LOGIN, b"RETR a.txt\r\n", b"425 No\r\n"),
    fault("file_before_port", *LOGIN, b"LIST\r\n", b"425 No\r\n"),
    fault("file_before_port", *PASSIVE, b"RETR a\r\n", b"550 No\r\n", b"RETR b\r\n", b"550 No\r\n"),
    fault("file_without_name", *PASSIVE, b"RETR\r\n", b"501 No\r\n"),
    fault("file_without_name", *LOGIN, b"STOR\r\n", b"501 No\r\n"),
    fault("too_many_preliminary_responses", *PASSIVE, b"RETR a\r\n", *[b"150 Wait\r\n", b""] * 17),
]

PROBES = [
    *FAULTS,
    buffers(
        SESSION,
        "ftp",
        {"ftp.command": "RETR", "ftp.reply": "Welcome", "ftp.completion_code": "227"},
    ),
    Probe(
        SESSION,
        "ftp",
        hit=[
            'ftp.command_data; content:"a.txt"; startswith;',
            "ftp.mode:passive;",
            "ftp.dynamic_port:1025;",
            "ftp.reply_received:yes;",
        ],
        miss=[
            'ftp.command_data; content:"RETR";',
            "ftp.mode:active;",
            "ftp.dynamic_port:1024;",
            *sorted({o for probe in FAULTS for o in probe.hit}),
        ],
    ),
    Probe(stream(21, *LOGIN), "ftp", miss=["ftp.reply_received:no;"]),
    Probe(stream(21, *LOGIN, b"PORT 10,9,9,9,4,1\r\n", b"200 Yes\r\n"), "ftp", hit=["ftpbounce;"]),
    Probe(stream(21, *LOGIN, b"PORT 10,0,0,1,4,1\r\n", b"200 Yes\r\n"), "ftp", miss=["ftpbounce;"]),
    Probe(DOWNLOAD, "ftp-data", hit=["ftpdata_command:retr;"], miss=["ftpdata_command:stor;"]),
]
