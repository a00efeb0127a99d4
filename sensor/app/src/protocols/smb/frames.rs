//! The frames of NetBIOS and SMB. A compound is one frame, and `smb3` is an encrypted message.

use crate::ledger::Messages;

type Frame = crate::field::Field<Messages>;

const NETBIOS: usize = 4;
/// The first byte of each version's signature, and the length of its header.
const V1: (u8, usize) = (0xff, 32);
const V2: (u8, usize) = (0xfe, 64);
const V3: (u8, usize) = (0xfd, 52);

pub(super) const FRAMES: &[Frame] = &[
    Frame::list("smb.nbss.pdu", |all, _, each| all.any(each, |m, _| Some(m))).framed(),
    Frame::list("smb.nbss.hdr", |all, _, each| all.any(each, |m, _| m.get(..NETBIOS))).framed(),
    Frame::list("smb.nbss.data", |all, _, each| all.any(each, |m, _| m.get(NETBIOS..))).framed(),
    Frame::list("smb.smb1.pdu", |all, _, each| all.any(each, |m, _| pdu(m, V1))).framed(),
    Frame::list("smb.smb1.hdr", |all, _, each| all.any(each, |m, _| header(m, V1))).framed(),
    Frame::list("smb.smb1.data", |all, _, each| all.any(each, |m, _| data(m, V1))).framed(),
    Frame::list("smb.smb2.pdu", |all, _, each| all.any(each, |m, _| pdu(m, V2))).framed(),
    Frame::list("smb.smb2.hdr", |all, _, each| all.any(each, |m, _| header(m, V2))).framed(),
    Frame::list("smb.smb2.data", |all, _, each| all.any(each, |m, _| data(m, V2))).framed(),
    Frame::list("smb.smb3.pdu", |all, _, each| all.any(each, |m, _| pdu(m, V3))).framed(),
    Frame::list("smb.smb3.hdr", |all, _, each| all.any(each, |m, _| header(m, V3))).framed(),
    Frame::list("smb.smb3.data", |all, _, each| all.any(each, |m, _| data(m, V3))).framed(),
];

fn pdu(message: &[u8], (first, _): (u8, usize)) -> Option<&[u8]> {
    message.get(NETBIOS..).filter(|pdu| pdu.starts_with(&[first, b'S', b'M', b'B']))
}

fn header(message: &[u8], version: (u8, usize)) -> Option<&[u8]> {
    pdu(message, version)?.get(..version.1)
}

fn data(message: &[u8], version: (u8, usize)) -> Option<&[u8]> {
    pdu(message, version)?.get(version.1..)
}
