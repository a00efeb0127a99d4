import struct

from tls_messages import vector

from probes import Probe, buffers, datagrams, events, stream


def name(text):
    return b"".join(vector(1, label.encode()) for label in text.split(".")) + b"\0"


def record(owner, kind=1, data=b"\1\2\3\4"):
    return owner + struct.pack(">HHI", kind, 1, 60) + vector(2, data)


def message(flags, question, answers=(), authorities=(), additionals=()):
    counts = [len(section) for section in (answers, authorities, additionals)]
    return b"".join(
        [struct.pack(">6H", 7, flags, 1, *counts), question, b"\0\1\0\1", *answers, *authorities, *additionals]
    )


ASKED, RESPONSE = name("www.example"), 0x8180
QUERY = message(0x100, ASKED)
ANSWER = message(
    RESPONSE,
    ASKED,
    [record(name("alias.example"), 5, name("target.example"))],
    [record(name("zone.example"), 2, name("ns.example"))],
    [record(name("glue.example"))],
)
CUT = record(ASKED)[:-2]
LONG = name(".".join(["x" * 60] * 20))


def fault(event, query=QUERY, answer=b"", **more):
    """The first exchange is sound, so that the flow is known for DNS."""
    return Probe(datagrams(53, QUERY, ANSWER, query, answer), "dns", hit=events(f"dns.{event}"), **more)


DROPPED = "Suricata drops such a message without an event"
FAULTS = [
    fault("malformed_data", QUERY[:-3], differs=DROPPED),
    fault("malformed_data", answer=message(RESPONSE, ASKED, [CUT]), differs=DROPPED),
    fault("invalid_authorities", answer=message(RESPONSE, ASKED, authorities=[CUT])),
    fault("invalid_additionals", answer=message(RESPONSE, ASKED, additionals=[CUT])),
    fault("not_request", message(RESPONSE, ASKED), differs=DROPPED),
    fault("not_response", answer=QUERY),
    fault("z_flag_set", message(0x140, ASKED)),
    fault("invalid_opcode", message(0x7800, ASKED)),
    fault("name_too_long", message(0x100, LONG)),
    fault("name_too_long", answer=message(RESPONSE, ASKED, [record(ASKED, 5, LONG)])),
    fault("infinite_loop", message(0x100, b"\1a\xc0\x0e"), differs=DROPPED),
    fault("infinite_loop", answer=message(RESPONSE, ASKED, [record(b"\1a\xc0\x1f")]), differs=DROPPED),
    fault("too_many_labels", message(0x100, b"\1a\xc0\x0c")),
]

PROBES = [
    *FAULTS,
    buffers(
        datagrams(53, QUERY, ANSWER),
        "dns",
        {
            "dns.query dns_query dns.query.name dns.queries.rrname": "www.example",
            "dns.answer.name dns.answers.rrname": "alias.example",
            "dns.authorities.rrname": "zone.example",
            "dns.additionals.rrname": "glue.example",
            "dns.response.rrname": "target.example",
            "frame:dns.pdu": f"|{QUERY.hex(' ')}|",
        },
    ),
    Probe(
        stream(53, vector(2, QUERY), vector(2, ANSWER)),
        "dns",
        hit=[
            "dns.opcode:0;",
            "dns.rcode:NOERROR;",
            "flow:to_server; dns.rrtype:1;",
            'flow:to_client; dns.query.name; content:"www";',
        ],
        miss=[
            "dns.opcode:!0;",
            "dns.rcode:NXDOMAIN;",
            "flow:to_server; dns.rrtype:5;",
            'dns.answer.name; content:"www";',
            *sorted({options for probe in FAULTS for options in probe.hit}),
        ],
    ),
]
