//! The keywords of TLS.

use weir_wire::Direction::{ToClient, ToServer};
use weir_wire::Time;

use super::frames::{HEADER, SSL_2_HEADER, is_ssl2};
use super::session::Detail;
use super::{ALERT, HEARTBEAT, SSL_2, Session, TlsState, Validity};
use crate::argument::{Comparison, Invalid, Result, negation, number, one_of};
use crate::cut::non_empty;
use crate::field::Predicate;
use crate::ledger::Messages;
use crate::transaction::At;
use crate::{Expansion, Shorthand, Stage};

type Field = crate::field::Field<Session>;

#[rustfmt::skip]
pub(super) const FIELDS: &[Field] = &[
    Field::bytes("tls.sni", |tls, _| tls.server_name()).request().also(&["tls_sni"]),
    Field::list("tls.alpn", |tls, at, each| {
        tls.hello(at.direction).is_some_and(|hello| hello.protocols().any(each))
    }),
    Field::bytes("tls.random", |tls, at| Some(tls.hello(at.direction)?.random)),
    Field::bytes("tls.random_time", |tls, at| tls.hello(at.direction)?.random.get(..4)),
    Field::bytes("tls.random_bytes", |tls, at| tls.hello(at.direction)?.random.get(4..)),
    Field::bytes("ja3.hash", |tls, at| tls.ja3_hash(ToServer, at.scratch))
        .request().also(&["ja3_hash"]),
    Field::bytes("ja3.string", |tls, at| tls.ja3(ToServer, at.scratch))
        .request().also(&["ja3_string"]),
    Field::bytes("ja3s.hash", |tls, at| tls.ja3_hash(ToClient, at.scratch)).response(),
    Field::bytes("ja3s.string", |tls, at| tls.ja3(ToClient, at.scratch)).response(),
    Field::bytes("ja4.hash", |tls, at| tls.ja4(at.scratch)).request().also(&["ja4_hash"]),
    Field::list("tls.certs", |tls, at, each| tls.peer(at).certificates().any(each))
        .ready_at(Stage::Head).typically(1024),
    Field::bytes("tls.cert_subject", |tls, at| detail(tls, at, Detail::Subject))
        .ready_at(Stage::Head).also(&["tls_cert_subject"]),
    Field::bytes("tls.cert_issuer", |tls, at| detail(tls, at, Detail::Issuer))
        .ready_at(Stage::Head).also(&["tls_cert_issuer"]),
    Field::bytes("tls.cert_serial", |tls, at| detail(tls, at, Detail::Serial))
        .ready_at(Stage::Head).also(&["tls_cert_serial"]),
    Field::bytes("tls.cert_fingerprint", |tls, at| detail(tls, at, Detail::Fingerprint))
        .ready_at(Stage::Head).also(&["tls_cert_fingerprint"]),
    Field::list("tls.subjectaltname", |tls, at, each| {
        let certificate = tls.peer(at).certificate();
        certificate.is_some_and(|found| found.alternative_names().any(|name| each(&name)))
    }).ready_at(Stage::Head).response(),
    Field::number("tls.cert_chain_len", |tls, at| tls.peer(at).chain_length().map(u64::from)),
    Field::test("tls.version", versions).also(&["ssl_version"]),
    Field::test("ssl_state", states),
    Field::test("tls_cert_notbefore", |argument| date_test(argument, |valid| valid.not_before)),
    Field::test("tls_cert_notafter", |argument| date_test(argument, |valid| valid.not_after)),
    Field::test("tls_cert_valid", |_| Ok(validity_test(true))),
    Field::test("tls_cert_expired", |_| Ok(validity_test(false))),
    Field::flag("tls_store", |_, _| true).also(&["tls.store"]),
];

type Frame = crate::field::Field<Messages>;

#[rustfmt::skip]
pub(super) const FRAMES: &[Frame] = &[
    Frame::list("tls.pdu", |all, _, each| all.any(each, |record, _| modern(record))).framed(),
    Frame::list("tls.hdr", |all, _, each| all.any(each, |record, _| modern(record)?.get(..HEADER)))
        .framed(),
    Frame::list("tls.data", |all, _, each| all.any(each, |record, _| modern(record)?.get(HEADER..)))
        .framed(),
    Frame::list("tls.alert", |all, _, each| all.any(each, |record, _| body(record, ALERT))).framed(),
    Frame::list("tls.heartbeat", |all, _, each| all.any(each, |record, _| body(record, HEARTBEAT)))
        .framed(),
    Frame::list("tls.ssl2.pdu", |all, _, each| all.any(each, |record, _| ssl2(record))).framed(),
    Frame::list("tls.ssl2.hdr", |all, _, each| {
        all.any(each, |record, _| ssl2(record)?.get(..SSL_2_HEADER))
    }).framed(),
];

fn modern(record: &[u8]) -> Option<&[u8]> {
    (!is_ssl2(record)).then_some(record)
}

fn ssl2(record: &[u8]) -> Option<&[u8]> {
    is_ssl2(record).then_some(record)
}

fn body(record: &[u8], kind: u8) -> Option<&[u8]> {
    record.get(HEADER..).filter(|_| record.starts_with(&[kind]))
}

pub(super) const SHORTHANDS: &[Shorthand] = &[
    Shorthand {
        name: "tls.subject",
        expand: |_, _| Ok(("tls.cert_subject", Expansion::literal(&[]))),
    },
    Shorthand {
        name: "tls.issuerdn",
        expand: |_, _| Ok(("tls.cert_issuer", Expansion::literal(&[]))),
    },
    Shorthand {
        name: "tls.fingerprint",
        expand: |_, _| Ok(("tls.cert_fingerprint", Expansion::literal(&["nocase"]))),
    },
];

const TLS_VERSIONS: &[(&str, u16)] = &[
    ("sslv2", 0x0002),
    ("sslv3", 0x0300),
    ("1.0", 0x0301),
    ("1.1", 0x0302),
    ("1.2", 0x0303),
    ("1.3", 0x0304),
];

fn detail<'a>(tls: &Session, at: At<'a>, detail: Detail) -> Option<&'a [u8]> {
    let name = ["subject", "issuer", "serial", "fingerprint"][detail as usize];
    non_empty(at.scratch.derive(name, |out| tls.peer(at).write(detail, out)))
}

/// Any of the versions, or after a leading `!` none of them.
fn versions(argument: &str) -> Result<Predicate<Session>> {
    let names: Vec<_> =
        argument.split([',', ' ']).filter(|name| !name.is_empty()).map(negation).collect();
    let &(negated, _) =
        names.first().ok_or_else(|| Invalid::expected("a TLS version", argument))?;
    if names.iter().any(|&(other, _)| other && !negated) {
        return Err(Invalid::expected("a `!` before the first version, or before none", argument));
    }
    let version = |&(_, name): &(bool, &str)| match name.starts_with("0x") {
        true => number(name),
        false => one_of(
            name.to_ascii_lowercase().trim_start_matches("tls"),
            "a TLS version",
            TLS_VERSIONS,
        ),
    };
    let wanted: Vec<u16> = names.iter().map(version).collect::<Result<_>>()?;
    Ok(Box::new(move |tls, at, _| {
        let version = tls.peer(at).final_version();
        let is_open = version == 0 || negated && version == SSL_2 && tls.peer(at).may_upgrade;
        !is_open && wanted.contains(&version) != negated
    }))
}

fn states(argument: &str) -> Result<Predicate<Session>> {
    let (mut any_of, mut any_absent_of) = (0u8, 0u8);
    for (negated, name) in argument.split([',', '|']).map(negation) {
        let state = TlsState::from_name(name)
            .ok_or_else(|| Invalid::expected("a handshake state", name))?;
        *(if negated { &mut any_absent_of } else { &mut any_of }) |= state.0;
    }
    Ok(Box::new(move |tls, _, _| tls.state.0 & any_of != 0 || !tls.state.0 & any_absent_of != 0))
}

fn since_1970(seconds: i64) -> u64 {
    seconds.max(0) as u64
}

fn date_test(argument: &str, read: fn(Validity) -> i64) -> Result<Predicate<Session>> {
    let wanted = Comparison::parse_with(argument, date)?;
    Ok(Box::new(move |tls, at, _| {
        tls.peer(at).validity.is_some_and(|valid| wanted.holds(since_1970(read(valid))))
    }))
}

fn validity_test(wanted: bool) -> Predicate<Session> {
    Box::new(move |tls, at, now| {
        tls.peer(at).validity.is_some_and(|valid| {
            let period = since_1970(valid.not_before)..=since_1970(valid.not_after);
            period.contains(&now.secs()) == wanted
        })
    })
}

/// Seconds since 1970, or a date in UTC from `2024` to `2024-01-31T12:00:00`.
fn date(text: &str) -> Result<u64> {
    const START_OF_YEAR: &str = "1970-01-01T00:00:00";
    let text = text.trim();
    if text.len() != 4 && !text.contains('-') {
        return number(text);
    }
    let whole = format!("{text}{}", START_OF_YEAR.get(text.len()..).unwrap_or_default());
    let time =
        humantime::parse_rfc3339_weak(&whole).map_err(|_| Invalid::expected("a date", text))?;
    Ok(Time::from(time).secs())
}
