from ber import element, integer, sequence, text

from probes import Probe, datagrams, events

OID = element(6, b"\x2b\x06\x01\x02\x01\x01\x01\x00")
VARIABLES = sequence(sequence(OID, element(5)))


def pdu(kind, number=1):
    return element(0xA0 + kind, integer(number), integer(0), integer(0), VARIABLES)


def with_community(version, community, body):
    return sequence(integer(version - 1), text(community), body)


def with_user(user, body, model=3):
    header = sequence(integer(1), integer(1500), text(b"\x04"), integer(model))
    security = sequence(text(""), integer(0), integer(0), text(user), text(""), text(""))
    return sequence(integer(3), header, text(security), sequence(text(""), text(""), body))


GET = with_community(2, "public", pdu(0))
LINK_DOWN = element(0xA4, OID, text(bytes([10, 0, 0, 1]), 0x40), integer(2), integer(0), integer(9, 0x43), VARIABLES)
FAULTS = events("snmp.malformed_data", "snmp.unknown_security_model", "snmp.version_mismatch")

PROBES = [
    Probe(
        datagrams(161, GET, with_community(2, "public", pdu(2))),
        "snmp",
        hit=["snmp.version:2;", 'snmp.community; content:"public";', "flow:to_client; snmp.pdu_type:2;"],
        miss=[
            "snmp.version:1;",
            'snmp.community; content:"Public";',
            "flow:to_server; snmp.pdu_type:2;",
            'snmp.usm; content:"public";',
            *FAULTS,
        ],
    ),
    Probe(
        datagrams(162, with_community(1, "traps", LINK_DOWN)),
        "snmp",
        hit=["snmp.trap_type:2;", "snmp.trap_type:linkdown;", "snmp.pdu_type:4;"],
        miss=["snmp.trap_type:3;"],
    ),
    Probe(
        datagrams(161, with_user("admin", pdu(3))),
        "snmp",
        hit=['snmp.version:>2; snmp.usm; content:"admin";'],
        miss=['snmp.community; content:"admin";', *FAULTS],
    ),
    Probe(datagrams(161, GET, b"", with_user("admin", pdu(0), model=9)), "snmp", hit=FAULTS[1:]),
    Probe(datagrams(161, GET, GET[:-3]), "snmp", hit=FAULTS[:1], differs="It has no transaction for the event."),
    Probe(
        datagrams(161, with_community(2, "secret", pdu(3, number=-5))),
        "snmp",
        hit=['snmp.pdu_type:3; snmp.community; content:"secret";'],
        miss=FAULTS,
        differs="It refuses a negative request id.",
    ),
]
