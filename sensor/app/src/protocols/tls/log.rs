//! `tls` in EVE.

use chrono::DateTime;
use weir_eve::Json;
use weir_wire::Direction::{ToClient, ToServer};

use super::session::{Detail, Peer};
use super::x509::Certificate;
use super::{SSL_2, Session, TLS_1_3};
use crate::cut::non_empty;
use crate::transaction::At;

pub(super) fn record(tls: &Session, at: At, json: &mut Json) {
    let [client, server] = tls.peers.each_ref().map(|peer| peer.version);
    let has_hello = tls.hello(ToServer).or(tls.hello(ToClient)).is_some();
    if has_hello || [client, server].contains(&SSL_2) {
        write(tls, if server == 0 { client } else { server }, at, json);
    }
}

/// The version is `UNDETERMINED` until the server has spoken.
pub(super) fn alert(tls: &Session, at: At, json: &mut Json) {
    write(tls, tls.peers[1].version, at, json);
}

fn write(tls: &Session, spoken: u16, at: At, json: &mut Json) {
    let [client, server] = &tls.peers;
    json.object("tls", |json| {
        certificate(server, json);
        let names = server.certificate().into_iter().flat_map(Certificate::alternative_names);
        json.list("subjectaltname", names.map(|name| name.into_owned()));
        json.flag("session_resumed", tls.is_resumed()).put("sni", tls.server_name());
        version(spoken, json);
        for (key, direction) in [("ja3", ToServer), ("ja3s", ToClient)] {
            json.object(key, |json| {
                json.put("hash", tls.ja3_hash(direction, at.scratch));
                json.put("string", tls.ja3(direction, at.scratch));
            });
        }
        json.put("ja4", tls.ja4(at.scratch));
        for (key, direction) in [("client_alpns", ToServer), ("server_alpns", ToClient)] {
            json.list(key, tls.hello(direction).into_iter().flat_map(|hello| hello.protocols()));
        }
        json.put("from_proto", tls.previous.map(crate::Protocol::name));
        json.object("client", |json| certificate(client, json));
    });
}

fn certificate(peer: &Peer, json: &mut Json) {
    let Some(certificate) = peer.certificate() else { return };
    let mut text = Vec::with_capacity(256);
    for (key, detail) in [
        ("subject", Detail::Subject),
        ("issuerdn", Detail::Issuer),
        ("serial", Detail::Serial),
        ("fingerprint", Detail::Fingerprint),
    ] {
        text.clear();
        peer.write_of(&certificate, detail, &mut text);
        json.put(key, non_empty(&text));
    }
    let Some(validity) = peer.validity else { return };
    for (key, seconds) in [("notbefore", validity.not_before), ("notafter", validity.not_after)] {
        if let Some(date) = DateTime::from_timestamp(seconds, 0) {
            json.put(key, format_args!("{:?}", date.naive_utc()));
        }
    }
}

fn version(version: u16, json: &mut Json) {
    let (key, draft) = ("version", version & 0xff);
    match version {
        0 => json.put(key, "UNDETERMINED"),
        SSL_2 => json.put(key, "SSLv2"),
        0x0300 => json.put(key, "SSLv3"),
        0x0301 => json.put(key, "TLSv1"),
        0x0302..=TLS_1_3 => json.put(key, format_args!("TLS 1.{}", version - 0x0301)),
        0x7f00..=0x7f0f => json.put(key, "TLS 1.3 draft-<16"),
        0x7f10..=0x7fff => json.put(key, format_args!("TLS 1.3 draft-{draft}")),
        0xfb00..=0xfbff => json.put(key, format_args!("TLS 1.3 draft-{draft}-fb")),
        _ => json.put(key, format_args!("{version:#06x}")),
    };
}
