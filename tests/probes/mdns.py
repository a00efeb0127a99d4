from probes import Probe, buffers, datagrams, events
from probes.dns import ANSWER, ASKED, CUT, LONG, QUERY, RESPONSE, message, name, record

UNICAST = "Suricata's keywords see only what is sent to the port"


def announced(*messages):
    """Questions and answers alike go to the port."""
    return datagrams(5353, *(part for sent in messages for part in (sent, b"")))


def fault(event, sent, **more):
    return Probe(announced(QUERY, sent), "mdns", hit=events(f"mdns.{event}"), **more)


DROPPED = "Suricata drops such a message without an event"
FAULTS = [
    fault("malformed_data", QUERY[:-3], differs=DROPPED),
    fault("invalid_authorities", message(RESPONSE, ASKED, authorities=[CUT])),
    fault("invalid_additionals", message(RESPONSE, ASKED, additionals=[CUT])),
    fault("z_flag_set", message(0x140, ASKED)),
    fault("invalid_opcode", message(0x7800, ASKED)),
    fault("name_too_long", message(0x100, LONG)),
    fault("infinite_loop", message(0x100, b"\1a\xc0\x0e"), differs=DROPPED),
    fault("too_many_labels", message(0x100, b"\1a\xc0\x0c")),
]

PROBES = [
    *FAULTS,
    buffers(
        announced(QUERY, ANSWER),
        "mdns",
        {
            "mdns.queries.rrname": "www.example",
            "mdns.answers.rrname": "alias.example",
            "mdns.authorities.rrname": "zone.example",
            "mdns.additionals.rrname": "glue.example",
            "mdns.response.rrname": "target.example",
            "frame:mdns.pdu": f"|{QUERY.hex(' ')}|",
        },
    ),
    Probe(
        announced(ANSWER, message(0, name("asked.local"), [record(name("known.local"))])),
        "udp",
        hit=['mdns.answers.rrname; content:"known";'],
        miss=[
            'mdns.queries.rrname; content:"www";',
            'mdns.response.rrname; content:"known";',
            'dns.query; content:"asked";',
            *(options for probe in FAULTS for options in probe.hit),
        ],
    ),
    Probe(datagrams(5353, QUERY, ANSWER), "mdns", hit=['mdns.answers.rrname; content:"alias";'], differs=UNICAST),
]
