//! HTTP/2, DNS over it, WebSocket and QUIC.

use flate2::{Compress, Compression, FlushCompress};
use ring::aead::quic::{AES_128, HeaderProtectionKey};
use ring::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::hmac::{self, HMAC_SHA256};

use super::{DNS_QUERY, counting, gzip, vector};
use crate::harness::Dialogue;

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RST_STREAM: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const PUSH_PROMISE: u8 = 5;
pub const CONTINUATION: u8 = 9;
pub const END_STREAM: u8 = 1;
pub const END_HEADERS: u8 = 4;
const PADDED: u8 = 8;

pub fn streams() -> Vec<(u16, Dialogue)> {
    vec![(80, http2()), (80, h2c()), (80, doh2()), (80, websocket())]
}

pub fn datagrams() -> Vec<(u16, Dialogue)> {
    vec![(443, quic(&VERSION_1)), (443, quic(&VERSION_2)), (443, google_quic())]
}

pub fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// Short fields, each of which enters the dynamic table.
pub fn block(fields: &[(&str, &str)]) -> Vec<u8> {
    let field = |(name, value): &(&str, &str)| {
        [vec![0x40], vector(1, name.as_bytes()), vector(1, value.as_bytes())].concat()
    };
    fields.iter().flat_map(field).collect()
}

pub fn get(stream: u32, path: &str) -> Vec<u8> {
    let fields = block(&[(":method", "GET"), (":path", path)]);
    frame(HEADERS, END_HEADERS | END_STREAM, stream, &fields)
}

fn message(stream: u32, fields: &[(&str, &str)], body: &[u8]) -> Vec<u8> {
    let head = frame(HEADERS, END_HEADERS, stream, &block(fields));
    [head, frame(DATA, END_STREAM, stream, body)].concat()
}

pub fn opening() -> Vec<u8> {
    [PREFACE, &frame(SETTINGS, 0, 0, b"\0\x03\0\0\0\x64")].concat()
}

pub fn http2() -> Dialogue {
    // The authority is in Huffman's code, and the second request names it by its index.
    let first = b"\x82\x86\x84\x41\x8c\xf1\xe3\xc2\xe5\xf2\x3a\x6b\xa0\xab\x90\xf4\xff";
    let requests = [
        opening(),
        frame(HEADERS, END_STREAM, 1, &first[..9]),
        frame(CONTINUATION, END_HEADERS, 1, &first[9..]),
        frame(HEADERS, END_HEADERS, 3, b"\x83\x85\xbe"),
        frame(DATA, PADDED | END_STREAM, 3, b"\x03sent up\0\0\0"),
    ];
    let packed = gzip(&counting(1500));
    let promise = [&b"\0\0\0\x02"[..], &block(&[(":method", "GET"), (":path", "/pushed")])];
    let responses = [
        frame(SETTINGS, 0, 0, b""),
        frame(PUSH_PROMISE, END_HEADERS, 1, &promise.concat()),
        frame(HEADERS, END_HEADERS, 1, &block(&[(":status", "200"), ("content-encoding", "gzip")])),
        frame(DATA, 0, 1, &packed[..5]),
        frame(DATA, END_STREAM, 1, &packed[5..]),
        frame(RST_STREAM, 0, 3, b"\0\0\0\x08"),
    ];
    vec![requests.concat(), responses.concat(), vec![], message(2, &[(":status", "200")], b"push")]
}

fn upgrade(protocol: &str, fields: &str) -> [Vec<u8>; 2] {
    let request = format!("GET /up HTTP/1.1\r\nHost: h\r\nUpgrade: {protocol}\r\n{fields}\r\n");
    [request, format!("HTTP/1.1 101 Switching\r\nUpgrade: {protocol}\r\n\r\n")].map(Vec::from)
}

pub fn h2c() -> Dialogue {
    let [request, granted] = upgrade("h2c", "HTTP2-Settings: AAMAAABk\r\n");
    let response = message(1, &[(":status", "200")], b"on stream one");
    let granted = [granted, frame(SETTINGS, 0, 0, b""), response].concat();
    vec![request, granted, [opening(), get(3, "/next")].concat()]
}

pub fn doh2() -> Dialogue {
    let media_type = ("content-type", "application/dns-message");
    let mut answer = DNS_QUERY.to_vec();
    answer[2] |= 0x80;
    vec![
        [opening(), message(1, &[(":method", "POST"), media_type], DNS_QUERY)].concat(),
        [frame(SETTINGS, 0, 0, b""), message(1, &[(":status", "200"), media_type], &answer)]
            .concat(),
    ]
}

/// `first` holds the flags and the opcode.
pub fn websocket_frame(first: u8, mask: &[u8], payload: &[u8]) -> Vec<u8> {
    let is_masked = u8::from(!mask.is_empty()) << 7;
    let length = match payload.len() {
        length @ ..126 => vec![is_masked | length as u8],
        length => [&[is_masked | 126][..], &(length as u16).to_be_bytes()].concat(),
    };
    let key = mask.iter().cycle().chain(std::iter::repeat(&0));
    let masked: Vec<u8> = payload.iter().zip(key).map(|(byte, key)| byte ^ key).collect();
    [&[first][..], &length, mask, &masked].concat()
}

pub fn websocket() -> Dialogue {
    let mut packer = Compress::new(Compression::default(), false);
    let mut deflated = |text: &[u8]| {
        let mut packed = Vec::with_capacity(text.len() + 64);
        packer.compress_vec(text, &mut packed, FlushCompress::Sync).unwrap();
        websocket_frame(0xc1, b"", &packed[..packed.len() - 4])
    };
    let [request, granted] = upgrade("websocket", "");
    let fragments = [(0x01, &b"first "[..]), (0x89, b"ping"), (0x80, &counting(200))];
    vec![
        request,
        [granted, deflated(b"said twice over"), deflated(b"again: said twice over")].concat(),
        fragments.map(|(first, payload)| websocket_frame(first, b"mask", payload)).concat(),
    ]
}

pub struct QuicVersion {
    /// The first byte of an Initial packet, and the version.
    start: &'static [u8; 5],
    salt: &'static [u8; 20],
    label: &'static str,
}

pub const VERSION_1: QuicVersion = QuicVersion {
    start: b"\xc0\0\0\0\x01",
    salt: b"\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f\x0a",
    label: "quic",
};

pub const VERSION_2: QuicVersion = QuicVersion {
    start: b"\xd0\x6b\x33\x43\xcf",
    salt: b"\x0d\xed\xe3\xde\xf7\x00\xa6\xdb\x81\x93\x81\xbe\x6e\x26\x9d\xcb\xf9\xbd\x2e\xd9",
    label: "quicv2",
};

fn sign(key: &[u8], bytes: &[u8]) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(HMAC_SHA256, key), bytes).as_ref().to_vec()
}

fn expand(secret: &[u8], label: &str, length: u8) -> Vec<u8> {
    let label = vector(1, format!("tls13 {label}").as_bytes());
    sign(secret, &[&[0, length][..], &label, &[0, 1]].concat())[..length.into()].to_vec()
}

fn varint(value: usize) -> [u8; 4] {
    (value as u32 | 1 << 31).to_be_bytes()
}

/// An Initial packet with one CRYPTO frame. `sender` is `client` or `server`.
pub fn initial(
    version: &QuicVersion,
    (sender, number): (&str, u8),
    offset: usize,
    data: &[u8],
) -> Vec<u8> {
    const ID: &[u8] = b"weirweir";
    let secret = expand(&sign(version.salt, ID), &format!("{sender} in"), 32);
    let key = |name, length| expand(&secret, &format!("{} {name}", version.label), length);
    let mut frames = [&[6][..], &varint(offset), &varint(data.len()), data].concat();
    let length = varint(1 + frames.len() + AES_128_GCM.tag_len());
    let mut header = [&version.start[..], &vector(1, ID), &[0, 0], &length, &[number]].concat();
    let mut nonce = key("iv", 12);
    nonce[11] ^= number;
    let nonce = Nonce::try_assume_unique_for_key(&nonce).unwrap();
    let sealing = LessSafeKey::new(UnboundKey::new(&AES_128_GCM, &key("key", 16)).unwrap());
    sealing.seal_in_place_append_tag(nonce, Aad::from(&header), &mut frames).unwrap();
    let masking = HeaderProtectionKey::new(&AES_128, &key("hp", 16)).unwrap();
    let mask = masking.new_mask(&frames[3..19]).unwrap();
    header[0] ^= mask[0] & 15;
    *header.last_mut().unwrap() ^= mask[1];
    [header, frames].concat()
}

/// The client's hello comes in three packets, the first part last.
pub fn quic(version: &QuicVersion) -> Dialogue {
    let hello = |kind: u8, rest: &[u8]| {
        [vec![kind], vector(3, &[&b"\x03\x03"[..], &[kind; 32], b"\0", rest].concat())].concat()
    };
    let client = hello(1, b"\0\x02\x13\x01\x01\0\0\x0e\0\0\0\x0a\0\x08\0\0\x05a.org");
    let part = |number, from, to| initial(version, ("client", number), from, &client[from..to]);
    let server = hello(2, b"\x13\x01\0\0\x06\0\x2b\0\x02\x03\x04");
    vec![
        [part(0, 40, client.len()), part(1, 20, 45)].concat(),
        vec![],
        part(2, 0, 20),
        initial(version, ("server", 0), 0, &server),
    ]
}

fn google_quic() -> Dialogue {
    vec![
        b"\xc3Q046\x50weirweir\0\0\0\x01CHLO\x02\0\0\0SNI\0\x05\0\0\0UAID\x07\0\0\0a.orgua"
            .to_vec(),
    ]
}
