//! `quic` in EVE.

use weir_eve::Json;

use super::{Handshake, fields};
use crate::protocols::tls::hello::{self, Hello};
use crate::transaction::At;

#[rustfmt::skip]
const EXTENSIONS: &[(u16, &str)] = &[
    (0, "server_name"), (1, "max_fragment_length"), (5, "status_request"),
    (10, "supported_groups"), (11, "ec_point_formats"), (13, "signature_algorithms"),
    (15, "heartbeat"), (16, "alpn"), (17, "status_request_v2"),
    (18, "signed_certificate_timestamp"), (19, "client_certificate_type"),
    (20, "server_certificate_type"), (21, "padding"), (22, "encrypt_then_mac"),
    (23, "extended_master_secret"), (27, "compress_certificate"), (28, "record_size_limit"),
    (34, "delegated_credentials"), (35, "session_ticket"), (41, "pre_shared_key"),
    (42, "early_data"), (43, "supported_versions"), (44, "cookie"), (45, "psk_key_exchange_modes"),
    (47, "certificate_authorities"), (48, "oid_filters"), (49, "post_handshake_auth"),
    (50, "signature_algorithms_cert"), (51, "key_share"), (57, "quic_transport_parameters"),
    (65281, "renegotiation_info"),
];

/// Rules see QUIC on any port, but as in Suricata only that on its own is logged.
pub(super) fn record(quic: &Handshake, at: At, json: &mut Json) {
    if quic.on_port {
        write(quic, at, json);
    }
}

pub(super) fn write(quic: &Handshake, at: At, json: &mut Json) {
    json.object("quic", |json| {
        json.put("version", format_args!("{}", quic.version));
        json.put("sni", fields::server_name(quic, at)).put("ua", fields::user_agent(quic, at));
        json.objects("cyu", fields::cyu(quic, at), |json, text| {
            json.put("hash", fields::cyu_hash(quic, at)).put("string", text);
        });
        let Some(hello) = quic.hello(at.direction) else { return };
        json.object(["ja3", "ja3s"][at.direction.index()], |json| {
            json.put("hash", fields::ja3_hash(quic, at)).put("string", fields::ja3(quic, at));
        });
        json.put("ja4", fields::ja4(quic, at));
        let mut described = Vec::new();
        json.objects("extensions", hello.extensions(), |json, (kind, _)| {
            let name = EXTENSIONS.iter().find(|(known, _)| *known == kind).map(|&(_, name)| name);
            json.put("name", name).put("type", kind);
            // A hello that repeats a long extension must not multiply its record.
            if name.is_some() && !described.contains(&kind) {
                described.push(kind);
                values(hello, kind, json);
            }
        });
    });
}

fn values(hello: Hello, extension: u16, json: &mut Json) {
    let key = "values";
    match extension {
        hello::SERVER_NAME => json.list(key, hello.server_name(&mut Vec::new())),
        hello::ALPN => json.list(key, hello.protocols()),
        hello::SIGNATURE_ALGORITHMS => {
            json.list(key, hello::values(hello.list(extension, 2)).map(|id| id.to_string()))
        }
        hello::SUPPORTED_VERSIONS => json.list(key, hello.versions().map(version_name)),
        _ => json,
    };
}

fn version_name(version: u16) -> String {
    match version {
        0x0301..=0x0304 => format!("Tls1{}", version - 0x0301),
        _ => format!("{version:#06x}"),
    }
}
