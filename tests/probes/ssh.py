import hashlib

from tls_messages import vector

from probes import Probe, buffers, events, stream

CLIENT, SERVER = b"SSH-2.0-OpenSSH_9.2\r\n", b"SSH-1.99-dropbear\r\n"
LISTS = b"kex key up down macup macdown zup zdown".split() + [b"", b""]
OFFER = vector(4, b"\4\x14" + bytes(16) + b"".join(vector(4, names) for names in LISTS) + bytes(9))
NEW_KEYS = vector(4, b"\x0a\x15" + bytes(10))
SESSION = stream(22, CLIENT, SERVER, OFFER, OFFER, vector(4, b"\4\x1epublic.."), NEW_KEYS, NEW_KEYS)
HASSH, SERVER_HASSH = "kex;up;macup;zup", "kex;down;macdown;zdown"

PROBES = [
    buffers(
        SESSION,
        "ssh",
        {
            "ssh.proto ssh_proto": "1.99",
            "ssh.software ssh_software": "OpenSSH_9.2",
            "ssh.hassh": hashlib.md5(HASSH.encode()).hexdigest(),
            "ssh.hassh.server": hashlib.md5(SERVER_HASSH.encode()).hexdigest(),
            "ssh.hassh.string": HASSH.replace(";", "|3b|"),
            "ssh.hassh.server.string": SERVER_HASSH.replace(";", "|3b|"),
            "frame:ssh.record.hdr": "|00 00 00 0c 0a 15|",
            "frame:ssh.record.data": "public..",
            "frame:ssh.record.pdu": "|00 00 00 0a 04 1e|public..",
        },
    ),
    Probe(
        SESSION,
        "ssh",
        hit=["ssh.protoversion:1.99;", "ssh.softwareversion:dropbear;"],
        miss=["ssh.protoversion:1.9;", "ssh.softwareversion:drop;"],
        differs="Suricata 8 lists these, but no longer takes them",
    ),
    Probe(
        SESSION,
        "ssh",
        miss=[
            'flow:to_server; ssh.proto; content:"1.99";',
            *events("ssh.invalid_banner", "ssh.long_banner", "ssh.invalid_record"),
        ],
    ),
    Probe(stream(22, b"", SERVER, b"this is not any banner\r\n"), "ssh", hit=events("ssh.invalid_banner")),
    Probe(stream(22, b"SSH-2.0-" + b"x" * 300 + b"\r\n", SERVER), "ssh", hit=events("ssh.long_banner")),
    Probe(stream(22, CLIENT, SERVER, bytes(16)), "ssh", hit=events("ssh.invalid_record")),
]
