//! `pgsql` in EVE.

use weir_eve::{Binary, Json};

use super::exchange::{Exchange, Request};
use super::{SASL, SASL_CONTINUE};
use crate::cut::{Reader, split_once};
use crate::transaction::At;

/// The fields of an error or a notice, apart from its message.
#[rustfmt::skip]
const REPORT_FIELDS: &[(u8, &str)] = &[
    (b'S', "severity_localizable"), (b'V', "severity_non_localizable"), (b'C', "code"),
    (b'D', "detail"), (b'H', "hint"), (b'P', "position"), (b'p', "internal_position"),
    (b'q', "internal_query"), (b'W', "where"), (b's', "schema_name"), (b't', "table_name"),
    (b'c', "column_name"), (b'd', "data_type"), (b'n', "constraint_name"), (b'F', "file"),
    (b'L', "line"), (b'R', "routine"),
];

const MD5_PASSWORD: u32 = 5;

fn strings(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|&byte| byte == 0)
}

fn pairs(bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut strings = strings(bytes);
    std::iter::from_fn(move || Some((strings.next().filter(|s| !s.is_empty())?, strings.next()?)))
}

fn parameter(json: &mut Json, (name, value): (&[u8], &[u8])) {
    let name = match name {
        b"DateStyle" => "date_style".into(),
        b"IntervalStyle" => "interval_style".into(),
        b"TimeZone" => "time_zone".into(),
        _ => String::from_utf8_lossy(name),
    };
    json.put(&name, Binary(value));
}

/// As in Suricata, prepared statements have no records.
pub(super) fn record(exchange: &Exchange, at: At, json: &mut Json) {
    if !matches!(exchange.request, Request::None | Request::Prepare(_)) {
        describe(exchange, at, json);
    }
}

pub(super) fn describe(exchange: &Exchange, at: At, json: &mut Json) {
    json.object("pgsql", |json| {
        json.put("tx_id", at.id.wrapping_add(1));
        json.object("request", |json| request(&exchange.request, json));
        json.object("response", |json| response(exchange, json));
    });
}

fn backend_key(mut key: Reader, json: &mut Json) {
    json.put("process_id", key.be32()).put("secret_key", key.be32());
}

fn request(request: &Request, json: &mut Json) {
    match request {
        Request::None => json,
        Request::Tls => json.put("message", "SSL Request"),
        Request::Gssapi => json.put("message", "GSSENC Request"),
        Request::Cancel(key) => {
            backend_key(Reader(key), json.put("message", "cancel_request"));
            json
        }
        Request::Startup(body) => {
            let mut reader = Reader(body);
            let [major, minor] = [(); 2].map(|()| reader.be16().unwrap_or(0));
            json.put("protocol_version", format_args!("{major}.{minor}"));
            json.object("startup_parameters", |json| {
                let is_user = |(name, _): &(&[u8], &[u8])| *name == b"user";
                json.put("user", pairs(reader.0).find(is_user).map(|(_, user)| Binary(user)));
                json.objects(
                    "optional_parameters",
                    pairs(reader.0).filter(|p| !is_user(p)),
                    parameter,
                );
            })
        }
        Request::Password => json.put("password_redacted", true),
        Request::SaslStart(body) => {
            let (mechanism, rest) = split_once(body, 0).unwrap_or_default();
            let (name, shown) = match mechanism {
                b"SCRAM-SHA-256" => (&b"scram_SHA256"[..], true),
                b"SCRAM-SHA-256-PLUS" => (&b"scram_SHA256_plus"[..], true),
                // Others, such as OAUTHBEARER, send the secret itself.
                other => (other, false),
            };
            json.put("sasl_authentication_mechanism", name).flag("password_redacted", !shown);
            json.put("sasl_param", rest.get(4..).filter(|_| shown).map(Binary))
        }
        Request::SaslResponse(body) => json.put("sasl_response", Binary(body)),
        Request::Query(text) => json.put("simple_query", Binary(text)),
        Request::Prepare(text) => json.put("message", "parse").put("simple_query", Binary(text)),
        Request::Copy { rows, is_done } => {
            json.object("copy_data_in", |json| {
                json.put("msg_count", rows.count).put("data_size", rows.bytes);
            });
            json.put("message", if *is_done { "copy_done" } else { "copy_fail" })
        }
        Request::Terminate => json.put("message", "termination_message"),
    };
}

fn response(exchange: &Exchange, json: &mut Json) {
    let mut message = exchange.response(b'c').map(|_| &b"copy_done"[..]);
    json.put("ssl_accepted", exchange.consent);
    json.put("authentication_sasl_final", exchange.sasl_final.as_deref().map(Binary));
    if let Some(mut body) = exchange.response(b'R') {
        let name = match body.be32() {
            Some(MD5_PASSWORD) => {
                json.put("authentication_md5_password", Binary(body.0));
                return;
            }
            Some(0) => "authentication_ok",
            Some(3) => "authentication_cleartext_password",
            Some(7 | 8) => "authentication_gss",
            Some(9) => "authentication_sspi",
            Some(SASL) => "authentication_sasl",
            Some(SASL_CONTINUE) => "authentication_sasl_continue",
            _ => "authentication_unknown",
        };
        message = Some(name.as_bytes());
    }
    json.objects("parameter_status", pairs(&exchange.parameters), parameter);
    exchange.response(b'K').into_iter().for_each(|key| backend_key(key, json));
    json.put("field_count", exchange.response(b'T').and_then(|mut body| body.be16()));
    if exchange.rows.count > 0 {
        json.put("data_rows", exchange.rows.count).put("data_size", exchange.rows.bytes);
    }
    for (tag, key) in [(b'G', "copy_in_response"), (b'H', "copy_out_response")] {
        let columns = exchange.response(tag).and_then(|body| Reader::at(body.0, 1).be16());
        json.object(key, |json| _ = json.put("columns", columns));
    }
    if exchange.copied.count > 0 {
        json.object("copy_data_out", |json| {
            json.put("row_count", exchange.copied.count).put("data_size", exchange.copied.bytes);
        });
    }
    let completed = exchange.response(b'C').and_then(|body| strings(body.0).next());
    json.put("command_completed", completed.map(Binary));
    if let Some(report) = exchange.response(b'E').or_else(|| exchange.response(b'N')) {
        let field = |code: u8| strings(report.0).find_map(|field| field.strip_prefix(&[code]));
        for &(code, key) in REPORT_FIELDS {
            json.put(key, field(code).map(Binary));
        }
        message = field(b'M').or(message);
    }
    json.put("message", message.map(Binary));
}
