//! The payloads of IKE 2 (RFC 7296), and the judgement of its proposals.

use ipsec_parser::{
    IKEV2_FLAG_INITIATOR, IkePayloadType, IkeTransformAuthType, IkeTransformDHType,
    IkeTransformESNType, IkeTransformEncType, IkeTransformPRFType, IkeV2PayloadContent,
    IkeV2Proposal, NotifyType, ProtocolID, parse_ikev2_payload_sa,
};
use serde::{Deserialize, Serialize};
use weir_eve::Json;
use weir_wire::Direction;

use super::Chain;
use crate::Event;
use crate::cut::Reader;
use crate::parser::Call;

const SECURITY_ASSOCIATION: u8 = 33;
const NOTIFY: u8 = 41;
const ENCRYPTED: u8 = 46;
const ENCRYPTED_FRAGMENT: u8 = 53;
/// The notifications below it are errors.
const FIRST_STATUS: u16 = 16384;

const ENCRYPTION: u8 = 1;
const PRF: u8 = 2;
const INTEGRITY: u8 = 3;
const GROUP: u8 = 4;
const SEQUENCE_NUMBERS: u8 = 5;

/// The responder's latest choice of each type of transform, from [`ENCRYPTION`] on.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(super) struct Chosen([Option<u16>; 5]);

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Body {
    is_from_initiator: bool,
    /// Each type that the header or a payload has announced.
    payloads: Vec<u8>,
    notifications: Vec<u16>,
    /// The types and ids of the transforms of its first proposal.
    proposed: Vec<(u8, u16)>,
    chosen: Chosen,
}

fn transforms<'a>(proposal: &'a IkeV2Proposal) -> impl Iterator<Item = (u8, u16)> + 'a {
    proposal.transforms.iter().map(|transform| (transform.transform_type.0, transform.transform_id))
}

/// One event for each transform that RFC 8247 advises against, and for each that is missing.
fn judge(proposal: &IkeV2Proposal, events: &mut Vec<Event>) {
    events.extend(transforms(proposal).filter_map(|transform| match transform {
        (ENCRYPTION, 1..=9 | 11) => Some(Event::IkeWeakCryptoEnc),
        (PRF, 1 | 2) => Some(Event::IkeWeakCryptoPrf),
        (INTEGRITY, 1..=7) => Some(Event::IkeWeakCryptoAuth),
        (GROUP, 1 | 2 | 5 | 22) => Some(Event::IkeWeakCryptoDh),
        (PRF | GROUP, 0) => Some(Event::IkeInvalidProposal),
        (ENCRYPTION..=SEQUENCE_NUMBERS, _) => None,
        _ => Some(Event::IkeUnknownProposal),
    }));
    let authenticates = |transform| match transform {
        (ENCRYPTION, id) => IkeTransformEncType(id).is_aead(),
        (kind, id) => kind == INTEGRITY && id != 0,
    };
    let lacks = [
        (transforms(proposal).all(|(kind, _)| kind != GROUP), Event::IkeWeakCryptoNoDh),
        (proposal.protocol_id == ProtocolID::AH, Event::IkeNoEncryption),
        (!transforms(proposal).any(authenticates), Event::IkeWeakCryptoNoAuth),
    ];
    events.extend(lacks.into_iter().filter_map(|(holds, event)| holds.then_some(event)));
}

impl Chosen {
    pub fn accept(
        &mut self,
        flags: u8,
        mut chain: Chain,
        call: &Call,
        events: &mut Vec<Event>,
    ) -> Body {
        let is_from_initiator = flags & IKEV2_FLAG_INITIATOR != 0;
        let mut body = Body { is_from_initiator, payloads: vec![chain.next], ..Body::default() };
        while let Some((kind, payload)) = chain.next() {
            body.payloads.push(chain.next);
            match kind {
                SECURITY_ASSOCIATION => self.associate(payload, &mut body, call, events),
                NOTIFY => body.notifications.extend(Reader::at(payload, 2).be16()),
                // The type that it announces lies within it.
                ENCRYPTED | ENCRYPTED_FRAGMENT => chain.next = 0,
                _ => {}
            }
        }
        events.extend(chain.fault());
        Body { chosen: *self, ..body }
    }

    fn associate(&mut self, payload: &[u8], body: &mut Body, call: &Call, events: &mut Vec<Event>) {
        let Ok((_, IkeV2PayloadContent::SA(proposals))) = parse_ikev2_payload_sa(payload, 0) else {
            return events.push(Event::IkeMalformedData);
        };
        proposals.iter().for_each(|proposal| judge(proposal, events));
        if call.direction == Direction::ToClient {
            events.extend((proposals.len() > 1).then_some(Event::IkeMultipleServerProposal));
            body.proposed = proposals.iter().take(1).flat_map(transforms).collect();
            for (kind, id) in proposals.iter().flat_map(transforms) {
                if let ENCRYPTION..=SEQUENCE_NUMBERS = kind {
                    self.0[usize::from(kind - ENCRYPTION)] = Some(id);
                }
            }
        }
    }
}

impl Body {
    pub fn chosen(&self, attribute: &str) -> impl Iterator<Item = u16> {
        let wanted = match attribute {
            "alg_enc" => Some(ENCRYPTION),
            "alg_prf" => Some(PRF),
            "alg_auth" => Some(INTEGRITY),
            "alg_dh" => Some(GROUP),
            _ => None,
        };
        self.proposed.iter().filter(move |(kind, _)| Some(*kind) == wanted).map(|&(_, id)| id)
    }

    pub fn log(&self, json: &mut Json) {
        json.put("role", if self.is_from_initiator { "initiator" } else { "responder" });
        if !self.is_from_initiator {
            let cipher =
                self.chosen.0[0].map_or(IkeTransformEncType::ENCR_NULL, IkeTransformEncType);
            let [_, prf, integrity, group, numbers] = self.chosen.0.map(Option::unwrap_or_default);
            json.put("alg_enc", format_args!("{cipher:?}"));
            json.put("alg_auth", format_args!("{:?}", IkeTransformAuthType(integrity)));
            json.put("alg_prf", format_args!("{:?}", IkeTransformPRFType(prf)));
            json.put("alg_dh", format_args!("{:?}", IkeTransformDHType(group)));
            json.put("alg_esn", format_args!("{:?}", IkeTransformESNType(numbers)));
        }
        json.list(
            "payload",
            self.payloads.iter().map(|&kind| format!("{:?}", IkePayloadType(kind))),
        );
        json.object("ikev2", |json| {
            let kinds = || self.notifications.iter().copied();
            json.put("errors", kinds().filter(|&kind| kind < FIRST_STATUS).count());
            json.list("notify", kinds().map(|kind| format!("{:?}", NotifyType(kind))));
        });
    }

    pub fn heap_size(&self) -> usize {
        self.payloads.capacity() + 2 * self.notifications.capacity() + 4 * self.proposed.capacity()
    }
}
