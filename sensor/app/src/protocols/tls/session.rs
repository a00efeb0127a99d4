//! What a handshake has revealed. The messages are kept as sent, and read when a rule asks.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};
use weir_wire::Direction::{self, ToClient, ToServer};

use super::hello::{EARLY_DATA, Hello, SESSION_TICKET};
use super::x509::{self, Certificate, Validity};
use super::{TLS_1_3, fingerprint, x509_faults};
use crate::cut::{Reader, Span, non_empty};
use crate::text::{Case, push_hex, push_md5};
use crate::transaction::{At, Content};
use crate::{Event, Protocol, Scratch};

const MAX_CERTIFICATES: usize = 64;
const EARLY_DRAFT: u16 = 0x7f01;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TlsFacts {
    /// As on the wire: 0x0002 is SSLv2 and 0x0304 TLS 1.3, whose drafts are reported as 0x0304 too.
    /// Zero until this direction's first record.
    pub version: u16,
    pub state: TlsState,
    /// Of the first certificate that this direction sent.
    pub validity: Option<Validity>,
    /// How many certificates this direction sent, once it has.
    pub chain_length: Option<u32>,
}

/// The last handshake message among the latest bytes of either direction, for `ssl_state`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct TlsState(pub u8);

impl TlsState {
    pub const CLIENT_HELLO: Self = Self(1);
    pub const SERVER_HELLO: Self = Self(2);
    pub const CLIENT_KEYX: Self = Self(4);
    pub const SERVER_KEYX: Self = Self(8);
    pub const UNKNOWN: Self = Self(16);

    pub fn from_name(name: &str) -> Option<Self> {
        Some(match name {
            "client_hello" => Self::CLIENT_HELLO,
            "server_hello" => Self::SERVER_HELLO,
            "client_keyx" => Self::CLIENT_KEYX,
            "server_keyx" => Self::SERVER_KEYX,
            "unknown" => Self::UNKNOWN,
            _ => return None,
        })
    }
}

/// What rules and logs read of a certificate, as text.
#[derive(Clone, Copy)]
pub(super) enum Detail {
    Subject,
    Issuer,
    Serial,
    Fingerprint,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Peer {
    pub version: u16,
    /// Its hello has the form of SSLv2, but offers a later version.
    pub may_upgrade: bool,
    hello: Vec<u8>,
    /// The body of its Certificate message.
    chain: Vec<u8>,
    pub validity: Option<Validity>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Session {
    pub(super) peers: [Peer; 2],
    pub state: TlsState,
    /// What the flow spoke before STARTTLS or CONNECT.
    pub previous: Option<Protocol>,
    /// In the client's hello.
    server_name: Span,
    /// By `tls_store`.
    is_chosen: AtomicBool,
}

impl Peer {
    pub fn keep_certificates(&mut self, body: Vec<u8>, events: &mut Vec<Event>) {
        if self.chain.is_empty() {
            self.chain = body;
            self.validity = self.certificate().and_then(Certificate::validity);
            x509_faults::find(&self.chain, events);
        }
    }

    pub fn certificates(&self) -> impl Iterator<Item = &[u8]> {
        let mut reader = Reader::at(&self.chain, 3);
        std::iter::from_fn(move || reader.vector(3)).take(MAX_CERTIFICATES)
    }

    pub fn certificate(&self) -> Option<Certificate<'_>> {
        Certificate::parse(self.certificates().next()?)
    }

    /// A draft of TLS 1.3 counts as that.
    pub fn final_version(&self) -> u16 {
        if matches!(self.version >> 8, 0x7f | 0xfb) { TLS_1_3 } else { self.version }
    }

    pub fn chain_length(&self) -> Option<u32> {
        (!self.chain.is_empty()).then(|| self.certificates().count() as u32)
    }

    /// Of its own certificate, which is the first.
    pub fn write(&self, detail: Detail, out: &mut Vec<u8>) {
        if let Some(certificate) = self.certificate() {
            self.write_of(&certificate, detail, out);
        }
    }

    /// The same for a caller that has parsed it.
    pub fn write_of(&self, certificate: &Certificate, detail: Detail, out: &mut Vec<u8>) {
        let der = self.certificates().next().unwrap_or_default();
        match detail {
            Detail::Subject => x509::push_name(out, certificate.subject),
            Detail::Issuer => x509::push_name(out, certificate.issuer),
            Detail::Serial => push_hex(out, certificate.serial, Case::Upper, Some(b':')),
            Detail::Fingerprint => push_hex(out, &Sha1::digest(der), Case::Lower, Some(b':')),
        }
    }
}

impl Session {
    pub fn note(&mut self, state: TlsState) {
        self.state = state;
    }

    /// Of a renegotiation or retry, only the first hello is kept.
    pub fn keep_hello(&mut self, body: Vec<u8>, direction: Direction, events: &mut Vec<Event>) {
        self.note([TlsState::CLIENT_HELLO, TlsState::SERVER_HELLO][direction.index()]);
        let peer = &mut self.peers[direction.index()];
        let Some(hello) = Hello::parse(&body, direction).filter(|_| peer.hello.is_empty()) else {
            return;
        };
        peer.version = hello.versions().next().unwrap_or(match hello.legacy_version {
            // Only the earliest drafts put it there.
            TLS_1_3 => EARLY_DRAFT,
            version => version,
        });
        if direction == ToServer {
            self.server_name =
                hello.server_name(events).map_or(Span::default(), |name| Span::within(&body, name));
        }
        peer.hello = body;
    }

    /// TLS 1.3 lets a client send data before the server's hello, which is still to be seen.
    pub fn awaits_answer_to_early_data(&self) -> bool {
        self.hello(ToClient).is_none()
            && self.hello(ToServer).is_some_and(|hello| hello.extension(EARLY_DATA).is_some())
    }

    /// In TLS 1.3 a resumption cannot be told from the outside.
    pub(super) fn is_resumed(&self) -> bool {
        let Some((client, server)) = self.hello(ToServer).zip(self.hello(ToClient)) else {
            return false;
        };
        let same_session = !client.session.is_empty() && client.session == server.session;
        let has_ticket = client.extension(SESSION_TICKET).and_then(non_empty).is_some();
        (same_session || has_ticket)
            && self.peers[1].chain.is_empty()
            && self.peers[1].version < TLS_1_3
    }

    pub(super) fn hello(&self, direction: Direction) -> Option<Hello<'_>> {
        Hello::parse(&self.peers[direction.index()].hello, direction)
    }

    pub(super) fn peer(&self, at: At) -> &Peer {
        &self.peers[at.direction.index()]
    }

    pub(super) fn server_name(&self) -> Option<&[u8]> {
        non_empty(self.server_name.of(&self.peers[0].hello))
    }

    pub(super) fn ja3<'a>(&self, direction: Direction, scratch: &'a Scratch) -> Option<&'a [u8]> {
        let (hello, name) = (self.hello(direction)?, ["ja3", "ja3s"][direction.index()]);
        Some(scratch.derive(name, |out| fingerprint::ja3(hello, direction, out)))
    }

    pub(super) fn ja3_hash<'a>(
        &self,
        direction: Direction,
        scratch: &'a Scratch,
    ) -> Option<&'a [u8]> {
        let (text, name) =
            (self.ja3(direction, scratch)?, ["ja3.hash", "ja3s.hash"][direction.index()]);
        Some(scratch.derive(name, |out| push_md5(out, text)))
    }

    pub(super) fn ja4<'a>(&self, scratch: &'a Scratch) -> Option<&'a [u8]> {
        let hello = self.hello(ToServer)?;
        Some(scratch.derive("ja4", |out| fingerprint::ja4(hello, out)))
    }

    pub fn facts(&self, direction: Direction) -> TlsFacts {
        let peer = &self.peers[direction.index()];
        let (version, chain_length) = (peer.final_version(), peer.chain_length());
        TlsFacts { version, state: self.state, validity: peer.validity, chain_length }
    }
}

impl Content for Session {
    fn choose_document(&self) {
        self.is_chosen.store(true, Relaxed);
    }

    /// The server's certificates, as PEM.
    fn chosen_document(&self) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        for der in self.peers[1].certificates().take_while(|_| self.is_chosen.load(Relaxed)) {
            text.extend(b"-----BEGIN CERTIFICATE-----\n");
            for line in der.chunks(48) {
                text.extend(BASE64_STANDARD.encode(line).bytes().chain([b'\n']));
            }
            text.extend(b"-----END CERTIFICATE-----\n");
        }
        (!text.is_empty()).then_some(text)
    }

    fn heap_size(&self) -> usize {
        self.peers.iter().map(|peer| peer.hello.capacity() + peer.chain.capacity()).sum()
    }
}
