//! HTTP/2, DNS over it, WebSocket and QUIC.

use weir_app::{Buffer, Event, Limit, Protocol, Transport};
use weir_wire::Direction::{self, ToClient, ToServer};

use crate::harness::{Dialogue, Flow};
use crate::samples::web::*;
use crate::samples::{counting, gzip};

fn field(flow: &Flow, name: &'static str, direction: Direction) -> Vec<String> {
    let values = flow.seen.fields.get(&(name, direction)).into_iter().flatten();
    values.map(|value| String::from_utf8_lossy(value).into_owned()).collect()
}

fn in_datagrams(port: u16, dialogue: &Dialogue) -> Flow {
    Flow::new(Transport::Udp, port).play(dialogue)
}

#[test]
fn http2_fills_the_buffers_of_http() {
    let flow = Flow::tcp(8000).play(&http2());
    assert_eq!(flow.values(Buffer::HttpUri), ["/", "/index.html"]);
    assert_eq!(flow.values(Buffer::HttpHost), ["www.example.com"; 2]);
    let unpacked = String::from_utf8(counting(1500)).unwrap();
    assert_eq!(flow.values(Buffer::FileData), ["sent up", &unpacked, "push"]);
    assert_eq!(flow.values(Buffer::FileName), ["/index.html", "/", "/pushed"]);
    assert_eq!(flow.seen.events, []);
}

#[test]
fn the_request_for_h2c_is_answered_on_the_first_stream() {
    let flow = Flow::tcp(80).play(&h2c());
    assert_eq!(flow.app.protocol(), Some(Protocol::Http2));
    assert_eq!(flow.app.original_protocol(), Some(Protocol::Http));
    assert_eq!(flow.values(Buffer::FileName), ["/up"]);
    assert_eq!(flow.values(Buffer::FileData), ["on stream one"]);
    assert_eq!(flow.values(Buffer::HttpUri).last().unwrap(), "/next");
}

#[test]
fn a_dns_message_renames_its_connection() {
    let flow = Flow::tcp(80).play(&doh2());
    let plain = in_datagrams(53, &vec![crate::samples::DNS_QUERY.to_vec()]);
    assert_eq!(flow.app.protocol(), Some(Protocol::Doh2));
    assert_eq!(flow.values(Buffer::DnsQuery), plain.values(Buffer::DnsQuery));
}

#[test]
fn http2_goes_on_after_a_gap_only_within_data() {
    let body = [frame(HEADERS, END_HEADERS, 1, b"\x83"), frame(DATA, END_STREAM, 1, b"abcdef")];
    let start = [opening(), body.concat()].concat();
    for (lost, uris, given_up) in [(6, 1, 0), (7, 0, 1)] {
        let mut flow = Flow::tcp(80);
        flow.feed(ToServer, &start[..start.len() - lost]);
        flow.gap(ToServer, lost as u64);
        flow.feed(ToServer, &get(3, "/behind"));
        assert_eq!(flow.values(Buffer::HttpUri).len(), uris);
        assert_eq!(flow.counters.get(Limit::ParserGaveUp), given_up);
    }
}

#[test]
fn endless_http2_is_held_in_bounded_memory() {
    type Unit = fn(u32) -> Vec<u8>;
    let cases: [(Unit, Limit); 3] = [
        (|index| get(2 * index + 1, "/"), Limit::Transactions),
        (
            |index| frame(if index == 0 { HEADERS } else { CONTINUATION }, 0, 1, &[0; 100]),
            Limit::HeadSize,
        ),
        (|index| frame(DATA, 0, 2 * index + 1, b"x"), Limit::Transactions),
    ];
    for (unit, limit) in cases {
        let mut flow = Flow::tcp(80);
        flow.feed(ToServer, &opening());
        for index in 0..2000 {
            flow.feed(ToServer, &unit(index));
            assert!(flow.app.heap_size() < 1500 << 10, "{limit:?}");
        }
        flow.close();
        assert!(flow.counters.get(limit) > 0, "{limit:?}");
    }
}

#[test]
fn a_header_table_is_repeated_only_as_far_as_the_bytes_sent_pay_for() {
    let requests = |cookie: &[u8], rest: &[u8]| {
        let length = cookie.len() - 127;
        let cookie = [&[0x60, 0x7f, length as u8 | 0x80, (length >> 7) as u8], cookie].concat();
        let mut sent = [opening(), frame(HEADERS, END_HEADERS | END_STREAM, 1, &cookie)].concat();
        let again = |id| frame(HEADERS, END_HEADERS | END_STREAM, id, &[rest, b"\xbe"].concat());
        sent.extend((3..800).step_by(2).flat_map(again));
        let flow = Flow::tcp(80).play(&[sent]);
        (
            flow.seen.events.contains(&Event::Http2CompressionBomb),
            flow.counters.get(Limit::HeadSize),
        )
    };
    assert_eq!(requests(&[b'c'; 4000], b"\x82\x86\x04\x05/path"), (false, 0));
    assert_eq!(requests(&[b'c'; 4000], b""), (true, 1));
}

#[test]
fn streams_that_are_reset_at_once_are_all_inspected() {
    let pair = |id| [get(id, "/"), frame(RST_STREAM, 0, id, b"\0\0\0\x08")].concat();
    let requests: Vec<u8> = (1..2000).step_by(2).flat_map(pair).collect();
    let flow = Flow::tcp(80).play(&[[opening(), requests].concat()]);
    assert_eq!(flow.values(Buffer::HttpUri).len(), 1000);
    assert_eq!((flow.counters.get(Limit::Transactions), flow.seen.events), (0, vec![]));
}

#[test]
fn websocket_messages_are_unmasked_joined_and_inflated() {
    let flow = Flow::tcp(80).play(&websocket());
    let joined = format!("first {}", counting(200).escape_ascii());
    assert_eq!(field(&flow, "websocket.payload", ToServer), ["first ", "ping", &joined]);
    let answers = ["said twice over", "again: said twice over"];
    assert_eq!(field(&flow, "websocket.payload", ToClient), answers);
}

#[test]
fn an_endless_websocket_message_is_held_in_bounded_memory() {
    let mut flow = Flow::tcp(80);
    Direction::BOTH.into_iter().zip(websocket()).for_each(|(to, bytes)| _ = flow.feed(to, &bytes));
    for _ in 0..300 {
        flow.feed(ToServer, &websocket_frame(0, b"", &[0; 1000]));
        assert!(flow.app.heap_size() < 200 << 10);
    }
    assert_eq!(flow.seen.events, [Event::WebSocketReassemblyLimit]);
    assert!(flow.counters.get(Limit::MessageSize) > 0);
}

#[test]
fn a_quic_hello_is_joined_from_packets_in_any_order() {
    for version in [VERSION_1, VERSION_2] {
        let flow = in_datagrams(443, &quic(&version));
        assert_eq!(field(&flow, "quic.sni", ToServer), ["a.org"]);
        assert_eq!(flow.values(Buffer::Ja3String), ["771,4865,0,,"]);
        assert_eq!(flow.values(Buffer::Ja3sString), ["771,4865,43"]);
        assert!(flow.seen.events.is_empty() && flow.app.heap_size() == 0);
    }
}

#[test]
fn away_from_its_ports_quic_must_begin_with_a_full_initial_packet() {
    let protocol = |size| {
        let packet = initial(&VERSION_1, ("client", 0), 0, &vec![1; size]);
        in_datagrams(8443, &vec![packet]).app.protocol()
    };
    assert_eq!([protocol(1200), protocol(100)], [Some(Protocol::Quic), None]);
}

#[test]
fn a_compressed_response_holds_memory_by_what_it_has_sent() {
    let mut flow = Flow::tcp(80);
    flow.feed(ToClient, b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n");
    flow.feed(ToClient, &gzip(&counting(50_000))[..1400]);
    assert!(flow.app.heap_size() < 24 << 10, "{}", flow.app.heap_size());
}
