//! Each keyword of mail, FTP, SIP, DNS and TLS, with a hit and a near miss.

#[allow(dead_code)]
#[path = "engine/traffic.rs"]
mod traffic;

use std::collections::BTreeSet;
use std::sync::Arc;

use traffic::{Capture, Peers, host, server};
use weir_detect::Detector;
use weir_engine::{Engine, Rules, Settings};
use weir_proto::hit::Kind;
use weir_rules::RuleSet;

/// Each row is a rule's keywords with `{}` in them, what makes it match, and what does not.
fn check(port: u16, messages: &[&[u8]], rows: &[(&str, &str, &str)]) {
    let options =
        rows.iter().flat_map(|(form, hit, miss)| [hit, miss].map(|v| form.replace("{}", v)));
    let options: Vec<_> = options.collect();
    let rule = |(options, sid): (&String, u32)| {
        format!("alert tcp any any -> any any ({options}; sid:{sid};)\n")
    };
    let set = RuleSet::parse(&options.iter().zip(1..).map(rule).collect::<String>());
    let detector = Detector::compile(&set, None, &Default::default()).unwrap();
    assert_eq!([set.skipped(), detector.skipped()].concat(), []);

    let mut peers = Peers::new(host(1, 3000), server(port), 1);
    let capture = Capture::of([peers.converse(messages, 1000), peers.play(">FA <FA >A")].concat());
    let rules = Rules { detector: Arc::new(detector), tag: 1, primary: true };
    let (mut engine, mut hits) = (Engine::new(&Settings::default(), rules), Vec::new());
    engine.inspect_batch(&capture.placed(b"secret"), &mut hits);
    engine.finish(capture.now, &mut hits);

    let fired = hits.iter().filter_map(|hit| match &hit.kind {
        Some(Kind::Rule(found)) => Some(&options[found.sid as usize - 1]),
        _ => None,
    });
    assert_eq!(fired.collect::<BTreeSet<_>>(), options.iter().step_by(2).collect());
}

/// The same for buffers, with all of a value and something else.
fn check_buffers(port: u16, messages: &[&[u8]], rows: &[(&str, &str, &str)]) {
    let form = |name| format!(r#"{name}; content:"{{}}"; startswith; endswith"#);
    let forms: Vec<_> = rows.iter().map(|(name, ..)| form(name)).collect();
    let rows: Vec<_> =
        forms.iter().zip(rows).map(|(form, row)| (&form[..], row.1, row.2)).collect();
    check(port, messages, &rows);
}

#[test]
fn mail() {
    let envelope = b"EHLO me\r\nMAIL FROM:<a>\r\nRCPT TO:<b>\r\nRCPT TO:<c>\r\nDATA\r\n";
    let message = b"Received: one\r\nReceived: two\r\nFrom: f\r\nTo: t\r\nCc: c\r\nSubject: a\r\n b\r\n\
        Date: d\r\nMessage-ID: i\r\nX-Mailer: x\r\n\r\nFrom: body\r\nsee http://a.org/b now\r\n.\r\n";
    let rows = [
        ("smtp.helo", "me", "m"),
        ("smtp.mail_from", "<a>", "<b>"),
        ("smtp.rcpt_to", "<c>", "<a>"),
        ("email.received", "two", "onetwo"),
        ("email.from", "f", "body"),
        ("email.to", "t", "c"),
        ("email.cc", "c", "t"),
        ("email.subject", "a b", "a"),
        ("email.date", "d", "i"),
        ("email.message_id", "i", "d"),
        ("email.x_mailer", "x", "d"),
        ("email.url", "a.org/b", "a.org/b now"),
    ];
    check_buffers(
        25,
        &[envelope, b"250 a\r\n250 b\r\n250 c\r\n250 d\r\n354 e\r\n", message],
        &rows,
    );
}

#[test]
fn ftp() {
    let talk: [&[u8]; 4] = [b"user me\r\n", b"331 more\r\n", b"EPSV\r\n", b"229 ok (|||2000|)\r\n"];
    let buffers = [
        ("ftp.command", "USER", "me"),
        ("ftp.command_data", "me", "USER"),
        ("ftp.reply", "more", "331 more"),
        ("ftp.completion_code", "229", "2000"),
    ];
    check_buffers(21, &talk, &buffers);
    let tests = [
        ("ftp.mode:{}", "passive", "active"),
        ("ftp.dynamic_port:{}", "1999-2001", ">2000"),
        ("ftp.reply_received:{}", "yes", "no"),
    ];
    check(21, &talk, &tests);
}

#[test]
fn sip() {
    let request =
        b"BYE sip:a SIP/2.0\r\nf: me\r\nTo: you\r\nVia: one\r\nv: two\r\nUser-Agent: u\r\n\
        c: a/b\r\nContent-Length: 2\r\n\r\nhi";
    let rows = [
        ("sip.from", "me", "you"),
        ("sip.to", "you", "me"),
        ("sip.via", "two", "u"),
        ("sip.user_agent", "u", "one"),
        ("sip.content_type", "a/b", "2"),
        ("sip.content_length", "2", "hi"),
    ];
    check_buffers(7, &[request], &rows);
    check(7, &[request], &[(r#"frame:sip.pdu; content:"{}"; endswith"#, "hi", "BYE")]);
}

#[test]
fn dns() {
    let record = |name: &[u8], kind: u8, data: &[u8]| {
        [name, &[0, kind, 0, 1, 0, 0, 0, 9, 0, data.len() as u8], data].concat()
    };
    let query = b"\0\x13\0\x07\x01\0\0\x01\0\0\0\0\0\0\x01q\0\0\x01\0\x01";
    let answer = [
        &b"\0\x07\x81\x83\0\x01\0\x01\0\x01\0\x01"[..],
        &query[14..],
        &record(b"\x01a\0", 5, b"\x05alias\0"),
        &record(b"\x01b\0", 2, b"\xc0\x0c"),
        &record(b"\x01c\0", 1, b"1234"),
    ]
    .concat();
    let talk = [&query[..], &[&[0, answer.len() as u8], &answer[..]].concat()];
    let buffers = [
        ("dns.queries.rrname", "q", "a"),
        ("dns.answers.rrname", "a", "alias"),
        ("dns.authorities.rrname", "b", "c"),
        ("dns.additionals.rrname", "c", "b"),
        ("dns.response.rrname", "alias", "1234"),
    ];
    check_buffers(53, &talk, &buffers);
    let tests = [
        ("dns.rcode:{}", "NXDOMAIN", "2"),
        ("flow:to_client; dns.rrtype:{}", "CNAME", "A"),
        (r#"frame:dns.pdu; content:"{}"; startswith"#, "|00 07|", "|00 13|"),
    ];
    check(53, &talk, &tests);
}

#[test]
fn tls() {
    let sized =
        |width: usize, bytes: &[u8]| [&bytes.len().to_be_bytes()[8 - width..], bytes].concat();
    let der = |tag: u8, bytes: &[u8]| [&[tag], &sized(1, bytes)[..]].concat();
    let record = |kind: u8, body: &[u8]| {
        [&b"\x16\x03\x03"[..], &sized(2, &[&[kind], &sized(3, body)[..]].concat())].concat()
    };
    let alpn = b"\0\x10\0\x08\0\x06\x02h2\x02h3";
    let hello = [&b"\x03\x03"[..], &[7; 32], b"\0\0\x02\0\x2f\x01\0", &sized(2, alpn)].concat();
    let names = der(0x30, &[der(0x82, b"a.org"), der(0x87, &[10, 0, 0, 1])].concat());
    let extension = der(0x30, &[der(6, b"\x55\x1d\x11"), der(4, &names)].concat());
    let fields = [der(2, &[1]), der(0x30, b"").repeat(5), der(0xa3, &der(0x30, &extension))];
    let chain = sized(3, &sized(3, &der(0x30, &der(0x30, &fields.concat()))));
    let rows = [
        ("tls.alpn", "h3", "h2h3"),
        ("tls.subjectaltname", "a.org", "b.org"),
        ("tls.subjectaltname", "10.0.0.1", "10.0.0.2"),
    ];
    check_buffers(443, &[&record(1, &hello), &record(11, &chain)], &rows);
}
