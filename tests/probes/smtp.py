from probes import Probe, buffers, events, stream

OK = b"250 OK\r\n"
HELLO = [b"", b"220 mx ESMTP\r\n", b"EHLO client\r\n", OK]
SENDER = [*HELLO, b"MAIL FROM:<a@example>\r\n", OK]
ENVELOPE = [*SENDER, b"RCPT TO:<b@example>\r\n", OK]
HEADER = (
    b"Received: from relay\r\nFrom: Anna <a@example>\r\nTo: b@example\r\nCc: c@example\r\nSubject: Lunch\r\n"
    b"Date: 1 Jan 2024\r\nMessage-ID: <1@example>\r\nX-Mailer: Pigeon\r\n"
)
TEXT = HEADER + b"\r\nSee http://example/menu today\r\n"
MULTIPART = b"Content-Type: multipart/mixed; boundary=B\r\n\r\n"


def mail(text):
    return [*ENVELOPE, b"DATA\r\n", b"354 Go on\r\n", text + b".\r\n", OK, b"QUIT\r\n", b"221 Bye\r\n"]


def attachment(name=b"a", encoding=b"7bit", body=b"text"):
    head = b'Content-Disposition: attachment; filename="%s"\r\nContent-Transfer-Encoding: %s' % (name, encoding)
    return b"--B\r\n%s\r\n\r\n%s\r\n" % (head, body)


def numbered(line, count):
    return b"".join(line.replace(b"#", b"%d" % number) for number in range(count))


def fault(event, messages, **more):
    return Probe(stream(25, *messages), "smtp", hit=events(f"smtp.{event}"), **more)


def nested(count):
    return numbered(b"Content-Type: multipart/mixed; boundary=B#x\r\n\r\n--B#x\r\n", count) + b"\r\n"


NEVER = "Suricata never raises it"
LONG = b"x" * 5000 + b"\r\n"
FAULTS = [
    fault("invalid_reply", [*HELLO, b"NOOP\r\n", b"what?\r\n"]),
    fault("invalid_reply", [*HELLO, b"NOOP\r\n", b"999 what?\r\n"]),
    fault("invalid_reply", [b"", b"554 No\r\n", b"EHLO client\r\n", OK]),
    fault("unable_to_match_reply_with_request", [*HELLO, b"NOOP\r\n", OK + OK], differs=NEVER),
    fault("no_server_welcome_message", [b"EHLO client\r\n", OK, b"NOOP\r\n", OK]),
    fault("truncated_line", [*HELLO, b"NOOP " + LONG, OK]),
    fault("max_command_line_len_exceeded", [*HELLO, b"NOOP " + LONG, OK], differs=NEVER),
    fault("max_reply_line_len_exceeded", [*HELLO, b"NOOP\r\n", b"250 " + LONG], differs=NEVER),
    fault("invalid_pipelined_sequence", [*HELLO, b"STARTTLS\r\nNOOP\r\n", b"454 No\r\n" + OK]),
    fault("invalid_pipelined_sequence", [*ENVELOPE, b"DATA\r\nNOOP\r\n", b"354 No\r\n"]),
    fault("bdat_chunk_len_exceeded", [*ENVELOPE, b"BDAT 4 LAST\r\nlonger than that\r\n", OK], differs=NEVER),
    fault("invalid_bdat", [*ENVELOPE, b"BDAT much\r\n", b"501 No\r\n"]),
    fault("tls_rejected", [*HELLO, b"STARTTLS\r\n", b"454 No\r\n"]),
    fault("failed_protocol_change", [*HELLO, b"STARTTLS\r\nNOOP\r\n", b"220 Go on\r\n"], differs="it is silent"),
    fault("data_command_rejected", [*ENVELOPE, b"DATA\r\n", b"554 No\r\n"]),
    fault("duplicate_fields", [*SENDER, b"MAIL FROM:<z@example>\r\n", OK]),
    fault("duplicate_fields", [*HELLO, b"HELO again\r\n", OK]),
    fault(
        "unparsable_content", [*ENVELOPE, b"DATA\r\n", b"554 No\r\n", b"DATA\r\n", b"354 Go\r\n", TEXT + b".\r\n", OK]
    ),
    fault("too_many_recipients", [*SENDER, numbered(b"RCPT TO:<#@e>\r\n", 1001), OK * 1001]),
    fault("max_rcpt_size_exceeded", [*SENDER, numbered(b"RCPT TO:<#" + b"x" * 200 + b">\r\n", 400), OK * 400]),
    fault("mime_long_boundary", mail(b"Content-Type: multipart/mixed; boundary=" + b"B" * 300 + b"\r\n\r\n")),
    fault("mime_long_filename", mail(MULTIPART + attachment(b"x" * 300) + b"--B--\r\n")),
    fault("mime_long_header_name", mail(b"X" * 100 + b": a\r\n\r\n")),
    fault("mime_long_header_value", mail(b"To: a\r\n" + b" bcdefghij\r\n" * 250 + b"\r\n")),
    fault(
        "mime_truncated_header_value",
        mail(b"Content-Type: text/plain;\r\n" + (b" x=" + b"y" * 900 + b";\r\n") * 80 + b"\r\n"),
    ),
    fault("mime_long_line", mail(HEADER + b"\r\n" + b"x" * 1200 + b"\r\n")),
    fault("mime_long_enc_line", mail(MULTIPART + attachment(encoding=b"base64", body=b"AAAA" * 30) + b"--B--\r\n")),
    fault("mime_invalid_base64", mail(MULTIPART + attachment(encoding=b"base64", body=b"AAAA=AAA") + b"--B--\r\n")),
    fault("mime_invalid_qp", mail(MULTIPART + attachment(encoding=b"quoted-printable", body=b"a=ZZb") + b"--B--\r\n")),
    fault("mime_max_headers", mail(numbered(b"X-#: a\r\n", 101) + b"\r\n")),
    fault("mime_max_urls", mail(HEADER + b"\r\n" + numbered(b"http://e/# \r\n", 1001))),
    fault("mime_max_boundaries", mail(nested(101))),
    fault("mime_max_attachments", mail(MULTIPART + numbered(attachment(b"#"), 101) + b"--B--\r\n")),
]

PROBES = [
    *FAULTS,
    Probe(stream(25, *mail(TEXT)), "smtp", miss=sorted({options for probe in FAULTS for options in probe.hit})),
    buffers(
        stream(25, *mail(TEXT)),
        "smtp",
        {
            "smtp.helo": "client",
            "smtp.mail_from": "<a@example>",
            "smtp.rcpt_to": "<b@example>",
            "email.from": "Anna <a@example>",
            "email.to": "b@example",
            "email.cc": "c@example",
            "email.subject": "Lunch",
            "email.date": "1 Jan 2024",
            "email.message_id": "<1@example>",
            "email.x_mailer": "Pigeon",
            "email.received": "from relay",
            "email.url": "example/menu",
            "frame:smtp.command_line": "QUIT",
            "frame:smtp.response_line": "354 Go on|0d 0a|",
            "frame:smtp.data": f"|{TEXT.hex(' ')}|.|0d 0a|",
        },
    ),
]
