from probes import Probe, buffers, datagrams, events, stream

SDP = (
    "v=0\r\no=anna 1 2 IN IP4 10.0.0.1\r\ns=Call\r\ni=Weekly\r\nu=http://example\r\ne=a@example\r\n"
    "c=IN IP4 10.0.0.1\r\nb=AS:64\r\nt=0 0\r\nr=604800 3600 0 90000\r\n"
    "z=2882844526 -1h 2898848070 0\r\nk=prompt\r\na=sendrecv\r\n"
    "m=audio 4000 RTP/AVP 0\r\ni=Voice\r\nc=IN IP4 10.0.0.2\r\nb=AS:32\r\nk=clear:key\r\na=ptime:20\r\n"
)
FIELDS = (
    "Via: SIP/2.0/UDP a\r\nFrom: <sip:a@example>\r\nt: <sip:b@example>\r\nUser-Agent: Phone\r\n"
    f"Content-Type: application/sdp\r\nContent-Length: {len(SDP)}\r\n"
)
LINE = "INVITE sip:b@example SIP/2.0\r\n"
INVITE = f"{LINE}{FIELDS}\r\n{SDP}".encode()
BUSY = b"SIP/2.0 486 Busy Here\r\nContent-Length: 4\r\n\r\nsoon"


def exact(text):
    return f"|{text.encode().hex(' ')}|"


BUFFERS = {
    "sip.method": "INVITE",
    "sip.uri": "sip:b@example",
    "sip.protocol": "SIP/2.0",
    "sip.request_line": LINE.strip(),
    "sip.response_line": "SIP/2.0 486 Busy Here",
    "sip.stat_code": "486",
    "sip.stat_msg": "Busy Here",
    "sip.from": "<sip:a@example>",
    "sip.to": "<sip:b@example>",
    "sip.via": "SIP/2.0/UDP a",
    "sip.user_agent": "Phone",
    "sip.content_type": "application/sdp",
    "sip.content_length": str(len(SDP)),
    "sdp.origin": "anna 1 2 IN IP4 10.0.0.1",
    "sdp.session_name": "Call",
    "sdp.session_info": "Weekly",
    "sdp.uri": "http://example",
    "sdp.email": "a@example",
    "sdp.connection_data": "IN IP4 10.0.0.1",
    "sdp.bandwidth": "AS:64",
    "sdp.time": "0 0",
    "sdp.repeat_time": "604800 3600 0 90000",
    "sdp.timezone": "2882844526 -1h 2898848070 0",
    "sdp.encryption_key": "prompt",
    "sdp.attribute": "sendrecv",
    "sdp.media.media": "audio 4000 RTP/AVP 0",
    "sdp.media.media_info": "Voice",
    "sdp.media.connection_data": "IN IP4 10.0.0.2",
    "sdp.media.encryption_key": "clear:key",
    "frame:sip.pdu": exact(INVITE.decode()),
    "frame:sip.request.line": exact(LINE),
    "frame:sip.request.headers": exact(FIELDS),
    "frame:sip.request.body": exact(SDP),
    "frame:sip.response.line": "SIP/2.0 486 Busy Here|0d 0a|",
    "frame:sip.response.headers": "Content-Length: 4|0d 0a|",
    "frame:sip.response.body": "soon",
}


def fault(event, message, carry=stream, **more):
    return Probe(carry(5060, INVITE, BUSY, message.encode()), "sip", hit=events(f"sip.{event}"), **more)


FAULTS = [
    fault("invalid_data", "what is this?\r\n\r\n"),
    fault("invalid_header_value", f"{LINE}To: a\1b\r\n\r\n", datagrams),
    fault("headers_too_long", LINE + "Via: a\r\n" * 9000 + "\r\n", differs="its limit is higher"),
]

PROBES = [
    *FAULTS,
    # Suricata gives at most 15 alerts for a packet.
    *(
        buffers(datagrams(5060, INVITE, BUSY), "sip", dict(list(BUFFERS.items())[start : start + 14]))
        for start in range(0, len(BUFFERS), 14)
    ),
    buffers(datagrams(5060, INVITE.replace(b"e=a@example", b"p=555123456")), "sip", {"sdp.phone_number": "555123456"}),
    buffers(stream(5060, INVITE, BUSY), "sip", {"sdp.session_name": "Call", "frame:sip.request.line": exact(LINE)}),
    Probe(datagrams(5060, INVITE), "sip", miss=['sdp.bandwidth; content:"AS:32";', 'sdp.attribute; content:"ptime";']),
    Probe(stream(5060, INVITE, BUSY), "sip", miss=sorted({options for probe in FAULTS for options in probe.hit})),
]
