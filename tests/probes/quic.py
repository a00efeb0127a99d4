"""QUIC: versions 1 and 2, and Google's."""

from probes import Probe, datagrams, events

# Initial packets of one connection. They hold a PING, a CRYPTO frame that is cut short, and one at offset 65,536.
PING = bytes.fromhex("cb000000010877656972776569720000401509b68268353b0e91fd4a59259513493269234ed568")
CUT_SHORT = bytes.fromhex("cb0000000108776569727765697200004018b634bdaa4fe67278b4907d56b9229162ece4d4a5b6e3bc8e")
FAR_OUT = bytes.fromhex("ca000000010877656972776569720000401aff343def4f87137a00a1210d37f595294ee2f48dafc3ac141c4e")
FAULTS = {"failed_decrypt": CUT_SHORT[:-1] + b"?", "error_on_data": CUT_SHORT, "crypto_frag_too_long": FAR_OUT}

VALUES = {
    "quic-ietf": {
        "quic.version": "|00 00 00 01|",
        "quic.sni": "msquic.net",
        "ja3.hash": "292bd0719190dff4cb1033de8573310d",
        "ja3.string": "771,4865-4866-4867,51-0-16-43-13-10-57-45-41,23-29,",
        "ja3s.hash": "2253c82f03b621c5144709b393fde2c9",
        "ja3s.string": "771,4866,43-51-41",
    },
    "quic-v2": {"quic.version": "|6b 33 43 cf|", "ja4.hash": "q13i0311h3_55b375c5d22e_c183556c78e2"},
    "quic-frag": {"quic.sni": "token.services.mozilla.com"},
    "quic-cyu": {
        "quic.version": "Q046",
        "quic.sni": "accounts.google.com",
        "quic.ua": "Chrome/79.0.3945.117 Linux x86_64",
        "quic.cyu.hash": "a46560d4548108cf99308319b3b85346",
        "quic.cyu.string": "46,PAD-SNI-STK-VER-CCS-NONC-AEAD-UAID-SCID-TCID-PDMD-SMHL-ICSL-NONP-PUBS-MIDS-SCLS"
        "-KEXS-XLCT-CSCT-COPT-CCRT-IRTT-CFCW-SFCW",
    },
}

PROBES = [
    *(
        Probe(
            f"verify/cases/{case}",
            "quic",
            [f'{name}; content:"{value}"; startswith; endswith;' for name, value in values.items()],
            [f'{name}; content:"0{value[1:]}";' for name, value in values.items() if "|" not in value],
        )
        for case, values in VALUES.items()
    ),
    *(
        Probe(
            datagrams(443, PING, b"", packet),
            "quic",
            events(f"quic.{name}"),
            events(*(f"quic.{other}" for other in FAULTS if other != name)),
        )
        for name, packet in FAULTS.items()
    ),
]
