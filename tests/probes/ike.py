import struct

from probes import Probe, datagrams, events

ENCRYPTION, PRF, INTEGRITY, GROUP = 1, 2, 3, 4
STRONG = [(ENCRYPTION, 12), (PRF, 5), (INTEGRITY, 12), (GROUP, 19)]
WEAK = [(ENCRYPTION, 3), (PRF, 2), (INTEGRITY, 1), (GROUP, 2)]


def chain(payloads):
    """Each names the type of the next."""
    following = [kind for kind, _ in payloads[1:]] + [0]
    return b"".join(struct.pack("!BxH", following[at], len(body) + 4) + body for at, (_, body) in enumerate(payloads))


def message(version, is_response, *payloads):
    body, (exchange, flags) = chain(payloads), (2, 0) if version == 1 else (34, 0x20 if is_response else 8)
    head = 0x0102030405060708, 0xA1A2A3A4A5A6A7A8 * is_response, payloads[0][0], version << 4, exchange, flags
    return struct.pack("!QQ4B2I", *head, 0, len(body) + 28) + body


def v1_association(*transforms):
    packed = (b"".join(struct.pack("!HH", 0x8000 | kind, value) for kind, value in one) for one in transforms)
    proposal = bytes([1, 1, 0, len(transforms)]) + chain([(3, b"\x01\x01\0\0" + one) for one in packed])
    return 1, struct.pack("!II", 1, 1) + chain([(2, proposal)])


def v2_association(*proposals, protocol=1):
    def proposal(transforms):
        packed = chain([(3, struct.pack("!BxH", *transform)) for transform in transforms])
        return 2, bytes([1, protocol, 0, len(transforms)]) + packed

    return 33, chain([proposal(transforms) for transforms in proposals])


def v2(*proposals, protocol=1):
    association = v2_association(*proposals, protocol=protocol)
    return datagrams(500, message(2, False, association), message(2, True, association))


def raised(*names):
    return events(*(f"ike.{name}" for name in names))


AES = [(1, 7), (14, 256), (2, 4), (3, 1), (4, 14)]
OFFER = message(1, False, v1_association(AES), (4, b"K" * 32), (10, b"N" * 20), (13, b"\xaf\xca\xd7\x13"))
WEAKNESSES = raised("weak_crypto_enc", "weak_crypto_prf", "weak_crypto_auth", "weak_crypto_dh")
LACKS = raised("weak_crypto_no_dh", "weak_crypto_no_auth", "no_encryption")
FAULTS = raised("invalid_proposal", "unknown_proposal", "multiple_server_proposal", "malformed_data")
SILENT = "Suricata 8 does not raise it on this traffic."

PROBES = [
    Probe(
        datagrams(500, OFFER, message(1, True, v1_association(AES))),
        "ike",
        hit=[
            'ike.init_spi; content:"0102030405060708";',
            'ike.resp_spi; content:"a1a2a3a4a5a6a7a8";',
            "ike.exchtype:2;",
            'ike.vendor; content:"afcad713";',
            "ike.chosen_sa_attribute:sa_key_length=256;",
            'ike.key_exchange_payload; content:"KKKK";',
            "ike.key_exchange_payload_length:32;",
            'ike.nonce_payload; content:"NNNN";',
            "ike.nonce_payload_length:20;",
        ],
        miss=[
            'ike.init_spi; content:"a1a2";',
            'ike.resp_spi; content:"0102";',
            "ike.exchtype:4;",
            'ike.vendor; content:"|af ca|";',
            "ike.chosen_sa_attribute:sa_key_length=128;",
            'ike.key_exchange_payload; content:"N";',
            "ike.key_exchange_payload_length:>32;",
            'ike.nonce_payload; content:"K";',
            "ike.nonce_payload_length:<20;",
            *FAULTS,
        ],
    ),
    Probe(datagrams(500, OFFER, message(1, True, v1_association(AES, AES))), "ike", hit=FAULTS[2:3], differs=SILENT),
    Probe(datagrams(500, OFFER, OFFER[:30] + b"\xff" + OFFER[31:]), "ike", hit=FAULTS[3:], differs=SILENT),
    Probe(
        v2(STRONG),
        "ike",
        hit=["ike.exchtype:34;", "ike.chosen_sa_attribute:alg_dh=19;"],
        miss=["ike.chosen_sa_attribute:alg_dh=2;", *WEAKNESSES, *LACKS, *FAULTS],
    ),
    Probe(v2(WEAK), "ike", hit=[f"flow:to_client; {event}" for event in WEAKNESSES], miss=LACKS),
    Probe(v2([(ENCRYPTION, 12)]), "ike", hit=LACKS[:2], miss=WEAKNESSES),
    Probe(v2([(ENCRYPTION, 20), (PRF, 5), (GROUP, 19)]), "ike", miss=LACKS),
    Probe(v2(STRONG[2:], protocol=2), "ike", hit=LACKS[2:]),
    Probe(v2([*STRONG, (PRF, 0), (9, 1)]), "ike", hit=FAULTS[:2]),
]
