use super::texts;
use crate::harness::Dialogue;

const BINARY_PROXY: &[u8] = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0caaaabbbbccdd";
/// A service's host and its text.
const ANNOUNCEMENT: &[u8] =
    b"\0\0\x84\0\0\0\0\x02\0\0\0\0\x01a\x05local\0\0\x21\x80\x01\0\0\0\x78\0\x08\
    \0\0\0\0\0\x16\xc0\x0c\xc0\x0c\0\x10\x80\x01\0\0\0\x78\0\x04\x03k=v";

pub fn streams() -> Vec<(u16, Dialogue)> {
    let proxied = |header: &[u8]| {
        let mut http = super::http();
        http[0].splice(..0, header.iter().copied());
        http
    };
    vec![
        (5432, pgsql()),
        (110, pop3()),
        (5900, rfb()),
        (23, telnet()),
        (143, then_tls(texts(&["", "* OK ready\r\n", "a STARTTLS\r\n", "* NO\r\na OK go\r\n"]))),
        (1080, then_tls(socks())),
        (80, proxied(b"PROXY TCP4 192.0.2.7 192.0.2.8 1 2\r\n")),
        (80, proxied(BINARY_PROXY)),
    ]
}

pub fn datagrams() -> Vec<(u16, Dialogue)> {
    let ntp = |first| [&[first, 2][..], &[0; 10], b"GPS\0", &[0; 32]].concat();
    let node = "n".repeat(20);
    let dht = texts(&[
        &format!("d1:ad2:id20:{node}4:porti6881ee1:q13:announce_peer1:t2:aa1:y1:qe"),
        &format!("d1:rd2:id20:{node}5:nodes26:{node}abcdef6:valuesl6:abcdefee1:t2:aa1:y1:re"),
        "d1:eli201e2:noe1:t2:aa1:y1:ee",
    ]);
    vec![
        (
            67,
            vec![
                dhcp(1, b"\x35\x01\x03\x3d\x02\x01a\x37\x02\x01\x03"),
                dhcp(2, b"\x35\x01\x05\x34\x01\x03\x33\x04abcd"),
            ],
        ),
        (123, vec![ntp(0x23), ntp(0x24)]),
        (69, texts(&["\0\x01boot.img\0OCTET\0blksize\x001468\0"])),
        (6881, dht),
        (5353, [super::DNS_QUERY, b"", ANNOUNCEMENT].map(<[u8]>::to_vec).into()),
        (53, vec![[BINARY_PROXY, super::DNS_QUERY].concat()]),
    ]
}

fn then_tls(opening: Dialogue) -> Dialogue {
    [opening, super::tls()].concat()
}

fn dhcp(operation: u8, options: &[u8]) -> Vec<u8> {
    [&[operation, 1, 6][..], &[0; 233], b"\x63\x82\x53\x63", options, b"\xff"].concat()
}

fn pgsql() -> Dialogue {
    let turn = |messages: &[(&str, &str)]| {
        let tagged = |(tag, body): &(&str, &str)| {
            [tag.as_bytes(), &(body.len() as u32 + 4).to_be_bytes(), body.as_bytes()].concat()
        };
        messages.iter().flat_map(tagged).collect()
    };
    vec![
        b"\0\0\0\x08\x04\xd2\x16\x2f".to_vec(),
        b"N".to_vec(),
        turn(&[("", "\0\x03\0\0user\0a\0database\0b\0\0")]),
        turn(&[("R", "\0\0\0\x0aSCRAM-SHA-256\0\0")]),
        turn(&[("p", "SCRAM-SHA-256\0\0\0\0\x03n,,")]),
        turn(&[
            ("R", "\0\0\0\x0cv="),
            ("R", "\0\0\0\0"),
            ("S", "a\0b\0"),
            ("K", "12345678"),
            ("Z", "I"),
        ]),
        turn(&[("Q", "SELECT 1\0"), ("P", "\0SELECT 2\0\0\0"), ("S", "")]),
        turn(&[
            ("T", "\0\x01a\0"),
            ("D", "\0\x01\0\0\0\x011"),
            ("Z", "I"),
            ("E", "Mno\0\0"),
            ("Z", "I"),
        ]),
        turn(&[("Q", "COPY t FROM STDIN\0")]),
        turn(&[("G", "\0\0\x01\0\0")]),
        turn(&[("d", "row\n"), ("c", "")]),
        turn(&[("C", "COPY 1\0"), ("Z", "I")]),
        turn(&[("X", "")]),
    ]
}

fn pop3() -> Dialogue {
    texts(&[
        "",
        "+OK ready\r\n",
        "CAPA\r\nAUTH PLAIN\r\n",
        "+OK\r\nTOP\r\n.\r\n+ \r\n",
        "AGEAYg==\r\n",
        "+OK\r\n",
        "RETR 1\r\nDELE\r\n",
        "+OK\r\nSubject: a\r\nContent-Type: multipart/mixed; boundary=B\r\n\r\n--B\r\n\
         Content-Disposition: attachment; filename=a.txt\r\n\r\n..dot\r\n.\rx\r\n--B--\r\n.\r\n-ERR\r\n",
    ])
}

fn rfb() -> Dialogue {
    let (version, secret) = ("RFB 003.008\n", "0123456789abcdef");
    let desktop = format!("{}\0\0\0\x04desk", "\x01".repeat(20));
    texts(&[
        "",
        version,
        version,
        "\x02\x01\x02",
        "\x02",
        secret,
        secret,
        "\0\0\0\0",
        "\x01",
        &desktop,
    ])
}

fn telnet() -> Dialogue {
    let negotiation =
        b"\xff\xfb\x18\xff\xfa\x18\xff\xff\xf0\xff\xf0root\r\0a\xff\xffb\xff\xf1ls\r\n";
    vec![vec![], b"\xff\xfd\x18login: ".to_vec(), negotiation.to_vec()]
}

fn socks() -> Dialogue {
    let (request, reply) = ("\x05\x01\0\x03\x05a.org\x01\x01", "\x05\0\0\x01abcdef");
    texts(&["\x05\x02\0\x02", "\x05\x02", "\x01\x01a\x01b", "\x01\0", request, reply])
}
