//! One rich conversation per protocol.

pub mod directory;
pub mod industry;
pub mod services;
pub mod web;

use std::io::Read;

use flate2::Compression;

use crate::harness::Dialogue;

pub fn all() -> Vec<(u16, Dialogue)> {
    let first = vec![
        (80, http()),
        (443, tls()),
        (22, ssh()),
        (25, smtp()),
        (53, dns()),
        (135, dcerpc()),
        (445, smb2()),
        (445, smb1()),
        (21, ftp()),
        (5060, sip()),
    ];
    [first, web::streams(), directory::streams(), services::streams(), industry::streams()].concat()
}

/// Each message is one datagram.
pub fn over_udp() -> Vec<(u16, Dialogue)> {
    let first = vec![(53, vec![DNS_QUERY.to_vec()]), (5060, sip())];
    [first, web::datagrams(), directory::datagrams(), services::datagrams(), industry::datagrams()]
        .concat()
}

pub fn texts(messages: &[&str]) -> Dialogue {
    messages.iter().map(|message| message.as_bytes().to_vec()).collect()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(bytes, Compression::default()).read_to_end(&mut packed).unwrap();
    packed
}

pub fn response(fields: &str, body: &[u8]) -> Vec<u8> {
    let head = format!("HTTP/1.1 200 OK\r\n{fields}Content-Length: {}\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}

/// Text in which no stretch repeats.
pub fn counting(length: usize) -> Vec<u8> {
    (0..).flat_map(|number: u32| format!("{number} ").into_bytes()).take(length).collect()
}

pub fn http() -> Dialogue {
    let form = format!(
        "--B\r\nContent-Disposition: form-data; name=a\r\n\r\nfield\r\n\
         --B\r\nContent-Disposition: form-data; filename=\"a;b.txt\"\r\n\r\n{}\r\n--Bx\r\n\r\n--B--\r\n",
        "x".repeat(1500)
    );
    let requests = format!(
        "GET /a/../b HTTP/1.1\r\nHost: Example.org:8080\r\nCookie: a\r\nX: 1\r\n 2\r\nCookie: b\r\n\r\n\
         POST /up HTTP/1.1\r\nHost: h\r\nContent-Type: multipart/form-data; boundary=B\r\n\
         Transfer-Encoding: chunked\r\n\r\n{:x}\r\n{form}\r\n0\r\n\r\n",
        form.len()
    );
    let responses = [
        &response("Content-Encoding: gzip\r\n", &gzip(&counting(3000)))[..],
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 404 Not Found\r\n\r\nuntil the close",
    ];
    vec![requests.into_bytes(), responses.concat()]
}

fn vector(width: usize, bytes: &[u8]) -> Vec<u8> {
    [&bytes.len().to_be_bytes()[size_of::<usize>() - width..], bytes].concat()
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    [&[tag, 0x82][..], &vector(2, &parts.concat())].concat()
}

fn certificate() -> Vec<u8> {
    let attribute = |id: u8, value: &str| {
        der(0x31, &[&der(0x30, &[&[6, 3, 0x55, 4, id], &der(12, &[value.as_bytes()])])])
    };
    let validity = der(0x30, &[b"\x17\x0d700102000000Z", b"\x18\x0f20500101000000Z"]);
    let issuer = der(0x30, &[&attribute(3, "Root")]);
    let subject = der(0x30, &[&attribute(6, "FR"), &attribute(97, "x"), &attribute(3, "host")]);
    der(
        0x30,
        &[&der(
            0x30,
            &[b"\xa0\x03\x02\x01\x02\x02\x02\x00\xab\x30\x00", &issuer, &validity, &subject],
        )],
    )
}

/// A handshake message, spread over records of 40 bytes.
fn handshake(kind: u8, body: &[u8]) -> Vec<u8> {
    let message = [&[kind][..], &vector(3, body)].concat();
    message
        .chunks(40)
        .flat_map(|piece| [&b"\x16\x03\x01"[..], &vector(2, piece)].concat())
        .collect()
}

pub fn tls() -> Dialogue {
    let extensions =
        b"\x0a\x0a\0\0\0\0\0\x0a\0\x08\0\0\x05a.org\0\x0a\0\x04\0\x02\0\x1d\0\x0b\0\x02\x01\0";
    let client = [
        &b"\x03\x03"[..],
        &[b'c'; 32],
        b"\0\0\x06\x1a\x1a\0\x35\0\x2f\x01\0",
        &vector(2, extensions),
    ];
    let server = [&b"\x03\x03"[..], &[b's'; 32], b"\0\0\x2f\0\0\x05\xff\x01\0\x01\0"];
    let chain = vector(3, &[vector(3, &certificate()), vector(3, b"second")].concat());
    vec![
        handshake(1, &client.concat()),
        [handshake(2, &server.concat()), handshake(11, &chain), handshake(14, b"")].concat(),
        [&handshake(16, b"key")[..], b"\x14\x03\x03\0\x01\x01\x17\x03\x03\0\x02xx"].concat(),
    ]
}

pub fn ssh() -> Dialogue {
    let packet = |payload: &[u8]| vector(4, &[&[0][..], payload].concat());
    let lists = ["kex", "key", "up", "down", "macup", "macdown", "zup", "zdown", "", ""];
    let offer =
        packet(&[vec![20; 17], lists.map(|list| vector(4, list.as_bytes())).concat()].concat());
    let side = |banner: &str| [banner.as_bytes(), &offer, &packet(&[21]), b"opaque"].concat();
    vec![side("SSH-2.0-Client_1 comment\r\n"), side("SSH-1.99-Server-2\n")]
}

pub fn smtp() -> Dialogue {
    let message = "Content-Type: multipart/mixed;\r\n boundary=\"A\"\r\n\r\n\
        --A\r\n\r\nno file\r\n\
        --A\r\nContent-Type: multipart/mixed; boundary=B\r\n\r\n\
        --B\r\nContent-Type: a/b; name=one\r\nContent-Transfer-Encoding: BASE64\r\n\r\nYWJjZ\r\nG Vm\r\nZw==\r\n--B--\r\n\
        --A\r\nContent-Disposition: attachment; filename=\"two\"\r\n\
        Content-Transfer-Encoding: quoted-printable\r\n\r\na=41=\r\nb\r\n..c\r\n--A--\r\n.\r\n";
    let chunk = "Content-Disposition: inline; filename=three\r\n\r\nchunk";
    let second =
        format!("MAIL FROM:<e@f>\r\nBDAT {}\r\n{chunk}BDAT 2 LAST\r\nedSTARTTLS\r\n", chunk.len());
    let envelope = "EHLO me\r\nMAIL FROM:<a@b> SIZE=9\r\nRCPT TO:<c@d>\r\nDATA\r\n";
    let mut dialogue = texts(&[
        "",
        "220 hello\r\n",
        envelope,
        "250-a\r\n250 b\r\n250 c\r\n250 d\r\n354 e\r\n",
        message,
        "250 f\r\n",
        &second,
        "250 g\r\n250 h\r\n250 i\r\n220 go\r\n",
    ]);
    dialogue.extend(tls());
    dialogue
}

pub const DNS_QUERY: &[u8] = b"\0\x07\x01\0\0\x01\0\0\0\0\0\0\x03WWW\x03org\0\0\x01\0\x01";

pub fn dns() -> Dialogue {
    let two = b"\0\x08\x28\0\0\x02\0\0\0\0\0\0\x01a\x03org\0\0\x01\0\x01\x01b\xc0\x0e\0\x01\0\x01";
    let answer = [b"\0\x07\x81\x83", &DNS_QUERY[4..]].concat();
    vec![[vector(2, DNS_QUERY), vector(2, two)].concat(), vector(2, &answer)]
}

pub fn ftp() -> Dialogue {
    texts(&[
        "",
        "220 hello\r\n",
        "USER a\r\nPORT 10,0,0,9,0,25\r\nPASV\r\n",
        "331 a\r\n200 b\r\n227 Passive (192,0,2,2,4,1)\r\n",
        "RETR a b.txt\r\n",
    ])
}

fn pdu(kind: u8, flags: u8, body: &[&[u8]]) -> Vec<u8> {
    let body = body.concat();
    let length = (body.len() as u16 + 16).to_le_bytes();
    [&[5, 0, kind, flags, 0x10, 0, 0, 0][..], &length, &[0; 6], &body].concat()
}

/// Proposes interfaces 1 and 2, of which only 2 is accepted, and calls both.
fn sip() -> Dialogue {
    texts(&[
        "INVITE sip:b@example.org SIP/2.0\r\nFrom: <sip:a@example.org>\r\nContent-Type: application/sdp\r\n\
         Content-Length: 33\r\n\r\nv=0\r\ns=call\r\nm=audio 4 RTP/AVP 0\n",
        "SIP/2.0 180 Ringing\r\nContent-Length: 0\r\n\r\n",
    ])
}

pub fn dcerpc() -> Dialogue {
    let context = |id: u8| [&[id, 0, 1, 0][..], &[id; 16], &[3, 0, 0, 0], &[0; 20]].concat();
    let call =
        |context: u8, flags, stub: &[u8]| pdu(0, flags, &[&[0, 0, 0, 0, context, 0, 9, 0], stub]);
    vec![
        pdu(11, 3, &[&[0; 8], &[2, 0, 0, 0], &context(1), &context(2)]),
        pdu(12, 3, &[&[0; 8], b"\x04\x00135\0\0\0", &[2, 0, 0, 0], &[2; 24], &[0; 24]]),
        [call(1, 3, b"refused"), call(2, 1, b"frag"), call(2, 2, b"ments")].concat(),
        pdu(2, 3, &[&[0, 0, 0, 0, 2, 0, 0, 0], b"result"]),
    ]
}

/// `length` zero bytes with `fields` at their offsets, and `tail` behind.
fn layout(length: usize, fields: &[(usize, &[u8])], tail: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0; length];
    for (offset, field) in fields {
        bytes[*offset..][..field.len()].copy_from_slice(field);
    }
    [&bytes, tail].concat()
}

pub fn smb2_message(command: u8, fields: &[(usize, &[u8])], tail: &[u8]) -> Vec<u8> {
    vector(4, &layout(64, &[(0, b"\xfeSMB"), (12, &[command])], &layout(96, fields, tail)))
}

pub fn smb2_write(handle: u8, data: &[u8]) -> Vec<u8> {
    smb2_message(9, &[(2, &[160]), (4, &(data.len() as u32).to_le_bytes()), (16, &[handle])], data)
}

pub fn smb2() -> Dialogue {
    let named = |command, at, name: &str| {
        let wide: Vec<u8> = name.encode_utf16().flat_map(u16::to_le_bytes).collect();
        smb2_message(command, &[(at, &[160, 0, wide.len() as u8])], &wide)
    };
    let logon = layout(
        64,
        &[(0, b"NTLMSSP\0\x03"), (28, &[3, 0, 3, 0, 64]), (36, &[2, 0, 2, 0, 67])],
        b"DOMme",
    );
    let rpc = dcerpc();
    vec![
        [smb2_message(1, &[], &logon), named(3, 4, r"\\h\IPC$")].concat(),
        smb2_message(3, &[(2, &[2])], b""),
        named(3, 4, r"\\h\C$"),
        smb2_message(3, &[(2, &[1])], b""),
        named(5, 44, "a.exe"),
        smb2_message(5, &[(64, &[1])], b""),
        [
            smb2_write(1, b"MZ"),
            smb2_write(2, &rpc[0]),
            smb2_write(1, b"rest"),
            smb2_write(2, &rpc[2]),
            smb2_message(6, &[(8, &[1])], b""),
        ]
        .concat(),
    ]
}

pub fn smb1() -> Dialogue {
    let message = |command: u8, fields: &[(usize, &[u8])], bytes: &[u8]| {
        let block =
            [&[16][..], &layout(34, &[&[(0, &[0xff][..])], fields].concat(), bytes)].concat();
        vector(4, &layout(32, &[(0, b"\xffSMB"), (4, &[command])], &block))
    };
    vec![
        message(0x75, &[(6, &[1])], b"\0\\\\h\\DOCS\0"),
        message(0x75, &[], b"A:\0"),
        message(0xa2, &[], b"b.txt\0"),
        message(0xa2, &[(5, &[7])], b""),
        message(0x2e, &[(4, &[7])], b""),
        message(0x2e, &[(10, &[4]), (12, &[67])], b"text"),
    ]
}
