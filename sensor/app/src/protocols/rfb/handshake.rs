//! What an RFB handshake has said, its keywords and its record.

use serde::{Deserialize, Serialize};
use weir_eve::{Binary, Hex, Json};
use weir_wire::Direction;

use super::SERVER_INIT;
use crate::Stage;
use crate::cut::{Reader, non_empty};
use crate::transaction::{At, Content};

/// Stands for all higher results too.
const UNKNOWN_RESULT: u64 = 3;
const RESULTS: &[(&str, u64)] =
    &[("OK", 0), ("FAIL", 1), ("TOOMANY", 2), ("UNKNOWN", UNKNOWN_RESULT), ("TOO_MANY", 2)];

type Field = crate::field::Field<Handshake>;

pub(super) const FIELDS: &[Field] = &[
    Field::bytes("rfb.name", |rfb, _| rfb.name()).response().ready_at(Stage::Done),
    Field::number("rfb.sectype", |rfb, _| rfb.security_type.map(u64::from)).request(),
    Field::named("rfb.secresult", RESULTS, |rfb, _| rfb.result()).response(),
    Field::list("rfb.pdu", |rfb, at, each| {
        rfb.frames[at.direction.index()].iter().any(|f| each(f))
    })
    .framed(),
];

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Handshake {
    /// The client's and the server's.
    pub versions: [Option<[u16; 2]>; 2],
    pub security_type: Option<u32>,
    pub challenge: Option<[u8; 16]>,
    pub response: Option<[u8; 16]>,
    pub security_result: Option<u32>,
    pub failure_reason: Vec<u8>,
    pub is_shared: Option<bool>,
    pub server_init: Vec<u8>,
    /// The messages that the rules have yet to see.
    pub frames: [Vec<Vec<u8>>; 2],
}

impl Handshake {
    fn name(&self) -> Option<&[u8]> {
        self.server_init.get(SERVER_INIT + 4..)
    }

    fn result(&self) -> Option<u64> {
        Some(u64::from(self.security_result?).min(UNKNOWN_RESULT))
    }
}

impl Content for Handshake {
    fn heap_size(&self) -> usize {
        let kept = self.frames.iter().flatten().chain([&self.failure_reason, &self.server_init]);
        kept.map(Vec::capacity).sum()
    }

    fn shown(&mut self, direction: Direction) {
        self.frames[direction.index()] = Vec::new();
    }
}

pub(super) fn log(rfb: &Handshake, _: At, json: &mut Json) {
    json.object("rfb", |json| {
        let keys = ["client_protocol_version", "server_protocol_version"];
        for (key, version) in keys.into_iter().zip(rfb.versions) {
            let Some([major, minor]) = version else { continue };
            json.object(key, |json| {
                json.put("major", format_args!("{major:03}"));
                json.put("minor", format_args!("{minor:03}"));
            });
        }
        json.object("authentication", |json| {
            json.put("security_type", rfb.security_type).object("vnc", |json| {
                json.put("challenge", rfb.challenge.as_ref().map(|bytes| Hex(bytes)));
                json.put("response", rfb.response.as_ref().map(|bytes| Hex(bytes)));
            });
            json.put("security_result", rfb.result().map(|result| RESULTS[result as usize].0));
        });
        json.put("server_security_failure_reason", non_empty(&rfb.failure_reason).map(Binary));
        json.put("screen_shared", rfb.is_shared).object("framebuffer", |json| {
            let mut init = Reader(&rfb.server_init);
            json.put("width", init.be16()).put("height", init.be16());
            json.put("name", rfb.name().map(Binary)).object("pixel_format", |json| {
                json.put("bits_per_pixel", init.u8()).put("depth", init.u8());
                for key in ["big_endian", "true_color"] {
                    json.put(key, init.u8().map(|flag| flag != 0));
                }
                for key in ["red_max", "green_max", "blue_max"] {
                    json.put(key, init.be16());
                }
                for key in ["red_shift", "green_shift", "blue_shift"] {
                    json.put(key, init.u8());
                }
            });
        });
    });
}
