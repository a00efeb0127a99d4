from tls_messages import server_hello

from probes import Probe, events, stream

GET, OK = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
NOISE, BANNER = b"?" * 100, b"SSH-2.0-OpenSSH_9.2\r\n"
STARTTLS = [b"", b"220 mx\r\n", b"EHLO client\r\n", b"250 OK\r\n", b"STARTTLS\r\n", b"220 Go on\r\n"]
H2C = [b"GET / HTTP/1.1\r\nHost: a\r\nUpgrade: h2c\r\n\r\n", b"HTTP/1.1 101 OK\r\nUpgrade: h2c\r\n\r\n"]


def fault(event, *messages):
    return Probe(stream(8000, *messages), "ip", hit=events(f"applayer_{event}"))


FAULTS = [
    fault("mismatch_protocol_both_directions", GET, BANNER, GET),
    fault("detect_protocol_only_one_direction", GET, NOISE, GET),
    fault("wrong_direction_first_data", b"", server_hello(), NOISE),
    fault("proto_detection_skipped", b"", NOISE * 1100),
    fault("no_tls_after_starttls", *STARTTLS, GET, OK),
    fault("no_tls_after_starttls", *STARTTLS, NOISE, NOISE),
    fault("unexpected_protocol", *STARTTLS, GET, OK),
    fault("unexpected_protocol", *H2C, BANNER + NOISE * 9, BANNER),
]

PROBES = [*FAULTS, Probe(stream(8000, GET, OK), "ip", miss=sorted({o for probe in FAULTS for o in probe.hit}))]
