//! HTTP/1.

use serde_json::json;
use weir_app::Buffer::*;
use weir_app::{Event, Protocol, Transport};
use weir_wire::Direction::{ToClient, ToServer};

use crate::harness::Flow;
use crate::samples::{self, counting, gzip, response, texts};

const GET: &[u8] = b"GET / HTTP/1.1\r\nHost: h\r\n\r\n";

#[test]
fn pipelined_messages_are_paired_and_decoded() {
    let flow = Flow::tcp(8080).play(&samples::http());
    assert_eq!(flow.values(HttpUri), ["/b", "/up"]);
    assert_eq!(flow.values(HttpHost), ["example.org", "h"]);
    assert_eq!(flow.values(HttpCookie), ["a, b"]);
    assert_eq!(flow.values(HttpHeader)[0], "Host: Example.org:8080\r\nX: 1 2\r\n");
    assert_eq!(flow.values(HttpHeaderNames)[0], "\r\nHost\r\nCookie\r\nX\r\n\r\n");
    assert_eq!(
        flow.values(HttpRequestHeader)[..3],
        ["Host: Example.org:8080", "Cookie: a, b", "X: 1 2"]
    );
    assert_eq!(flow.values(HttpStatCode), ["200", "404"]);
    assert_eq!(flow.values(FileName), ["a;b.txt", "/b", "/up"]);
    let page = String::from_utf8(counting(3000)).unwrap();
    assert_eq!(
        flow.values(FileData),
        [&("x".repeat(1500) + "\r\n--Bx\r\n"), &page, "until the close"]
    );
    assert_eq!(flow.seen.events, [Event::HttpRequestHeaderRepetition]);
    let last = json!({"http": {"hostname": "h", "url": "/up", "http_method": "POST", "protocol": "HTTP/1.1", "status": 404, "length": 15}});
    assert_eq!(flow.eve.last(), Some(&last));
}

#[test]
fn targets_are_normalised_as_in_suricata() {
    for (raw, normal) in [
        (r"/a\b//c/./d/x/../e", "/a/b/c/d/e"),
        ("/a%2f%5cb%41%zz%4", "/a/bA%zz%4"),
        ("/%u0041%u2215%uff22%u0106%u4e2d", "/A/BC?"),
        ("/c/%c0%ae%c0%ae/%c3%a9%e9x", "/\u{e9}?x"),
        ("/../../a/b/../", "/a"),
        ("/%2541", "/%41"),
        ("/a+b?c+%20/../%u0041#%42", "/a+b?c+ /../%u0041#B"),
        ("http://user@Host:81/p?q", "/p?q"),
    ] {
        let flow = Flow::tcp(80).play(&[format!("GET {raw} HTTP/1.1\r\n\r\n")]);
        assert_eq!(
            (flow.values(HttpUriRaw), flow.values(HttpUri)),
            (vec![raw.into()], vec![normal.into()])
        );
    }
}

#[test]
fn bodies_are_decoded_whatever_their_label_says() {
    let packed = gzip(b"text");
    let raw_deflate = &packed[10..packed.len() - 8];
    for (coding, body) in [
        ("deflate", &packed[..]),
        ("gzip", raw_deflate),
        ("gzip, gzip", &gzip(&packed)),
        ("gzip", b"text"),
        ("gzip", b"MZ text"),
        ("deflate", &[&counting(900)[..], b"text"].concat()),
    ] {
        let flow =
            Flow::tcp(80).play(&[GET, &response(&format!("Content-Encoding: {coding}\r\n"), body)]);
        let plain = if body.ends_with(b"text") { body } else { b"text" };
        assert_eq!(flow.values(HttpResponseBody)[0].as_bytes(), plain, "{coding}");
    }
}

#[test]
fn only_a_bare_101_ends_http() {
    let play = |fields| {
        Flow::tcp(80)
            .play(&["GET / HTTP/1.0\r\n\r\n", &format!("HTTP/1.1 101 Go\r\n{fields}\r\nnext")])
            .values(FileData)
    };
    assert_eq!(["", "Content-Length: 4\r\n"].map(play), [&[][..], &["next"]]);
}

#[test]
fn a_response_to_head_has_no_body() {
    let answers = "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nHTTP/1.1 404 No\r\n\r\n";
    let flow = Flow::tcp(80).play(&["HEAD / HTTP/1.0\r\n\r\nGET / HTTP/1.0\r\n\r\n", answers]);
    assert_eq!(flow.values(HttpStatCode), ["200", "404"]);
}

#[test]
fn a_refused_upload_does_not_swallow_the_next_request() {
    let upload = "PUT /a HTTP/1.0\r\nExpect: 100-continue\r\nContent-Length: 99\r\n\r\n";
    let flow = Flow::tcp(80).play(&[
        upload,
        "HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n",
        "GET /b HTTP/1.0\r\n\r\n",
    ]);
    assert_eq!(flow.values(HttpUri), ["/a", "/b"]);
}

#[test]
fn a_response_without_a_status_line_is_all_body() {
    assert_eq!(
        Flow::tcp(80).play(&["GET /old\r\n", "<html>\nold"]).values(FileData),
        ["<html>\nold"]
    );
}

#[test]
fn connect_leads_into_a_tunnel_only_if_granted() {
    let mut granted = texts(&["CONNECT a.org:443 HTTP/1.0\r\n\r\n", "HTTP/1.1 200 OK\r\n\r\n"]);
    granted[0].extend(&samples::tls()[0]);
    let flow = Flow::tcp(3128).play(&granted);
    assert_eq!(
        (flow.app.original_protocol(), flow.app.protocol()),
        (Some(Protocol::Http), Some(Protocol::Tls))
    );
    assert_eq!([flow.values(HttpHost), flow.values(TlsSni)], [["a.org"]; 2]);

    let refused =
        ["CONNECT a:1 HTTP/1.0\r\n\r\nGET /next HTTP/1.0\r\n\r\n", "HTTP/1.1 403 No\r\n\r\n"];
    assert_eq!(Flow::tcp(3128).play(&refused).values(HttpMethod), ["CONNECT", "GET"]);
}

#[test]
fn parsing_goes_on_after_gaps() {
    let mut flow = Flow::tcp(80);
    flow.feed(ToServer, b"POST /1 HTTP/1.0\r\nContent-Length: 9\r\n\r\nab");
    flow.gap(ToServer, 5);
    flow.feed(ToServer, b"cdGET /2 HTTP/1.0\r\nUser-Agent: cu");
    flow.gap(ToServer, 5);
    flow.feed(ToServer, b"rest: of it\r\n\r\n");
    flow.feed(ToServer, b"GET /3 HTTP/1.0\r\n\r\n");
    assert_eq!(flow.values(HttpUri), ["/1", "/2", "/3"]);
    assert_eq!([flow.values(HttpRequestBody), flow.values(HttpUserAgent)], [["abcd"], ["cu"]]);
}

#[test]
fn a_flow_picked_up_at_a_response_is_reversed() {
    let mut flow = Flow::new(Transport::TcpMidstream, 40_001);
    assert!(flow.feed(ToServer, &response("", b"body")).reversed);
    assert_eq!(flow.app.protocol_of(ToClient), Some(Protocol::Http));
    assert_eq!(flow.values(HttpResponseBody), ["body"]);
    assert_eq!(flow.seen.events, [Event::HttpUnmatchedResponse]);
}

#[test]
fn oddities_raise_their_event_alone() {
    for (fields, event) in [
        ("Authorization: NTLM x\r\n\r\n", Event::HttpAuthUnrecognized),
        ("Transfer-Encoding: odd\r\n\r\n", Event::HttpInvalidRequestTransferEncoding),
        ("A: 1\r\nA: 2\r\n\r\n", Event::HttpRequestHeaderRepetition),
        ("Transfer-Encoding: chunked\r\n\r\n0;x\r\n\r\n", Event::HttpRequestChunkExtension),
        ("Transfer-Encoding: chunked\r\n\r\nzz\r\n", Event::HttpInvalidRequestChunkLen),
        ("no colon\r\n\r\n", Event::HttpRequestFieldMissingColon),
        ("\r\nstray=bytes", Event::HttpRequestBodyUnexpected),
    ] {
        let flow = Flow::tcp(80).play(&[format!("POST / HTTP/1.1\r\nHost: [::1]:80\r\n{fields}")]);
        assert_eq!(flow.seen.events, [event]);
    }
}
