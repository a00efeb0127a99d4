//! Takes one frame apart, through tunnels and fragments, and brings each packet to its flow.

mod admission;
mod conversation;
mod datagrams;
mod datasets;
mod decoding;
mod detection;
mod files;
mod follower;
mod guard;
mod hits;
mod logging;
mod notices;
mod parsing;
mod recorder;
mod tunnels;

use std::sync::Arc;

use weir_detect::{Match, Scratch};
use weir_flow::{Chain, Workspace};
use weir_proto::{Hit, Origin};
use weir_wire::{FlowKey, Frame, Malformed, Packet, Placed, Skew, Transport, Tunnels};

use crate::bucket::State;
use crate::census::Failures;
use crate::flood::FloodDetector;
use crate::lending::Loan;
use crate::load::Meter;
use crate::report::{Losses, Tallies, Tally};
use crate::session::Outer;
use crate::unread::{Kind, UnreadCounts};
use crate::{Rules, Settings, Work};

pub(crate) use admission::key_of;
pub(crate) use detection::subject_of;
use files::Keeper;
use logging::Logs;
pub use logging::log_types;
pub(crate) use notices::Noticed;
use notices::Notices;
use recorder::Recorder;

/// The most datagrams, each inside the one before, that one frame may complete.
const MAX_REASSEMBLIES: u8 = 8;
const ETHERNET_HEADER: usize = 14;

/// All that a worker keeps apart from its buckets.
pub(crate) struct Inspector {
    pub rules: Rules,
    pub scratch: Scratch,
    pub workspace: Workspace,
    pub shed: Vec<Work>,
    pub meter: Meter,
    /// Of the current packet.
    pub skew: Skew,
    pub logs: Logs,
    pub keeper: Keeper,
    pub recorder: Recorder,
    pub notices: Notices,
    pub tallies: Tallies,
    pub losses: Losses,
    pub malformed: [u64; Malformed::ALL.len()],
    pub unread: UnreadCounts,
    pub app_counters: weir_app::Counters,
    app_config: weir_app::Config,
    app_scratch: weir_app::Scratch,
    tunnels: Tunnels,
    /// Some rule or log wants decode events.
    examines_headers: bool,
    pub flood: FloodDetector,
    takes_census: bool,
    failures: Failures,
    matches: Vec<Match>,
    panics: u64,
    wants_payload: bool,
    elephant: weir_detect::ElephantConfig,
    wants_attempts: bool,
    wants_summaries: bool,
}

/// Whether a packet may have changed its bucket's tables or earliest deadline.
pub(crate) type TablesChanged = bool;

#[derive(Clone, Copy)]
pub(crate) struct Decoded<'a> {
    pub packet: Result<Packet<'a>, Malformed>,
    /// As from [`key_of`], if the packet goes straight to that flow.
    pub key: Option<(FlowKey, usize)>,
    /// For that key, if its flow has been prefetched.
    pub chain: Option<Chain>,
}

/// How a packet got here.
#[derive(Clone, Copy)]
struct Provenance<'a> {
    placed: &'a Placed<'a>,
    skew: Skew,
    origin: Origin,
    outer: Option<&'a Outer>,
    /// What the packet adds to its flow's byte count.
    length: u32,
    reassemblies: u8,
    /// A scan that another thread may have done for it.
    loan: Option<&'a Loan>,
}

impl Inspector {
    pub fn new(settings: &Settings, rules: Rules) -> Self {
        let mut inspector = Self {
            rules: rules.clone(),
            scratch: Scratch::default(),
            workspace: Workspace::new(settings.flow.clone()),
            shed: Vec::new(),
            meter: Meter::default(),
            skew: Skew::NONE,
            logs: Logs::new(settings),
            keeper: Keeper::new(settings.filestore.as_ref()),
            recorder: Recorder::default(),
            notices: Notices::default(),
            tallies: Tallies::default(),
            losses: Losses::default(),
            malformed: [0; _],
            unread: UnreadCounts::default(),
            app_counters: weir_app::Counters::default(),
            app_config: settings.app.clone(),
            app_scratch: weir_app::Scratch::default(),
            tunnels: Tunnels::new(&settings.flow.tunnels),
            examines_headers: false,
            flood: FloodDetector::new(settings.engine.flood.clone()),
            takes_census: settings.census && settings.engine.flood.enabled,
            failures: Failures::default(),
            matches: Vec::new(),
            panics: 0,
            wants_payload: settings.engine.payload,
            elephant: settings.engine.elephant.clone(),
            wants_attempts: settings.attempts,
            wants_summaries: settings.summaries,
        };
        inspector.recorder.config = settings.engine.packets.clone();
        inspector.set_rules(rules);
        inspector
    }

    /// Whatever `new` takes from the settings must be set here too.
    pub fn configure(&mut self, settings: &Settings) {
        self.workspace.config = settings.flow.clone();
        self.tunnels = Tunnels::new(&settings.flow.tunnels);
        self.logs.configure(settings);
        self.app_config = settings.app.clone();
        self.set_rules(self.rules.clone());
        self.flood.config = settings.engine.flood.clone();
        self.recorder.config = settings.engine.packets.clone();
        self.takes_census = settings.census && settings.engine.flood.enabled;
        self.wants_payload = settings.engine.payload;
        self.elephant = settings.engine.elephant.clone();
        (self.wants_attempts, self.wants_summaries) = (settings.attempts, settings.summaries);
    }

    pub fn new_state(&self) -> Box<State> {
        Box::new(State { detector: Arc::downgrade(&self.rules.detector), ..State::default() })
    }

    /// [`Self::decode`] in place: copying what was just written in small parts would stall.
    #[inline(always)]
    pub fn decode_into<'a>(&self, frame: &Frame<'a>, decoded: &mut Decoded<'a>) {
        let usual = frame.decode_usual(
            #[inline(always)]
            |packet| {
                decoded.key = self.plain_key(&packet);
                decoded.packet = Ok(packet);
            },
        );
        usual.unwrap_or_else(|| *decoded = self.decode(frame));
    }

    #[inline(never)]
    pub fn decode<'a>(&self, frame: &Frame<'a>) -> Decoded<'a> {
        let packet = frame.decode();
        let key = packet.as_ref().ok().and_then(|packet| self.plain_key(packet));
        Decoded { packet, key, chain: None }
    }

    /// Its key, if [`Self::packet`] would do no more than admit it.
    #[inline(always)]
    fn plain_key(&self, packet: &Packet<'_>) -> Option<(FlowKey, usize)> {
        let is_plain = !self.examines_headers
            && match packet.transport {
                Transport::Tcp(_) => true,
                Transport::Udp(udp) => !self.tunnels.may_use((udp.src_port(), udp.dst_port())),
                _ => false,
            };
        match is_plain {
            true => Some(FlowKey::of(packet, self.workspace.config.by_vlan)),
            false => None,
        }
    }

    pub fn heap_size(&self) -> usize {
        self.workspace.pool.heap_size() + self.flood.heap_size() + self.meter.heap_size()
    }

    #[inline(always)]
    pub fn frame(
        &mut self,
        state: &mut State,
        placed: &Placed<'_>,
        Decoded { packet, key, chain }: &Decoded<'_>,
        loan: Option<&Loan>,
        hits: &mut Vec<Hit>,
    ) -> TablesChanged {
        let length = placed.frame.wire_len;
        self.tallies.count(Tally::Packets);
        self.tallies.add(Tally::Bytes, length);
        let (skew, origin) = (self.skew, Origin::Wire);
        let provenance =
            Provenance { placed, skew, origin, outer: None, length, reassemblies: 0, loan };
        match packet {
            Ok(packet) => {
                self.tallies.add(Tally::Truncated, packet.ip.missing() > 0);
                return match key {
                    Some(key) => self.admit_by_key(state, packet, (key, *chain), &provenance, hits),
                    None => self.packet(state, packet, &provenance, hits),
                };
            }
            Err(why) => self.give_up_on(&placed.frame.contents(), *why, &provenance),
        }
        if self.examines_headers {
            self.inspect_undecoded(&provenance, hits);
        }
        false
    }

    fn packet(
        &mut self,
        state: &mut State,
        packet: &Packet<'_>,
        provenance: &Provenance<'_>,
        hits: &mut Vec<Hit>,
    ) -> TablesChanged {
        let examined;
        let packet = if self.examines_headers {
            examined = self.examined(state, packet, provenance);
            &examined
        } else {
            packet
        };
        if packet.tcp().is_some() {
            self.admit(state, packet, provenance, hits)
        } else if packet.ip.is_fragment() {
            self.inspect_alone(packet, provenance, hits);
            self.defragment(state, packet, provenance, hits);
            true
        } else if let Some(carried) = self.tunnels.open(packet) {
            self.open_tunnel(state, packet, &carried, provenance, hits)
        } else {
            if let Some(kind) = Kind::of_transport(packet) {
                self.unread.count(kind, provenance.length);
            }
            self.admit(state, packet, provenance, hits)
        }
    }

    fn give_up_decoding(&mut self, why: Malformed, kind: Kind, length: u32) {
        self.malformed[why as usize] += 1;
        self.unread.count(kind, length);
    }

    fn defragment(
        &mut self,
        state: &mut State,
        fragment: &Packet<'_>,
        provenance: &Provenance<'_>,
        hits: &mut Vec<Hit>,
    ) {
        if provenance.reassemblies == MAX_REASSEMBLIES {
            return self.tallies.count(Tally::DatagramsNestedTooDeep);
        }
        let time = provenance.placed.frame.time;
        let datagram = state.fragments.add(fragment, time, &mut self.workspace);
        self.recorder.note_fragment(&mut state.trails, fragment, datagram.is_some());
        let Some(datagram) = datagram else { return };
        match fragment.reassembled(&datagram) {
            Ok(packet) => {
                let link = (provenance.length as usize).saturating_sub(fragment.ip.bytes().len());
                let provenance = Provenance {
                    origin: Origin::Defrag,
                    length: (link.min(ETHERNET_HEADER) + datagram.len()) as u32,
                    reassemblies: provenance.reassemblies + 1,
                    ..*provenance
                };
                self.packet(state, &packet, &provenance, hits);
            }
            Err(why) => self.give_up_decoding(why, Kind::Malformed(why), datagram.len() as u32),
        }
    }
}
