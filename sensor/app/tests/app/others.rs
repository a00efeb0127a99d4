//! Every protocol but HTTP, and recognition.

use serde_json::json;
use weir_app::Buffer::*;
use weir_app::{Event, Protocol, Transport};
use weir_wire::Direction::{ToClient, ToServer};

use crate::harness::Flow;
use crate::samples::{self, DNS_QUERY};

#[test]
fn recognition_fails_once_both_directions_have() {
    let mut flow = Flow::tcp(80);
    flow.feed(ToServer, &[b'?'; 40]);
    assert!(flow.app.failed_in(ToServer) && !flow.app.failed());
    flow.feed(ToClient, &[b'?'; 40]);
    assert!(flow.app.failed() && !flow.app.wants(ToServer));
    assert_eq!(flow.app.heap_size(), 0);
}

#[test]
fn a_response_names_the_protocol_of_an_unknown_request() {
    let flow = Flow::tcp(80).play(&["BREW /pot HTTP/1.0\r\n\r\n", "HTTP/1.1 418 Teapot\r\n\r\n"]);
    assert_eq!(flow.values(HttpMethod), ["BREW"]);
}

#[test]
fn a_tls_handshake_is_read_across_records_and_then_left_alone() {
    let flow = Flow::tcp(443).play(&samples::tls());
    assert_eq!(flow.values(TlsSni), ["a.org"]);
    assert_eq!(flow.values(Ja3String), ["771,53-47,0-10-11,29,0"]);
    assert_eq!(flow.values(Ja3sString), ["771,47,65281"]);
    assert!(flow.values(Ja4Hash)[0].starts_with("t12d020300_f54dd463d39b_"));
    assert_eq!(flow.values(TlsCertSubject), ["C=FR, OID(2.5.4.97)=x, CN=host"]);
    assert_eq!([flow.values(TlsCertIssuer), flow.values(TlsCertSerial)], [["CN=Root"], ["00:AB"]]);
    assert_eq!(flow.values(TlsCerts)[1], "second");
    let tls = &flow.eve[0]["tls"];
    assert_eq!(
        [&tls["notbefore"], &tls["notafter"], &tls["version"]],
        ["1970-01-02T00:00:00", "2050-01-01T00:00:00", "TLS 1.2"]
    );
    assert!(flow.app.is_encrypted());
    assert_eq!(flow.app.heap_size(), 0);
}

#[test]
fn heartbleed_raises_an_event() {
    let mut dialogue = samples::tls();
    dialogue[2] = b"\x18\x03\x03\0\x03\x01\x40\0".to_vec();
    assert_eq!(Flow::tcp(443).play(&dialogue).seen.events, [Event::TlsOverflowHeartbeatMessage]);
}

#[test]
fn each_ssh_peer_is_fingerprinted_by_its_own_lists() {
    let flow = Flow::tcp(22).play(&samples::ssh());
    assert_eq!(
        [flow.values(SshProto), flow.values(SshSoftware)],
        [["2.0", "1.99"], ["Client_1", "Server-2"]]
    );
    assert_eq!(flow.values(SshHasshString), ["kex;up;macup;zup"]);
    assert_eq!(flow.values(SshHasshServerString), ["kex;down;macdown;zdown"]);
    assert!(flow.app.is_encrypted());
}

#[test]
fn attachments_are_decoded_and_starttls_is_followed() {
    let flow = Flow::tcp(25).play(&samples::smtp());
    assert_eq!(flow.values(FileName), ["one", "two", "three"]);
    assert_eq!(flow.values(FileData), ["abcdefg", "aAb\r\n.c", "chunked"]);
    assert_eq!(
        flow.eve[0],
        json!({"smtp": {"helo": "me", "mail_from": "<a@b>", "rcpt_to": ["<c@d>"]}})
    );
    assert_eq!(
        (flow.app.original_protocol(), flow.values(TlsSni)),
        (Some(Protocol::Smtp), vec!["a.org".into()])
    );
}

#[test]
fn dns_names_are_decompressed() {
    let flow = Flow::tcp(53).play(&samples::dns());
    assert_eq!(flow.values(DnsQuery), ["WWW.org", "a.org", "b.org"]);
    assert_eq!(flow.seen.facts[1], "Dns { opcode: 5 }");
    assert_eq!(flow.eve[2]["dns"]["answer"]["rcode"], "NXDOMAIN");
}

#[test]
fn a_dns_name_that_points_at_itself_raises_an_event() {
    let looping = [&DNS_QUERY[..12], b"\x01a\xc0\x0e\0\x01\0\x01"].concat();
    assert_eq!(
        Flow::new(Transport::Udp, 53).play(&[looping]).seen.events,
        [Event::DnsInfiniteLoop]
    );
}

#[test]
fn a_finished_message_still_describes_its_packet() {
    let mut flow = Flow::new(Transport::Udp, 53);
    flow.feed(ToServer, DNS_QUERY);
    flow.feed(ToServer, DNS_QUERY);
    let (id, eve) = flow.app.current_eve(ToServer).unwrap();
    assert_eq!((id, &eve["dns"]["query"][0]["rrname"]), (1, &json!("WWW.org")));
}

#[test]
fn multicast_dns_is_not_dns() {
    let protocol = |port| Flow::new(Transport::Udp, port).play(&[DNS_QUERY]).app.protocol();
    assert_eq!([5300, 5353].map(protocol), [Some(Protocol::Dns), Some(Protocol::Mdns)]);
}

#[test]
fn only_the_announced_ftp_channel_carries_the_file() {
    let control = Flow::tcp(21).play(&samples::ftp());
    assert_eq!(control.seen.facts, ["Ftp { bounce: true }"]);
    let download = |port| {
        let mut data = Flow::tcp(port);
        data.expectations = control.expectations.clone();
        data.play(&["", "contents"])
    };
    assert_eq!(
        [FileName, FileData].map(|buffer| download(1025).values(buffer)),
        [["a b.txt"], ["contents"]]
    );
    assert_eq!(download(1025).seen.facts, ["FtpData(Retr)"]);
    assert_eq!(download(1026).app.protocol(), None);
}

#[test]
fn rpc_calls_name_the_interface_that_the_server_accepted() {
    let flow = Flow::tcp(135).play(&samples::dcerpc());
    assert_eq!(flow.values(DcerpcStubData), ["refused", "fragments", "result"]);
    assert!(flow.seen.facts[0].contains("interfaces: []"));
    assert!(flow.seen.facts[1].contains("2, 2], version: 3 }], opnum: Some(9)"));
}

#[test]
fn a_whole_rpc_message_asks_for_raw_inspection_except_inside_smb() {
    let bind = &samples::dcerpc()[0];
    let asks = |bytes: &[u8]| Flow::tcp(1).feed(ToServer, bytes).inspect_stream[0];
    assert_eq!([bind, &bind[..30], &samples::smb2_write(1, bind)].map(asks), [true, false, false]);
}

#[test]
fn smb_yields_shares_logons_files_and_rpc_calls() {
    let flow = Flow::tcp(445).play(&samples::smb2());
    let buffers = [SmbNamedPipe, SmbShare, SmbNtlmsspDomain, SmbNtlmsspUser, FileName, FileData];
    assert_eq!(
        buffers.map(|buffer| flow.values(buffer).join("|")),
        [r"\\h\IPC$", r"\\h\C$", "DOM", "me", "a.exe", "MZrest"]
    );
    assert_eq!(flow.values(DcerpcStubData), ["refused", "fragments"]);

    let flow = Flow::tcp(139).play(&samples::smb1());
    assert_eq!(
        [SmbShare, FileName, FileData].map(|buffer| flow.values(buffer)),
        [[r"\h\DOCS"], ["b.txt"], ["text"]]
    );
}

#[test]
fn sip_messages_are_split_into_their_parts() {
    let flow = Flow::new(Transport::Udp, 5060)
        .play(&["INVITE sip:a SIP/2.0\r\nTo: b\r\n\r\nv=0", "SIP/2.0 486 Busy Here\r\n\r\n"]);
    let buffers = [SipMethod, SipUri, SipBody, SipStatCode, SipStatMsg];
    assert_eq!(
        buffers.map(|buffer| flow.values(buffer).join("|")),
        ["INVITE", "sip:a", "v=0", "486", "Busy Here"]
    );
    assert_eq!(flow.values(SipHeader)[0], "To: b\r\n");
}
