//! The keywords of QUIC.

use weir_wire::Direction::ToServer;

use super::Handshake;
use crate::protocols::tls::fingerprint;
use crate::text::push_md5;
use crate::transaction::At;

type Field = crate::field::Field<Handshake>;

pub(super) const FIELDS: &[Field] = &[
    Field::bytes("quic.version", |quic, _| Some(&quic.version.0)).few_values(),
    Field::bytes("quic.sni", server_name).request(),
    Field::bytes("quic.ua", user_agent).request(),
    Field::list("quic.cyu.hash", |quic, at, each| cyu_hash(quic, at).is_some_and(each)).request(),
    Field::list("quic.cyu.string", |quic, at, each| cyu(quic, at).is_some_and(each)).request(),
    Field::bytes("ja3.hash", ja3_hash).request().also(&["ja3_hash"]),
    Field::bytes("ja3.string", ja3).request().also(&["ja3_string"]),
    Field::bytes("ja3s.hash", ja3_hash).response(),
    Field::bytes("ja3s.string", ja3).response(),
    Field::bytes("ja4.hash", ja4).request().also(&["ja4_hash"]),
];

pub(super) fn server_name<'a>(quic: &'a Handshake, at: At<'a>) -> Option<&'a [u8]> {
    match quic.hello(at.direction) {
        Some(hello) => hello.server_name(&mut Vec::new()),
        None => quic.chlo()?.value(b"SNI\0"),
    }
}

pub(super) fn user_agent<'a>(quic: &'a Handshake, _: At<'a>) -> Option<&'a [u8]> {
    quic.chlo()?.value(b"UAID")
}

pub(super) fn cyu<'a>(quic: &'a Handshake, at: At<'a>) -> Option<&'a [u8]> {
    let chlo = quic.chlo()?;
    Some(at.scratch.derive("cyu", |out| chlo.write_cyu(quic.version, out)))
}

pub(super) fn cyu_hash<'a>(quic: &'a Handshake, at: At<'a>) -> Option<&'a [u8]> {
    let text = cyu(quic, at)?;
    Some(at.scratch.derive("cyu hash", |out| push_md5(out, text)))
}

/// Or JA3S, of a server's hello.
pub(super) fn ja3<'a>(quic: &'a Handshake, at: At<'a>) -> Option<&'a [u8]> {
    let hello = quic.hello(at.direction)?;
    Some(at.scratch.derive("ja3", |out| fingerprint::ja3(hello, at.direction, out)))
}

pub(super) fn ja3_hash<'a>(quic: &'a Handshake, at: At<'a>) -> Option<&'a [u8]> {
    let text = ja3(quic, at)?;
    Some(at.scratch.derive("ja3 hash", |out| push_md5(out, text)))
}

pub(super) fn ja4<'a>(quic: &'a Handshake, at: At<'a>) -> Option<&'a [u8]> {
    let hello = quic.hello(at.direction).filter(|_| at.direction == ToServer)?;
    Some(at.scratch.derive("ja4", |out| {
        fingerprint::ja4(hello, out);
        // The first letter names the transport.
        out.iter_mut().take(1).for_each(|letter| *letter = b'q');
    }))
}
