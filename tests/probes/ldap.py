from ber import element, integer, sequence, text

from probes import Probe, datagrams, events, stream

BASE = "dc=example,dc=net"


def message(number, operation, *parts):
    return sequence(integer(number), element(0x60 + operation, *parts))


def result(number, operation, code=0, matched="", words=""):
    return message(number, operation, integer(code, 10), text(matched), text(words))


def search(number, wanted=b"\x87\x0bobjectClass"):
    limits = integer(2, 10) + integer(0, 10) + integer(0) + integer(0) + element(1, b"\0")
    return message(number, 3, text(BASE), limits, wanted, sequence(text("servicePrincipalName")))


def entry(number, value="alice"):
    return message(number, 4, text(f"cn=alice,{BASE}"), sequence(sequence(text("mail"), element(0x31, text(value)))))


BIND = message(1, 0, integer(3), text("cn=admin"), text("secret", 0x80))
FOUND = entry(2) + result(2, 5, 4, BASE, "Size limit exceeded")
FAULTS = "too_many_transactions invalid_data request_not_found too_many_responses message_too_large"
MANY, INVALID, NOT_FOUND, RESPONSES, LARGE = events(*(f"ldap.{name}" for name in FAULTS.split()))
HIT = [
    "ldap.request.operation:search_request;",
    "ldap.responses.operation:search_result_done,-1;",
    "ldap.responses.count:2;",
    f'ldap.request.dn; content:"{BASE}"; startswith;',
    'ldap.responses.dn; content:"cn=alice";',
    "ldap.responses.result_code:size_limit_exceeded;",
    "ldap.responses.result_code:4,all;",
    'ldap.responses.message; content:"Size limit";',
    'ldap.request.attribute_type; content:"servicePrincipalName";',
    'ldap.responses.attribute_type; content:"mail";',
    'frame:ldap.pdu; content:"Size limit";',
]
MISS = [
    "ldap.request.operation:modify_request;",
    "ldap.responses.operation:search_result_done,0;",
    "ldap.responses.operation:search_result_entry,all;",
    "ldap.responses.count:>2;",
    'ldap.request.dn; content:"cn=alice";',
    'ldap.responses.dn; content:"cn=admin";',
    "ldap.responses.result_code:invalid_credentials;",
    'ldap.responses.message; content:"example";',
    'ldap.request.attribute_type; content:"mail";',
    'ldap.responses.attribute_type; content:"alice";',
    'frame:ldap.pdu; content:"mail"; content:"Size limit";',
    *(MANY, INVALID, NOT_FOUND, RESPONSES, LARGE),
]

PROBES = [
    Probe(stream(389, BIND, result(1, 1), search(2), FOUND), "ldap", HIT, MISS),
    Probe(datagrams(389, search(2), FOUND), "ldap", HIT[:-1], MISS[:-6]),
    Probe(stream(389, BIND, result(1, 1) + result(9, 5)), "ldap", [NOT_FOUND]),
    Probe(stream(389, search(2), entry(2) * 1025 + result(2, 5)), "ldap", [RESPONSES]),
    Probe(stream(389, b"".join(search(number) for number in range(1, 1100))), "ldap", [MANY]),
    Probe(stream(389, BIND, result(1, 1), b"\x30\x84\x01\0\0\0\x02\x01\x02\x68" + bytes(50)), "ldap", [LARGE]),
    Probe(
        stream(389, BIND, result(1, 1), message(2, 3, b"junk") + search(3)),
        "ldap",
        hit=[INVALID, "ldap.request.operation:3;"],
        differs="It parses nothing after an invalid message.",
    ),
    Probe("field/cases/starttls-ldap", "tls", ['tls.sni; content:"portal.example.net";']),
]
