//! One file for each way in which a file can travel.

use std::io::Read;

use rand::{RngCore, SeedableRng, rngs::StdRng};

use crate::traffic::{Capture, Peers, host, server};

/// The name and size of each file that [`everything`] carries whole.
pub const FILES: [(&str, usize); 12] = [
    ("/plain.txt", 20_000),
    ("/after-the-depth.txt", 300),
    ("/gzip.txt", 60_000),
    ("/zstd.txt", 30_000),
    ("first.txt", 3000),
    ("second.txt", 12_000),
    ("/ranged.txt", 25_000),
    ("mail.txt", 11_000),
    ("ftp.txt", 13_000),
    ("read.txt", 6000),
    ("written.txt", 6001),
    ("compound.txt", 500),
];

pub fn content(size: usize) -> Vec<u8> {
    let lines = (0u64..).flat_map(|n| format!("<{}> ", 1 + n * n % 9973).into_bytes());
    b"START".iter().copied().chain(lines).take(size).collect()
}

fn get(path: &str) -> Vec<u8> {
    format!("GET {path} HTTP/1.1\r\nHost: h\r\n\r\n").into()
}

fn message(start: &str, fields: &str, body: &[u8]) -> Vec<u8> {
    [format!("{start}\r\n{fields}Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

fn ok(fields: &str, body: &[u8]) -> Vec<u8> {
    message("HTTP/1.1 200 OK", fields, body)
}

fn range(file: &[u8], start: usize, end: usize) -> Vec<u8> {
    let field = format!("Content-Range: bytes {start}-{}/{}\r\n", end - 1, file.len());
    message("HTTP/1.1 206 Partial Content", &field, &file[start..end])
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(plain, Default::default()).read_to_end(&mut packed).unwrap();
    packed
}

fn upload() -> Vec<u8> {
    let part = |name: &str, size| {
        let head = format!("--B\r\nContent-Disposition: form-data; filename={name}\r\n\r\n");
        [head.as_bytes(), &content(size), b"\r\n"].concat()
    };
    let body =
        [part("first.txt", 3000), part("second.txt", 12_000), b"--B--".into(), vec![0; 3000]]
            .concat();
    message(
        "POST /up HTTP/1.1",
        "Host: h\r\nContent-Type: multipart/form-data; boundary=B\r\n",
        &body,
    )
}

fn mail() -> Vec<u8> {
    let head = "Content-Type: multipart/mixed; boundary=B\r\n\r\n--B\r\n\
                Content-Transfer-Encoding: quoted-printable\r\n\
                Content-Disposition: attachment; filename=mail.txt\r\n\r\n";
    let lines = content(11_000).chunks(70).collect::<Vec<_>>().join(&b"=\r\n"[..]);
    [head.as_bytes(), &lines, b"\r\n--B--\r\n.\r\n"].concat()
}

/// One SMB 2 command: its header, 96 bytes with `fields` at their offsets, and `data`.
fn command(code: u8, id: u8, flags: u8, fields: &[(usize, &[u8])], data: &[u8]) -> Vec<u8> {
    let mut bytes = [&b"\xfeSMB"[..], &[0; 156], data].concat();
    (bytes[12], bytes[16], bytes[24]) = (code, flags, id);
    for (offset, field) in fields {
        bytes[64 + offset..][..field.len()].copy_from_slice(field);
    }
    bytes
}

fn compound(commands: &[Vec<u8>]) -> Vec<u8> {
    let mut all = commands.concat();
    let mut start = 0;
    for command in &commands[..commands.len() - 1] {
        all[start + 20..][..4].copy_from_slice(&(command.len() as u32).to_le_bytes());
        start += command.len();
    }
    [&(all.len() as u32).to_be_bytes()[..], &all].concat()
}

fn smb() -> Vec<Vec<u8>> {
    const RELATED: u8 = 4;
    let alone = |command: Vec<u8>| compound(&[command]);
    let create = |id, name: &str| {
        let wide: Vec<u8> = name.encode_utf16().flat_map(u16::to_le_bytes).collect();
        command(5, id, 0, &[(44, &[160, 0, wide.len() as u8])], &wide)
    };
    let created = |id, size: u64| command(5, id, 1, &[(48, &size.to_le_bytes()), (64, &[id])], b"");
    let block = |code, id, flags, handle, offset: usize, data: &[u8]| {
        let (length, offset) = ((data.len() as u32).to_le_bytes(), (offset as u64).to_le_bytes());
        command(code, id, flags, &[(2, &[160]), (4, &length), (8, &offset), (16, &[handle])], data)
    };
    let close = |id, flags, handle| command(6, id, flags, &[(8, &[handle])], b"");
    let (read, written, order) = (content(6000), content(6001), [2, 0, 1]);
    let piece = |file: &[u8], n: u8| file.chunks(2500).nth(n.into()).unwrap().to_vec();
    let at = |n: u8| usize::from(n) * 2500;
    vec![
        [alone(create(1, "read.txt")), alone(create(2, "written.txt"))].concat(),
        [alone(created(1, 6000)), alone(created(2, 0))].concat(),
        [order.map(|n| alone(block(8, 10 + n, 0, 1, at(n), b""))).concat(), alone(close(20, 0, 1))]
            .concat(),
        [
            order.map(|n| alone(block(8, 10 + n, 1, 0, 0, &piece(&read, n)))).concat(),
            alone(close(20, 1, 0)),
        ]
        .concat(),
        [
            order.map(|n| alone(block(9, 30 + n, 0, 2, at(n), &piece(&written, n)))).concat(),
            alone(close(40, 0, 2)),
        ]
        .concat(),
        alone(close(40, 1, 0)),
        compound(&[
            create(50, "compound.txt"),
            block(8, 51, RELATED, 255, 0, b""),
            close(52, RELATED, 255),
        ]),
        compound(&[created(50, 500), block(8, 51, 1, 0, 0, &content(500)), close(52, 1, 0)]),
    ]
}

fn connect(capture: &mut Capture, ports: (u16, u16), messages: &[Vec<u8>], segment: usize) {
    let mut peers = Peers::new(host(1, ports.0), server(ports.1), 1000);
    capture
        .extend(peers.converse(&messages.iter().map(Vec::as_slice).collect::<Vec<_>>(), segment));
    capture.extend(peers.play(">FA <FA >A"));
}

fn texts(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|&text| text.into()).collect()
}

pub fn everything() -> Capture {
    let (ranged, mut damaged) = (content(25_000), gzip(&content(5000)));
    *damaged.last_mut().unwrap() ^= 1;
    let zstd = zstd::encode_all(&content(30_000)[..], 1).unwrap();
    let greeting = ["", "220 s\r\n", "EHLO c\r\n", "250 s\r\n", "DATA\r\n", "354 go\r\n"];
    let logon = ["", "220 s (FTP)\r\n", "USER a\r\n", "230 in\r\n", "PASV\r\n"];
    let retrieval =
        ["227 Entering Passive Mode (198,51,100,1,8,0)\r\n", "RETR ftp.txt\r\n", "150 go\r\n"];
    let connections = [
        (
            80,
            vec![
                get("/plain.txt"),
                ok("", &content(20_000)),
                get("/after-the-depth.txt"),
                ok("", &content(300)),
            ],
        ),
        (80, vec![get("/gzip.txt"), ok("Content-Encoding: gzip\r\n", &gzip(&content(60_000)))]),
        (80, vec![get("/damaged.txt"), ok("Content-Encoding: gzip\r\n", &damaged)]),
        (80, vec![get("/zstd.txt"), ok("Content-Encoding: zstd\r\n", &zstd)]),
        (80, vec![upload(), ok("", b""), get("/next"), ok("", b"")]),
        (80, vec![get("/ranged.txt"), range(&ranged, 12_000, 25_000)]),
        (
            80,
            vec![
                get("/ranged.txt"),
                range(&ranged, 0, 3000),
                get("/ranged.txt"),
                range(&ranged, 2000, 12_000),
            ],
        ),
        (25, [texts(&greeting), vec![mail(), b"250 ok\r\n".into()]].concat()),
        (21, texts(&[&logon[..], &retrieval].concat())),
        (2048, vec![Vec::new(), content(13_000)]),
        (445, smb()),
    ];
    let mut capture = Capture::default();
    for ((port, messages), number) in connections.into_iter().zip(40_000..) {
        connect(&mut capture, (number, port), &messages, 900);
    }
    capture
}

pub fn long_zstd_download() -> (Capture, usize) {
    let (mut capture, mut noise) = (Capture::default(), vec![0; 1500 << 10]);
    StdRng::seed_from_u64(1).fill_bytes(&mut noise);
    let response = ok("Content-Encoding: zstd\r\n", &zstd::encode_all(&noise[..], 1).unwrap());
    connect(&mut capture, (40_000, 80), &[get("/long"), response], 30_000);
    (capture, noise.len())
}

/// Many clients, each of which fetches the middle of one file.
pub fn lonely_ranges() -> Capture {
    let (mut capture, file) = (Capture::default(), content(100_000));
    for client in 0..60 {
        let mut peers = Peers::new(host(client, 40_000), server(80), 1000);
        capture.extend(peers.converse(&[&get("/a"), &range(&file, 10, 60_000)], 30_000));
        capture.extend(peers.play(">FA <FA >A"));
    }
    capture
}

/// Reads through a handle whose opening was not seen: the end of a file, and then its start.
pub fn backward_reads() -> Capture {
    let read = |id, flags, offset: u64, data: &[u8]| {
        let (length, offset) = ([data.len() as u8], offset.to_le_bytes());
        compound(&[command(8, id, flags, &[(2, &[160]), (4, &length), (8, &offset)], data)])
    };
    let messages = [
        read(1, 0, 5000, b""),
        read(1, 1, 0, b"late"),
        read(2, 0, 0, b""),
        read(2, 1, 0, b"early"),
    ];
    let mut capture = Capture::default();
    connect(&mut capture, (40_000, 445), &messages, 900);
    capture
}
