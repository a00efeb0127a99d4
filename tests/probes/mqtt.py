import struct

from probes import Probe, events, stream


def string(text):
    return struct.pack(">H", len(text)) + text


def sized(body):
    length, prefix = len(body), b""
    while length > 127:
        prefix, length = prefix + bytes([length & 127 | 128]), length >> 7
    return prefix + bytes([length]) + body


def packet(first, *parts):
    return bytes([first]) + sized(b"".join(parts))


def publish(qos, number=1, properties=b""):
    return packet(
        0x30 | qos << 1, string(b"plant/valve"), struct.pack(">H", number)[: 2 * bool(qos)], properties, b"open"
    )


def connected(*messages):
    return stream(1883, CONNECT, CONNACK, *messages)


def mqtt(*names):
    return events(*(f"mqtt.{name}" for name in names))


CONNECT = packet(0x10, string(b"MQTT"), b"\x04\x02\0\x3c", string(b"sensor"))
CONNACK = packet(0x20, b"\1\0")
CONNECT_5 = packet(
    0x10,
    string(b"MQTT"),
    b"\x05\xc6\0\x3c\0",
    string(b"sensor"),
    b"\0",
    *map(string, [b"last/will", b"gone", b"admin", b"secret"]),
)
SESSION = [
    CONNECT_5,
    packet(0x20, b"\1\0\0"),
    packet(0x82, b"\0\1\0", string(b"first/#"), b"\0", string(b"second/#"), b"\1"),
    packet(0x90, b"\0\1\0\0\x87"),
    packet(0x35, string(b"plant/valve"), b"\0\2\0open"),
    packet(0x50, b"\0\2"),
    packet(0x62, b"\0\2"),
    packet(0x70, b"\0\2"),
    packet(0xA2, b"\0\3\0", string(b"third/#")),
    packet(0xB0, b"\0\3\0\x11"),
]
MISSING = ["missing_publish", "missing_subscribe", "missing_unsubscribe"]

PROBES = [
    Probe(
        stream(1883, *SESSION),
        "mqtt",
        hit=[
            "mqtt.type:PUBCOMP;",
            "mqtt.flags:retain,!dup;",
            "mqtt.qos:2;",
            "mqtt.reason_code:135;",
            "mqtt.connack.return_code:17;",
            "mqtt.connack.session_present:1;",
            "mqtt.protocol_version:>4;",
            "mqtt.connect.flags:username,will,!will_retain;",
            'mqtt.connect.protocol_string; content:"MQTT"; bsize:4;',
            'mqtt.connect.clientid; content:"sensor";',
            'mqtt.connect.username; content:"admin";',
            'mqtt.connect.password; content:"secret";',
            'mqtt.connect.willtopic; content:"last/will";',
            'mqtt.connect.willmessage; content:"gone";',
            'mqtt.publish.topic; content:"plant/";',
            'mqtt.publish.message; content:"open"; bsize:4;',
            'mqtt.subscribe.topic; content:"second/"; startswith;',
            'mqtt.unsubscribe.topic; content:"third/";',
            'flow:to_client; frame:pdu; content:"|70 02 00 02|";',
            'frame:mqtt.header; content:"|62 02|"; bsize:2;',
            'frame:data; content:"|00 02|"; bsize:2;',
        ],
        miss=[
            "mqtt.type:PUBACK;",
            "mqtt.flags:retain,dup;",
            "mqtt.qos:3;",
            "mqtt.reason_code:134;",
            "mqtt.connack.session_present:0;",
            "mqtt.protocol_version:4;",
            "mqtt.connect.flags:username,!password;",
            'mqtt.connect.protocol_string; content:"MQIsdp";',
            'mqtt.connect.clientid; content:"admin";',
            'mqtt.connect.username; content:"secret";',
            'mqtt.connect.password; content:"admin";',
            'mqtt.connect.willtopic; content:"gone";',
            'mqtt.connect.willmessage; content:"last";',
            'mqtt.publish.topic; content:"open";',
            'mqtt.publish.message; content:"plant";',
            'mqtt.subscribe.topic; content:"first"; content:"second";',
            'mqtt.unsubscribe.topic; content:"first";',
            'flow:to_server; frame:pdu; content:"|70 02 00 02|";',
            *mqtt(*MISSING, "missing_connect", "double_connect", "unintroduced_message", "malformed_traffic"),
        ],
    ),
    Probe(
        stream(8080, *SESSION),
        "mqtt",
        hit=['mqtt.publish.topic; content:"plant/";'],
        differs="Suricata looks for MQTT on its port alone",
    ),
    Probe(stream(1883, publish(0), CONNACK), "mqtt", hit=mqtt("unintroduced_message", "missing_connect")),
    Probe(stream(1883, b"", CONNACK, publish(0)), "mqtt", mqtt("missing_connect"), mqtt("unintroduced_message")),
    Probe(
        connected(
            publish(3) + packet(0, b"\0\0"),
            packet(0x40, b"\0\7") + packet(0x90, b"\0\7\0") + packet(0xB0, b"\0\7"),
            CONNECT,
        ),
        "mqtt",
        hit=mqtt(*MISSING, "invalid_qos_level", "unassigned_msg_type", "double_connect"),
    ),
    Probe(connected(packet(0x32, b"\0\x09short")), "mqtt", hit=mqtt("malformed_traffic")),
    Probe(
        connected(publish(1, 0)),
        "mqtt",
        hit=mqtt("missing_msg_id"),
        differs="Suricata accepts the id 0, which the standard does not",
    ),
    Probe(connected(publish(2), packet(0x50, b"\0\1") * 1100), "mqtt", hit=mqtt("too_many_messages")),
    Probe(
        connected(b"".join(publish(1, number) for number in range(1, 4200))),
        "mqtt",
        hit=mqtt("too_many_transactions"),
    ),
    Probe(
        stream(1883, *SESSION[:2], publish(0, properties=sized(b"\x26\0\1k\0\1v" * 3000))),
        "mqtt",
        hit=mqtt("too_many_properties"),
    ),
]
