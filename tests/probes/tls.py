import hashlib

from tls_messages import (
    SEQUENCE,
    alpn,
    alternative_names,
    certificate,
    chain,
    client_hello,
    der,
    handshake,
    name,
    record,
    server_hello,
    server_name,
    validity,
    vector,
)

from probes import Probe, buffers, events, stream

HELLO, ANSWER = client_hello(server_name(b"a.example") + alpn(b"h2")), server_hello(alpn(b"h3"))
HEARTBEAT = record(24, b"\1\0\4ping" + bytes(16))
CIPHER = record(20, b"\1") + record(22, bytes(40))
SESSION = stream(
    443,
    HELLO,
    ANSWER + chain(certificate(), certificate(subject=name(b"Root"))) + handshake(14, b""),
    handshake(16, b"key") + record(21, b"\1\x5a") + CIPHER,
    CIPHER,
    record(23, b"first") + record(23, b"second"),
    record(23, b"third"),
)
FINGERPRINT = hashlib.sha1(certificate()).digest().hex(":")
JA3, JA3S = "771,47,0-16,,", "771,47,16"
JA3_HASH, JA3S_HASH = (hashlib.md5(text.encode()).hexdigest() for text in (JA3, JA3S))
EXPIRED = stream(443, HELLO, ANSWER + chain(certificate(validity=validity(b"100101000000Z", b"110101000000Z"))))
SSL_2_HELLO = b"\x80\x1c\1\0\2\0\3\0\0\0\x10\1\0\x80" + b"c" * 16


def fault(messages, *names, **more):
    return Probe(stream(443, *messages), "tls", hit=events(*(f"tls.{name}" for name in names)), **more)


def bad_certificate(*names, differs="", **changed):
    return fault([HELLO, ANSWER + chain(certificate(**changed))], *names, differs=differs)


NEVER = "Suricata never raises it"
ONLY_DER = "Suricata raises only certificate_invalid_der"
NO_SEQUENCE = der(4, b"x")
FAULTS = [
    fault([HELLO, b"\x16\x09\x09\0\1 is no version"], "invalid_record_version"),
    fault([HELLO, ANSWER, b"\x14\x09\x09\0\1x"], "invalid_tls_header", differs=NEVER),
    fault([HELLO, ANSWER, record(30, b"x")], "invalid_record_type"),
    fault([HELLO, ANSWER, record(22, b"x" * 17500)], "invalid_record_length"),
    fault([HELLO, ANSWER, record(21, b"\2")], "invalid_alert_message"),
    fault([handshake(1, b"\3\3short")], "handshake_invalid_length"),
    fault([HELLO, ANSWER, handshake(99, b"what")], "invalid_handshake_message"),
    fault([HELLO, ANSWER, record(22, b"") * 280], "too_many_records_in_packet", differs="it stops at the first"),
    fault([SSL_2_HELLO, b"\x80\0\0\0\0"], "invalid_sslv2_header", "invalid_ssl_record"),
    fault([SSL_2_HELLO, b"\x80\3\0\0\1"], "error_message_encountered"),
    fault([HELLO, ANSWER, HEARTBEAT], "heartbeat_message", differs=NEVER),
    fault([HELLO, ANSWER, record(24, b"\1\x40\0")], "overflow_heartbeat_message"),
    fault([HELLO, ANSWER, record(24, b"\1\0\4ping")], "invalid_heartbeat_message"),
    fault(
        [HELLO, ANSWER, CIPHER, CIPHER, record(24, bytes(32)), record(24, bytes(900))], "dataleak_heartbeat_mismatch"
    ),
    fault([client_hello(server_name(b"a") + server_name(b"b"))], "multiple_sni_extensions"),
    fault([client_hello(server_name(b"a", kind=1))], "invalid_sni_type"),
    fault([client_hello(server_name(b"a" * 300))], "invalid_sni_length"),
    fault([HELLO, ANSWER + chain(certificate()[:-5])], "invalid_certificate"),
    fault([HELLO, ANSWER + handshake(11, vector(3, b"\0\x10\0cut"))], "certificate_invalid_length", differs=NEVER),
    bad_certificate("certificate_invalid_version", version=der(0xA0, der(4, b"\2"))),
    bad_certificate("certificate_invalid_serial", serial=der(4, b"\1")),
    bad_certificate("certificate_invalid_der", subject=NO_SEQUENCE),
    bad_certificate("certificate_invalid_date", validity=validity(b"yesterday", b"tomorrow")),
    bad_certificate("certificate_invalid_x509name", issuer=der(SEQUENCE, NO_SEQUENCE), differs=NEVER),
    bad_certificate("certificate_invalid_algorithmidentifier", algorithm=NO_SEQUENCE, differs=ONLY_DER),
    bad_certificate("certificate_invalid_issuer", issuer=NO_SEQUENCE, differs=ONLY_DER),
    bad_certificate("certificate_invalid_subject", subject=NO_SEQUENCE, differs=ONLY_DER),
    bad_certificate("certificate_invalid_validity", validity=NO_SEQUENCE, differs=ONLY_DER),
    bad_certificate("certificate_invalid_extensions", extensions=der(0xA3, NO_SEQUENCE), differs=ONLY_DER),
    bad_certificate("too_many_subject_alternative_names", extensions=alternative_names(*[b"a"] * 4096)),
]

PROBES = [
    *FAULTS,
    Probe(SESSION, "tls", miss=sorted({options for probe in FAULTS for options in probe.hit})),
    buffers(
        SESSION,
        "tls",
        {
            "tls.sni tls_sni": "a.example",
            "tls.alpn": "h2",
            "tls.random": "TIME" + "c" * 28,
            "tls.random_time": "time",
            "tls.random_bytes": "s" * 28,
            "ja3.string ja3_string": JA3,
            "ja3.hash ja3_hash": JA3_HASH,
            "ja3s.string": JA3S,
            "ja3s.hash": JA3S_HASH,
            "ja4.hash": "t12d0102h2_ba72b8082249_" + hashlib.sha256(b"_").hexdigest()[:12],
            "tls.certs": f"|{certificate().hex(' ')}|",
            "tls.cert_subject tls_cert_subject": "CN=host",
            "tls.cert_issuer tls_cert_issuer": "CN=Root",
            "tls.cert_serial tls_cert_serial": "12:34",
            "tls.cert_fingerprint tls_cert_fingerprint": FINGERPRINT,
            "tls.subjectaltname": "b.example",
            "frame:tls.pdu": "|17 03 03 00 06|second",
            "frame:tls.hdr": "|14 03 03 00 01|",
            "frame:tls.data": "third",
            "frame:tls.alert": "|01 5a|",
        },
    ),
    buffers(stream(443, HELLO, ANSWER, HEARTBEAT), "tls", {"frame:tls.heartbeat": f"|{HEARTBEAT[5:].hex(' ')}|"}),
    buffers(
        stream(443, SSL_2_HELLO),
        "tls",
        {"frame:tls.ssl2.hdr": "|80 1c 01|", "frame:tls.ssl2.pdu": f"|{SSL_2_HELLO.hex(' ')}|"},
    ),
    Probe(
        SESSION,
        "tls",
        hit=[
            "tls.version:1.2;",
            "ssl_version:tls1.1,tls1.2;",
            "ssl_version:!tls1.3,tls1.0;",
            "ssl_state:client_keyx;",
            'tls.subject:"CN=host";',
            'tls.issuerdn:"CN=Root";',
            f'tls.fingerprint:"{FINGERPRINT}";',
            "tls.cert_chain_len:2;",
            "tls_cert_notbefore:2020-01-01;",
            "tls_cert_notafter:>2029-12-31;",
            "tls_cert_valid;",
            'tls.sni; content:"a.example"; tls_store;',
        ],
        miss=[
            "tls.version:1.1;",
            "ssl_version:tls1.1,tls1.3;",
            "ssl_version:!tls1.3,tls1.2;",
            "ssl_state:server_keyx;",
            'tls.subject:"CN=Root";',
            'tls.issuerdn:"CN=host";',
            f'tls.fingerprint:"{FINGERPRINT[::-1]}";',
            "tls.cert_chain_len:3;",
            "tls_cert_notbefore:<2019-12-31;",
            "tls_cert_notafter:>2030-01-02;",
            "tls_cert_expired;",
            'tls.sni; content:"b.example"; tls_store;',
        ],
    ),
    Probe(EXPIRED, "tls", hit=["tls_cert_expired;"], miss=["tls_cert_valid;"]),
]
