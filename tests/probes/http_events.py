"""Each event of HTTP/1, on a connection that has the fault."""

import gzip
import lzma

from probes import Probe, events, faults, stream

HOST = b"Host: a.example\r\n"
GET = b"GET / HTTP/1.1\r\n" + HOST + b"\r\n"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n"
MANY = b"".join(b"F%d: x\r\n" % number for number in range(1100))
LONG = b"Long: " + b"x" * 20_000 + b"\r\n"
BOMB = gzip.compress(gzip.compress(bytes(2 << 20)))


def asks(fields=b"", body=b"", line=b"POST / HTTP/1.1", host=HOST):
    return [line + b"\r\n" + host + fields + b"\r\n" + body, OK]


def answers(fields=b"", body=b"", line=b"HTTP/1.1 200 OK"):
    return [GET, line + b"\r\n" + fields + b"\r\n" + body]


def sized(body, fields=b""):
    return fields + b"Content-Length: %d\r\n" % len(body), body


def coded(coding, body):
    return answers(*sized(body, b"Content-Encoding: " + coding + b"\r\n"))


def form(part):
    return asks(*sized(b"--b\r\n" + part + b"--b--\r\n", b"Content-Type: multipart/form-data; boundary=b\r\n"))


def upload(name):
    return b'Content-Disposition: form-data; name="f"; filename="' + name + b'"\r\n'


def greedy_lzma():
    """Its header asks for a dictionary of 1 GiB."""
    packed = lzma.compress(bytes(100), lzma.FORMAT_ALONE, preset=0)
    return packed[:1] + (1 << 30).to_bytes(4, "little") + packed[5:]


FAULTS = {
    "gzip_decompression_failed": coded(b"gzip", b"\x1f\x8b\x08" + bytes(7) + b"\xff" * 40),
    "request_field_missing_colon": asks(b"no colon\r\n"),
    "response_field_missing_colon": answers(b"no colon\r\n"),
    "invalid_request_chunk_len": asks(CHUNKED, b"zz\r\n"),
    "invalid_response_chunk_len": answers(CHUNKED, b"zz\r\n"),
    "invalid_transfer_encoding_value_in_request": asks(b"Transfer-Encoding: odd\r\n"),
    "invalid_transfer_encoding_value_in_response": answers(b"Transfer-Encoding: odd\r\n"),
    "invalid_content_length_field_in_request": asks(b"Content-Length: x\r\n"),
    "invalid_content_length_field_in_response": answers(b"Content-Length: x\r\n"),
    "duplicate_content_length_field_in_request": asks(b"Content-Length: 0\r\nContent-Length: 1\r\n"),
    "duplicate_content_length_field_in_response": answers(b"Content-Length: 0\r\nContent-Length: 1\r\n"),
    "100_continue_already_seen": [GET, b"HTTP/1.1 100 Continue\r\n\r\n" * 2 + OK],
    "unable_to_match_response_to_request": [GET, OK + OK],
    "invalid_server_port_in_request": asks(host=b"Host: a.example:99999\r\n"),
    "invalid_authority_port": asks(line=b"GET http://a.example:x/ HTTP/1.1"),
    "request_header_invalid": asks(b"A(b): c\r\n"),
    "request_invalid_lws_after_name": asks(b"A : b\r\n"),
    "response_header_invalid": answers(b"A: b\0c\r\n"),
    "response_header_name_not_token": answers(b"A(b): c\r\n"),
    "response_invalid_lws_after_name": answers(b"A : b\r\n"),
    "content_length_extra_data_start": asks(b"Content-Length: x0\r\n"),
    "content_length_extra_data_end": asks(b"Content-Length: 0x\r\n"),
    "missing_host_header": asks(host=b""),
    "host_header_ambiguous": asks(line=b"GET http://b.example/ HTTP/1.1"),
    "invalid_request_field_folding": asks(host=b" " + HOST),
    "invalid_response_field_folding": answers(b" Server: x\r\n"),
    "request_field_too_long": asks(LONG),
    "response_field_too_long": answers(LONG),
    "multipart_generic_error": asks(*sized(b"x", b"Content-Type: multipart/form-data\r\n")),
    "multipart_no_filedata": form(upload(b"a")),
    "multipart_invalid_header": form(b"no colon\r\n" + upload(b"a") + b"\r\nx\r\n"),
    "request_uri_host_invalid": asks(line=b"GET http://a..example/ HTTP/1.1"),
    "request_header_host_invalid": asks(host=b"Host: a..example\r\n"),
    "uri_delim_non_compliant": asks(line=b"GET /\tHTTP/1.1"),
    "method_delim_non_compliant": asks(line=b"GET\t/ HTTP/1.1"),
    "request_line_leading_whitespace": [GET, OK, *asks(line=b" GET / HTTP/1.1")],
    "too_many_encoding_layers": coded(b"gzip, gzip, gzip", gzip.compress(gzip.compress(gzip.compress(b"x")))),
    "abnormal_ce_header": coded(b"gzipped", gzip.compress(b"x")),
    "request_auth_unrecognized": asks(b"Authorization: Novel x\r\n"),
    "request_header_repetition": asks(b"A: 1\r\nA: 2\r\nA: 3\r\n"),
    "response_header_repetition": answers(b"A: 1\r\nA: 2\r\nA: 3\r\n"),
    "response_multipart_byteranges": answers(b"Content-Type: multipart/byteranges; boundary=b\r\n", b"--b--\r\n"),
    "response_abnormal_transfer_encoding": answers(b"Transfer-Encoding: x-chunked\r\n", b"0\r\n\r\n"),
    "response_chunked_old_proto": answers(CHUNKED, b"0\r\n\r\n", b"HTTP/1.0 200 OK"),
    "response_invalid_protocol": [GET, OK, *answers(line=b"HTTP/7.1 200 OK")],
    "response_line_invalid_protocol": [GET, OK, *answers(line=b"HTTP/7.1 200 OK")],
    "response_line_invalid_response_status": answers(line=b"HTTP/1.1 20 OK"),
    "response_invalid_status": answers(line=b"HTTP/1.1 20 OK"),
    "request_line_incomplete": [GET, OK, b"GET /cut"],
    "double_encoded_uri": asks(line=b"GET /%252e%252e/x HTTP/1.1"),
    "request_line_invalid": asks(line=b"GET /a\0b HTTP/1.1"),
    "request_body_unexpected": asks(body=b"stray=bytes\r\n"),
    "response_body_unexpected": [GET, OK + b"stray bytes\r\n"],
    "lzma_memlimit_reached": coded(b"lzma", greedy_lzma()),
    "compression_bomb": coded(b"gzip, gzip", BOMB),
    "compression_bomb_limit_reached": coded(b"gzip, gzip", BOMB) * 5,
    "too_many_warnings": asks(
        b"".join(b"F%d: x\r\n" % (number // 3) for number in range(2400)) + b"no colon\r\n" * 200
    ),
    "range_invalid": answers(*sized(b"abc", b"Content-Range: bytes 9-7/20\r\n"), b"HTTP/1.1 206 Partial"),
    "file_name_too_long": [asks(line=b"GET /" + b"n" * 5000 + b" HTTP/1.1")[0], answers(*sized(b"x"))[1]],
    "failed_protocol_change": [GET, b"HTTP/1.1 101 Switching\r\n\r\n"],
    "request_chunk_extension": asks(CHUNKED, b"1;x\r\na\r\n0\r\n\r\n"),
    "response_chunk_extension": answers(CHUNKED, b"1;x\r\na\r\n0\r\n\r\n"),
    "request_line_missing_protocol": asks(line=b"GET /"),
    "request_line_unknown_method": asks(line=b"FETCH"),
    "request_line_unknown_method_no_protocol": asks(line=b"FETCH /"),
    "request_line_unknown_method_invalid_protocol": asks(line=b"FETCH / HTTP/1."),
    "request_server_port_tcp_port_mismatch": asks(host=b"Host: a.example:81\r\n"),
    "unknown_error": answers(CHUNKED, b"1\r\nab\r\n0\r\n\r\n"),
    "request_too_many_headers": asks(MANY),
    "response_too_many_headers": answers(MANY),
}

# These rules ship, but Suricata 8 raises nothing on this traffic.
WEIR_ONLY = [
    "gzip_decompression_failed",
    "invalid_request_chunk_len",
    "invalid_transfer_encoding_value_in_request",
    "invalid_transfer_encoding_value_in_response",
    "invalid_content_length_field_in_request",
    "invalid_server_port_in_request",
    "invalid_authority_port",
    "response_header_invalid",
    "multipart_generic_error",
    "multipart_no_filedata",
    "request_line_incomplete",
    "request_line_invalid",
    "double_encoded_uri",
    "lzma_memlimit_reached",
    "too_many_warnings",
    "failed_protocol_change",
    "request_server_port_tcp_port_mismatch",
    "unknown_error",
    "response_invalid_protocol",
    "response_invalid_status",
]
CLEAN = [
    *asks(line=b"GET http://a.example:81/ HTTP/1.1", host=b"Host: a.example:81\r\n"),
    *form(upload(b"a") + b"\r\nx\r\n"),
    *coded(b"gzip", gzip.compress(bytes(2 << 20))),
    *coded(b"identity", b"x"),
    *answers(CHUNKED, b"1\r\na\r\n0\r\n\r\n"),
    *answers(*sized(b"abc", b"Content-Range: bytes 0-2/20\r\n"), b"HTTP/1.1 206 Partial"),
    *answers(line=b"HTTP/1.1 304 Not Modified"),
    *asks(line=b"FETCH http://a.example:80/a%20b?c=%252e HTTP/1.1"),
]
GAPPED = stream(80, GET, OK[:20], b"", OK[20:], GET, OK)

PROBES = [
    *faults("http", 80, {name: talk for name, talk in FAULTS.items() if name not in WEIR_ONLY}),
    *faults("http", 80, {name: FAULTS[name] for name in WEIR_ONLY}, differs="Suricata 8 does not raise them"),
    # The segment with the end of the response's header is lost.
    Probe(GAPPED[:7] + GAPPED[8:], "http", events("http.invalid_gap")),
    Probe(stream(80, *CLEAN), "http", miss=events(*(f"http.{name}" for name in [*FAULTS, "invalid_gap"]))),
]
