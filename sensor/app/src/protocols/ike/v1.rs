//! The payloads of ISAKMP and IKE 1 (RFC 2408 and RFC 2409).

use serde::{Deserialize, Serialize};
use weir_eve::{Hex, Json};
use weir_wire::Direction::{self, ToClient, ToServer};

use super::Chain;
use super::names::{V1_ATTRIBUTES, V1_PAYLOADS};
use crate::Event;
use crate::cut::{Reader, non_empty};
use crate::parser::Call;
use crate::text::{Case, push_hex};

const ENCRYPTED: u8 = 1;
const SECURITY_ASSOCIATION: u8 = 1;
const PROPOSAL: u8 = 2;
const TRANSFORM: u8 = 3;
const KEY_EXCHANGE: u8 = 4;
const NONCE: u8 = 10;
const VENDOR_ID: u8 = 13;
/// A longer key or nonce is shown with its own message only. The largest group has half of it.
const MAX_REPEATED: usize = 2048;
/// Of one transform, which has use for 16 types.
const MAX_ATTRIBUTES: usize = 64;

/// The type of each attribute, and its value if that has at most four bytes.
type Transform = Vec<(u16, Option<u32>)>;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
struct Keying {
    key_exchange: Vec<u8>,
    nonce: Vec<u8>,
}

/// What the messages so far have settled. Each later record repeats it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Negotiation {
    domain: Option<u32>,
    chosen: Transform,
    sides: [Keying; 2],
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Body {
    is_encrypted: bool,
    is_from_server: bool,
    /// Each type once.
    payloads: Vec<u8>,
    transforms: Vec<Transform>,
    /// In hexadecimal.
    pub vendors: Vec<Vec<u8>>,
    so_far: Negotiation,
}

fn attributes(bytes: &[u8]) -> Transform {
    let mut reader = Reader::at(bytes, 4);
    let attributes = std::iter::from_fn(|| {
        let kind = reader.be16()?;
        let value = if kind & 0x8000 != 0 { reader.bytes(2) } else { reader.vector(2) }?;
        let number = || value.iter().fold(0, |sum, &byte| sum << 8 | u32::from(byte));
        Some((kind & 0x7fff, (value.len() <= 4).then(number)))
    });
    attributes.take(MAX_ATTRIBUTES).collect()
}

impl Negotiation {
    pub fn accept(
        &mut self,
        flags: u8,
        mut chain: Chain,
        call: &Call,
        events: &mut Vec<Event>,
    ) -> Body {
        let is_from_server = call.direction == ToClient;
        let is_encrypted = flags & ENCRYPTED != 0;
        let mut body = Body { is_encrypted, is_from_server, ..Body::default() };
        body.note(chain.next);
        if is_encrypted {
            (body.so_far.domain, body.so_far.chosen) = (self.domain, self.chosen.clone());
            return body;
        }
        let own = &mut self.sides[call.direction.index()];
        for (kind, payload) in &mut chain {
            body.note(kind);
            match kind {
                SECURITY_ASSOCIATION => {
                    self.domain = Reader(payload).be32();
                    body.read_association(payload, events);
                }
                KEY_EXCHANGE => own.key_exchange = payload.to_vec(),
                NONCE => own.nonce = payload.to_vec(),
                VENDOR_ID => {
                    push_hex(body.vendors.push_mut(Vec::new()), payload, Case::Lower, None)
                }
                _ => {}
            }
        }
        events.extend(chain.fault());
        if is_from_server && let [first, others @ ..] = &body.transforms[..] {
            self.chosen.clone_from(first);
            events.extend((!others.is_empty()).then_some(Event::IkeMultipleServerProposal));
        }
        let so_far = self.clone();
        let own = &mut self.sides[call.direction.index()];
        for value in [&mut own.key_exchange, &mut own.nonce] {
            if value.len() > MAX_REPEATED {
                *value = Vec::new();
            }
        }
        Body { so_far, ..body }
    }

    pub fn heap_size(&self) -> usize {
        let keys =
            self.sides.iter().map(|side| side.key_exchange.capacity() + side.nonce.capacity());
        size_of_val(&self.chosen[..]) + keys.sum::<usize>()
    }
}

impl Body {
    fn note(&mut self, kind: u8) {
        if kind != 0 && !self.payloads.contains(&kind) {
            self.payloads.push(kind);
        }
    }

    fn read_association(&mut self, payload: &[u8], events: &mut Vec<Event>) {
        // Behind the domain of interpretation and the situation.
        let mut proposals = Chain { next: PROPOSAL, rest: Reader::at(payload, 8).0 };
        for (_, proposal) in &mut proposals {
            self.note(PROPOSAL);
            let spi_size = Reader::at(proposal, 2).u8().map_or(0, usize::from);
            let mut transforms =
                Chain { next: TRANSFORM, rest: Reader::at(proposal, 4 + spi_size).0 };
            for (_, transform) in &mut transforms {
                self.note(TRANSFORM);
                self.transforms.push(attributes(transform));
            }
            events.extend(transforms.fault());
        }
        events.extend(proposals.fault());
    }

    /// The sender's, if this very message has it.
    fn own(&self, kind: u8, direction: Direction) -> Option<&Keying> {
        self.payloads.contains(&kind).then(|| &self.so_far.sides[direction.index()])
    }

    pub fn key_exchange(&self, direction: Direction) -> Option<&[u8]> {
        non_empty(&self.own(KEY_EXCHANGE, direction)?.key_exchange)
    }

    pub fn nonce(&self, direction: Direction) -> Option<&[u8]> {
        non_empty(&self.own(NONCE, direction)?.nonce)
    }

    pub fn chosen(&self, attribute: u16) -> Option<u32> {
        self.transforms.first()?.iter().find(|(kind, _)| *kind == attribute)?.1
    }

    pub fn log(&self, json: &mut Json) {
        log_transform(json, &self.so_far.chosen);
        if self.is_from_server && self.transforms.len() > 1 {
            json.objects("server_proposals", &self.transforms, log_transform);
        }
        let name = |&kind: &u8| V1_PAYLOADS.get(usize::from(kind)).copied().and_then(str_if_any);
        json.list("payload", self.payloads.iter().map(name));
        json.object("ikev1", |json| {
            json.put("doi", self.so_far.domain).put("encrypted_payloads", self.is_encrypted);
            for (key, direction) in [("client", ToServer), ("server", ToClient)] {
                json.object(key, |json| {
                    let Keying { key_exchange, nonce } = &self.so_far.sides[direction.index()];
                    if !key_exchange.is_empty() {
                        json.put("key_exchange_payload", Hex(key_exchange));
                        json.put("key_exchange_payload_length", key_exchange.len());
                    }
                    if !nonce.is_empty() {
                        json.put("nonce_payload", Hex(nonce))
                            .put("nonce_payload_length", nonce.len());
                    }
                    if direction == ToServer && !self.is_from_server {
                        json.objects("proposals", &self.transforms, log_transform);
                    }
                });
            }
            json.list("vendor_ids", &self.vendors);
        });
    }

    pub fn heap_size(&self) -> usize {
        let transforms = self.transforms.iter().map(|one| size_of_val(one) + size_of_val(&one[..]));
        let vendors = self.vendors.iter().map(|vendor| size_of_val(vendor) + vendor.capacity());
        size_of::<Self>() + self.so_far.heap_size() + transforms.chain(vendors).sum::<usize>()
    }
}

fn str_if_any(name: &str) -> Option<&str> {
    (!name.is_empty()).then_some(name)
}

/// Of attributes of one type, the first counts.
fn log_transform(json: &mut Json, transform: &Transform) {
    for (kind, (key, names)) in (1..).zip(V1_ATTRIBUTES) {
        let Some(&(_, value)) = transform.iter().find(|(own, _)| *own == kind) else { continue };
        let name = value.and_then(|value| names.get(value.checked_sub(1)? as usize));
        json.put(key, name.copied().unwrap_or("Unknown")).put(&format!("{key}_raw"), value);
    }
}
