//! The frames of RPC and NFS.

use super::rpc::{Message, Xdr};
use crate::ledger::Messages;

type Frame = crate::field::Field<Messages>;

pub(super) const FRAMES: &[Frame] = &[
    Frame::list("nfs.rpc.pdu", |all, _, each| all.any(each, |bytes, _| Some(bytes))).framed(),
    Frame::list("nfs.rpc.hdr", |all, _, each| all.any(each, |b, note| b.get(..mark(note) + 8)))
        .framed(),
    Frame::list("nfs.rpc.data", |all, _, each| all.any(each, |b, note| b.get(mark(note) + 8..)))
        .framed(),
    Frame::list("nfs.rpc.creds", |all, _, each| all.any(each, credentials)).request().framed(),
    Frame::list("nfs.nfs.pdu", |all, _, each| all.any(each, |b, note| body(b, note, false)))
        .framed(),
    Frame::list("nfs.nfs.status", |all, _, each| {
        all.any(each, |b, note| body(b, note, false)?.get(..4))
    })
    .response()
    .framed(),
    Frame::list("nfs.nfs4.pdu", |all, _, each| all.any(each, |b, note| body(b, note, true)))
        .framed(),
    Frame::list("nfs.nfs4.hdr", |all, _, each| all.any(each, |b, note| Some(compound(b, note)?.0)))
        .framed(),
    Frame::list("nfs.nfs4.ops", |all, _, each| all.any(each, |b, note| Some(compound(b, note)?.1)))
        .framed(),
    Frame::list("nfs.nfs4.status", |all, _, each| {
        all.any(each, |b, note| body(b, note, true)?.get(..4))
    })
    .response()
    .framed(),
];

/// A reply does not say its version, nor a message whether a record mark precedes it.
pub(super) fn note(version: u8, mark: usize) -> u8 {
    version.min(15) << 4 | mark as u8
}

fn mark(note: u8) -> usize {
    usize::from(note & 15)
}

fn message(bytes: &[u8], note: u8) -> Option<Message<'_>> {
    Message::parse(bytes.get(mark(note)..)?)
}

fn credentials(bytes: &[u8], note: u8) -> Option<&[u8]> {
    if let Message::Call(request) = message(bytes, note)? {
        Some(request.credentials)
    } else {
        None
    }
}

fn body(bytes: &[u8], note: u8, of_version_4: bool) -> Option<&[u8]> {
    let is_meant = if of_version_4 { note >> 4 == 4 } else { matches!(note >> 4, 2 | 3) };
    match message(bytes, note).filter(|_| is_meant)? {
        Message::Call(request) => Some(request.body),
        Message::Reply(reply) => reply.body,
    }
}

/// Its tag with the minor version or the status, and its operations with their count.
fn compound(bytes: &[u8], note: u8) -> Option<(&[u8], &[u8])> {
    let layout = if matches!(message(bytes, note)?, Message::Call(_)) { "ow" } else { "wo" };
    let body = body(bytes, note, true)?;
    Some(body.split_at(body.len() - Xdr(body).skip(layout)?.0.len()))
}
