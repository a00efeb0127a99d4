//! A flow holds bounded memory, and counts what it leaves out.

use weir_app::{Buffer, Limit};
use weir_wire::Direction::{self, ToClient, ToServer};

use crate::harness::Flow;
use crate::samples::{counting, gzip, response, smb2_write};

const GET: &[u8] = b"GET / HTTP/1.1\r\nHost: h\r\n\r\n";

#[test]
fn endless_input_is_held_in_bounded_memory() {
    let mail = "EHLO a\r\nDATA\r\nContent-Type: a/b; name=c\r\n\r\n";
    let gzip_start = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n\x1f\x8b\x08\0\0\0\0\0\0\0";
    let cases: [(Direction, &[u8], &[u8], Limit); 6] = [
        (ToServer, b"GET /", b"a", Limit::HeadSize),
        (ToServer, b"GET / HTTP/1.1\r\n", b"A: b\r\n", Limit::HeadSize),
        (ToClient, b"HTTP/1.1 200 OK\r\n\r\n", b"body", Limit::BodySize),
        (ToClient, gzip_start, b"\0\0\0\xff\xff", Limit::Decompression),
        (ToServer, mail.as_bytes(), b"one line ", Limit::BodySize),
        (ToServer, b"USER ", b"a", Limit::MessageSize),
    ];
    for (direction, start, unit, limit) in cases {
        let mut flow = Flow::tcp(1);
        flow.feed(direction, start);
        let segment = unit.repeat(8000 / unit.len());
        for _ in 0..150 {
            flow.feed(direction, &segment);
            assert!(flow.app.heap_size() < 600 << 10, "{limit:?}");
        }
        flow.feed(direction, b"\r\n");
        assert!(flow.counters.get(limit) > 0, "{limit:?}");
    }
}

#[test]
fn unanswered_requests_are_all_inspected_and_then_dropped() {
    let mut flow = Flow::tcp(80);
    flow.config.max_transactions = 8;
    for _ in 0..4 {
        flow.feed(ToServer, &GET.repeat(50));
    }
    flow.feed(ToServer, GET);
    assert_eq!(flow.values(Buffer::HttpUri).len(), 201);
    assert_eq!(flow.counters.get(Limit::Transactions), 201 - 8);
}

#[test]
fn the_memory_of_many_open_requests_is_counted_as_they_come_and_go() {
    let request = format!("GET /{} HTTP/1.1\r\nHost: h\r\n\r\n", "a".repeat(10_000));
    let mut flow = Flow::tcp(80);
    let holds = |flow: &Flow, open: usize| {
        let spare = flow.app.heap_size() - open * request.len();
        assert!(spare < (64 << 10) + open * (request.len() + 1000), "{open}: {spare}");
    };
    for open in 1..=60 {
        flow.feed(ToServer, request.as_bytes());
        holds(&flow, open);
    }
    for open in (0..60).rev() {
        flow.feed(ToClient, &response("", b""));
        holds(&flow, open);
    }
}

#[test]
fn a_bomb_is_inflated_only_up_to_the_body_limit() {
    let bomb = response("Content-Encoding: gzip, gzip\r\n", &gzip(&gzip(&vec![0; 1 << 20])));
    let flow = Flow::tcp(80).play(&[GET, &bomb]);
    assert_eq!(flow.values(Buffer::FileData)[0].len(), 100 << 10);
    assert_eq!(flow.counters.get(Limit::BodySize), 1);
}

#[test]
fn a_long_smb_write_is_streamed_whole() {
    let file = counting(200_000);
    let mut flow = Flow::tcp(445);
    for segment in smb2_write(1, &file).chunks(1400) {
        flow.feed(ToServer, segment);
    }
    flow.close();
    assert!(flow.values(Buffer::FileData)[0].as_bytes() == file);
}
