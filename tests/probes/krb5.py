from ber import element, integer, sequence, text

from probes import Probe, datagrams, events, stream

AES256, RC4 = 18, 23
REALM, TIME = text("EXAMPLE.NET", 0x1B), text("20300101000000Z", 0x18)


def numbered(**fields):
    return sequence(*(element(0xA0 + int(name[1:]), value) for name, value in fields.items()))


def principal(*parts):
    return numbered(_0=integer(1), _1=sequence(*(text(part, 0x1B) for part in parts)))


def request(kind, client, service, nonce=7):
    options, ciphers = element(3, bytes(5)), sequence(integer(AES256))
    names = {"_1": principal(client), "_2": REALM, "_3": principal(*service)}
    body = numbered(_0=options, **names, _5=TIME, _7=integer(nonce), _8=ciphers)
    return element(0x60 + kind, numbered(_1=integer(5), _2=integer(kind), _4=body))


def reply(kind, client, service, cipher, ticket_cipher):
    own, sealed = (numbered(_0=integer(number), _2=text("sealed")) for number in (cipher, ticket_cipher))
    ticket = element(0x61, numbered(_0=integer(5), _1=REALM, _2=principal(*service), _3=sealed))
    fields = numbered(_0=integer(5), _1=integer(kind), _3=REALM, _4=principal(client), _5=ticket, _6=own)
    return element(0x60 + kind, fields)


def error(code):
    head = {"_0": integer(5), "_1": integer(30), "_4": TIME, "_5": integer(0)}
    return element(0x7E, numbered(**head, _6=integer(code), _9=REALM, _10=principal("krbtgt")))


def over_tcp(*messages):
    return stream(88, *(len(message).to_bytes(4) + message for message in messages))


LOGON, SQL = request(10, "alice", ["krbtgt", "EXAMPLE.NET"]), ["MSSQLSvc", "db.example.net"]
ROASTING = [LOGON, error(25), request(12, "alice", SQL), reply(13, "alice", SQL, AES256, RC4)]
HIT = [
    "flow:to_server; krb5_msg_type:12;",
    "flow:to_client; krb5_msg_type:30;",
    "krb5_err_code:25;",
    'krb5.cname; content:"alice";',
    'krb5_cname; content:"alice";',
    'krb5.sname; content:"db.example.net"; startswith;',
    'flow:to_client; krb5_sname; content:"MSSQLSvc"; endswith;',
    "krb5.ticket_encryption:weak;",
    "krb5.ticket_encryption:rc4-hmac,17;",
    "krb5.ticket_encryption:!aes256-cts-hmac-sha1-96;",
]
MISS = [
    "krb5_msg_type:11;",
    "krb5_err_code:24;",
    'krb5.cname; content:"Alice";',
    'krb5_cname; content:"krbtgt";',
    'krb5.sname; content:"MSSQLSvc/";',
    'krb5_sname; content:"alice";',
    "krb5.ticket_encryption:!weak;",
    "krb5.ticket_encryption:aes256-cts-hmac-sha1-96;",
    *events("krb5.weak_encryption", "krb5.malformed_data"),
]

PROBES = [
    Probe(datagrams(88, *ROASTING), "krb5", HIT, MISS),
    Probe(over_tcp(*ROASTING), "krb5", HIT, MISS),
    Probe(
        datagrams(88, LOGON, reply(11, "alice", SQL, RC4, AES256), LOGON[:40]),
        "krb5",
        hit=[
            "flow:to_client; app-layer-event:krb5.weak_encryption;",
            "flow:to_server; app-layer-event:krb5.malformed_data;",
            "krb5.ticket_encryption:!weak;",
        ],
        miss=["krb5.ticket_encryption:weak;"],
        differs="It has no transaction for a request that it cannot parse.",
    ),
    Probe(
        over_tcp(request(12, "alice", SQL, nonce=-7)),
        "krb5",
        hit=["krb5_msg_type:12;"],
        miss=events("krb5.malformed_data"),
        differs="It drops a request with a negative nonce.",
    ),
]
