//! SSH: the banners and the key exchange offers, up to the first encrypted packet.

use serde::{Deserialize, Serialize};
use weir_eve::Json;
use weir_wire::Direction::{self, ToServer};

use crate::argument::unquoted;
use crate::cut::{Partial, Reader, chomp, non_empty, split_once, take};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::ledger::{Entry, FramedLedger, Messages};
use crate::logger::Logger;
use crate::parser::{Call, Parser, ParserType, Verdict, ledger_accessors};
use crate::recognise::Fit;
use crate::text::push_md5;
use crate::transaction::{At, Content};
use crate::{Event, Expansion, Limit, Protocol, Shorthand, Stage};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 4,
    name: "ssh",
    states: [
        &[
            ("request_in_progress", Stage::Start),
            ("request_banner_wait_eol", Stage::Start),
            ("request_banner_done", Stage::Line),
            ("request_finished", Stage::Done),
        ],
        &[
            ("response_in_progress", Stage::Start),
            ("response_banner_wait_eol", Stage::Start),
            ("response_banner_done", Stage::Line),
            ("response_finished", Stage::Done),
        ],
    ],
    tcp_ports: Some(&[]),
    probe: |sample| Fit::by_content(sample.starts_with(&[b"SSH-"])),
    parser: ParserType::of::<Ssh>(2),
    fields: &(FIELDS, FRAMES),
    shorthands: SHORTHANDS,
    events: EVENTS,
    logger: Some(&Logger::new("ssh", record).in_alerts(describe)),
    // The other end's key exchange may not have been inspected yet.
    inspects_last_clear_bytes: true,
    ..Descriptor::DEFAULT
};

events! {
    SshInvalidBanner "ssh.invalid_banner",
    SshLongBanner "ssh.long_banner",
    SshInvalidRecord "ssh.invalid_record",
}

type Field = crate::field::Field<Handshake>;

#[rustfmt::skip]
const FIELDS: &[Field] = &[
    Field::bytes("ssh.proto", |ssh, at| ssh.peer(at).protocol()).also(&["ssh_proto"]),
    Field::bytes("ssh.software", |ssh, at| ssh.peer(at).software()).also(&["ssh_software"]),
    Field::bytes("ssh.hassh", |ssh, at| ssh.hassh(0, at))
        .request().ready_at(Stage::Head).also(&["ssh-hassh"]),
    Field::bytes("ssh.hassh.string", |ssh, _| non_empty(&ssh.peers[0].algorithms))
        .request().ready_at(Stage::Head).also(&["ssh-hassh-string"]),
    Field::bytes("ssh.hassh.server", |ssh, at| ssh.hassh(1, at))
        .response().ready_at(Stage::Head).also(&["ssh-hassh-server"]),
    Field::bytes("ssh.hassh.server.string", |ssh, _| non_empty(&ssh.peers[1].algorithms))
        .response().ready_at(Stage::Head).also(&["ssh-hassh-server-string"]),
];

type Frame = crate::field::Field<Messages>;

#[rustfmt::skip]
const FRAMES: &[Frame] = &[
    Frame::list("ssh.record.pdu", |all, _, each| all.any(each, |packet, _| Some(packet))).framed(),
    Frame::list("ssh.record.hdr", |all, _, each| all.any(each, |packet, _| packet.get(..HEADER)))
        .framed(),
    Frame::list("ssh.record.data", |all, _, each| all.any(each, |packet, _| packet.get(HEADER..)))
        .framed(),
];

const WHOLE: Expansion = Expansion::literal(&["startswith", "endswith"]);

const SHORTHANDS: &[Shorthand] = &[
    Shorthand { name: "ssh.softwareversion", expand: |_, _| Ok(("ssh.software", WHOLE)) },
    Shorthand {
        name: "ssh.protoversion",
        expand: |argument, _| {
            let compatible = Expansion::Regex { pattern: r"2|2\..*|1\.99".into(), negated: false };
            Ok(("ssh.proto", if unquoted(argument) == "2_compat" { compatible } else { WHOLE }))
        },
    },
];

/// The length, that of the padding, and the type.
const HEADER: usize = 6;
const MAX_BANNER: usize = 256;
/// The size that every implementation must accept (RFC 4253, 6.1).
const MAX_OFFER: u32 = 35_000;
const KEY_EXCHANGE_INIT: u8 = 20;
const NEW_KEYS: u8 = 21;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
enum State {
    #[default]
    Banner,
    PacketHeader,
    /// Both hold the rest of the packet's length.
    Offer(u32),
    Skipping(u32),
    Encrypted,
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Ssh {
    ledger: FramedLedger<Handshake>,
    sides: [(State, Partial); 2],
    /// The packets that are being read, if a rule reads frames.
    packets: [Vec<u8>; 2],
}

impl Parser for Ssh {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        let entry = self.ledger.get_or_open(Some(0), call.context, |_| {});
        entry.advance(call.direction, Stage::Start);
        let (state, partial) = &mut self.sides[call.direction.index()];
        let wants_frames = call.context.config.wanted_frames.contains(&Protocol::Ssh);
        let (current, mut whole) = (&mut self.packets[call.direction.index()], Vec::new());
        while !input.is_empty() && call.verdict.is_none() {
            let before = input;
            let next = match *state {
                State::Banner => {
                    partial.line(&mut input, MAX_BANNER).map(|line| banner(&line, entry, call))
                }
                State::PacketHeader => {
                    partial.array(&mut input).map(|header| packet(header, entry, call))
                }
                State::Offer(length) => {
                    partial.frame(&mut input, length.min(MAX_OFFER) as usize).map(|offer| {
                        entry.content.peers[call.direction.index()]
                            .keep_offer(&offer, call.direction);
                        entry.advance(call.direction, Stage::Head);
                        State::PacketHeader
                    })
                }
                State::Skipping(left) => {
                    Some(skipping(left - take(&mut input, left.into()).len() as u32))
                }
                State::Encrypted => break,
            };
            if wants_frames && *state != State::Banner {
                let room = (HEADER + MAX_OFFER as usize).saturating_sub(current.len());
                current.extend_from_slice(&before[..room.min(before.len() - input.len())]);
                if matches!(next, Some(State::PacketHeader | State::Encrypted)) {
                    whole.push(std::mem::take(current));
                }
            }
            *state = next.unwrap_or(*state);
        }
        for packet in whole {
            self.ledger.keep_frame(Protocol::Ssh, &[&packet], 0, call);
        }
        if self.sides.iter().all(|(state, _)| *state == State::Encrypted) {
            call.verdict = Some(Verdict::Encrypted);
        }
    }

    fn gap(&mut self, _: u64, call: &mut Call) {
        if self.sides[call.direction.index()].0 != State::Encrypted {
            call.give_up();
        }
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        self.sides
            .iter()
            .map(|(_, partial)| partial.heap_size())
            .chain(self.packets.iter().map(Vec::capacity))
            .sum()
    }
}

fn skipping(left: u32) -> State {
    if left == 0 { State::PacketHeader } else { State::Skipping(left) }
}

fn banner(line: &[u8], entry: &mut Entry<Handshake>, call: &mut Call) -> State {
    let Some(text) = chomp(line).strip_prefix(b"SSH-") else {
        // A server may say other things first (RFC 4253, 4.2).
        if call.direction == ToServer {
            entry.raise(Event::SshInvalidBanner);
            call.give_up();
        }
        return State::Banner;
    };
    if chomp(line).len() >= MAX_BANNER {
        entry.raise(Event::SshLongBanner);
    }
    entry.content.peers[call.direction.index()].banner = text.to_vec();
    entry.advance(call.direction, Stage::Line);
    State::PacketHeader
}

fn packet(
    [a, b, c, d, _padding, kind]: [u8; HEADER],
    entry: &mut Entry<Handshake>,
    call: &mut Call,
) -> State {
    let Some(left) = u32::from_be_bytes([a, b, c, d]).checked_sub(2) else {
        entry.raise(Event::SshInvalidRecord);
        call.give_up();
        return State::PacketHeader;
    };
    match kind {
        NEW_KEYS => State::Encrypted,
        KEY_EXCHANGE_INIT if left <= MAX_OFFER => State::Offer(left),
        KEY_EXCHANGE_INIT => {
            call.count(Limit::MessageSize);
            skipping(left)
        }
        _ => skipping(left),
    }
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Peer {
    /// Without `SSH-`.
    banner: Vec<u8>,
    /// Its key exchange, cipher, MAC and compression lists: the text that HASSH hashes.
    algorithms: Vec<u8>,
}

impl Peer {
    fn keep_offer(&mut self, offer: &[u8], direction: Direction) {
        let mut reader = Reader::at(offer, 16);
        let lists: Vec<&[u8]> = std::iter::from_fn(|| reader.vector(4)).take(8).collect();
        if lists.len() == 8 && self.algorithms.is_empty() {
            let own = direction.index();
            self.algorithms =
                [lists[0], lists[2 + own], lists[4 + own], lists[6 + own]].join(&b';');
        }
    }

    fn protocol(&self) -> Option<&[u8]> {
        non_empty(split_once(&self.banner, b'-').map_or(&self.banner, |(protocol, _)| protocol))
    }

    fn software(&self) -> Option<&[u8]> {
        non_empty(split_once(&self.banner, b'-')?.1.split(|&byte| byte == b' ').next()?)
    }
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Handshake {
    peers: [Peer; 2],
}

impl Handshake {
    fn peer(&self, at: At) -> &Peer {
        &self.peers[at.direction.index()]
    }

    fn hassh<'a>(&self, side: usize, at: At<'a>) -> Option<&'a [u8]> {
        let text = non_empty(&self.peers[side].algorithms)?;
        Some(at.scratch.derive(["hassh", "hassh.server"][side], |out| push_md5(out, text)))
    }
}

fn record(ssh: &Handshake, at: At, json: &mut Json) {
    describe(ssh, at, json);
}

fn describe(ssh: &Handshake, at: At, json: &mut Json) {
    json.object("ssh", |json| {
        for (side, (key, peer)) in ["client", "server"].into_iter().zip(&ssh.peers).enumerate() {
            json.object(key, |json| {
                json.put("proto_version", peer.protocol()).put("software_version", peer.software());
                json.object("hassh", |json| {
                    json.put("hash", ssh.hassh(side, at))
                        .put("string", non_empty(&peer.algorithms));
                });
            });
        }
    });
}

impl Content for Handshake {
    fn heap_size(&self) -> usize {
        self.peers.iter().map(|peer| peer.banner.capacity() + peer.algorithms.capacity()).sum()
    }
}
