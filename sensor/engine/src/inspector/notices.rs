//! Finds the flows whose payload nothing reads any more, so that a balancer can trim their packets.

use weir_flow::{Arrival, Flow, State as FlowState};
use weir_wire::trim::{Filler, Identity, MIN_PAYLOAD, Notice};
use weir_wire::{Direction, Frame, Time};

use super::{Inspector, Provenance, key_of};
use crate::bucket::State;
use crate::report::Loss;
use crate::session::Session;

/// While packets still come whole, a notice is repeated after so many: it may have been lost.
const REPEAT_AFTER: u8 = 16;
/// While they come trimmed, it is renewed every 2^33 ns, about 9 s.
const RENEWAL_BITS: u32 = 33;

#[derive(Default)]
pub(crate) struct Notices {
    pub are_wanted: bool,
    /// Each with the id of the balancer that it is for.
    pub due: Vec<(u16, Notice)>,
    /// The current frame came trimmed.
    pub is_trimmed: bool,
    pub filler: Filler,
}

/// When a flow's notices were last sent. Its two directions may come from two balancers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Noticed {
    whole_packets: u8,
    renewal: u8,
}

impl Inspector {
    /// For a packet that has been inspected.
    #[inline(always)]
    pub(super) fn consider_notice(
        &mut self,
        flow: &mut Flow<Session>,
        arrival: &Arrival<'_>,
        provenance: &Provenance<'_>,
    ) {
        if self.notices.are_wanted
            && arrival.packet.payload.len() >= MIN_PAYLOAD
            && provenance.reassemblies == 0
            && self.ignores_payload(flow)
        {
            self.give_notice(flow, arrival, provenance.placed.balancer);
        }
    }

    #[inline(never)]
    fn give_notice(&mut self, flow: &mut Flow<Session>, arrival: &Arrival<'_>, balancer: u16) {
        let renewal = (arrival.time.0.saturating_sub(flow.start.0) >> RENEWAL_BITS) as u8;
        let noticed = &mut flow.attached.noticed[arrival.sender];
        let (is_due, whole_packets) = match self.notices.is_trimmed {
            true => (noticed.renewal != renewal, 0),
            false => (noticed.whole_packets == 0, (noticed.whole_packets + 1) % REPEAT_AFTER),
        };
        noticed.whole_packets = whole_packets;
        if is_due {
            noticed.renewal = renewal;
            let until = flow.earliest_deadline(&self.workspace.config.timeouts);
            let notice = Notice { flow: Identity::of(arrival.packet), seen: arrival.time, until };
            self.notices.due.push((balancer, notice));
        }
    }

    /// Whether no result can depend on the bytes of this flow's later payloads. Once true it stays
    /// so, for as long as the flow, the rules and the settings do.
    #[inline]
    fn ignores_payload(&self, flow: &Flow<Session>) -> bool {
        let session = &flow.attached;
        let is_bypassed = session.marks.is_bypassed();
        if !is_bypassed && !session.is_encrypted() {
            return false;
        }
        // A `tag` logs whole packets, and a transaction's last visit may yet start one.
        let may_be_tagged = || {
            session.marks.is_tagging()
                || self.rules.detector.tags_without_payload()
                || Direction::BOTH.into_iter().any(|direction| session.has_news(direction))
        };
        let is_unread = match (&flow.tcp, &session.app) {
            (Some(tcp), _) => tcp.is_unread(),
            (None, Some(app)) if !is_bypassed => {
                Direction::BOTH.into_iter().all(|direction| !app.wants(direction))
            }
            _ => true,
        };
        is_unread
            && flow.is_two_way()
            && flow.state() != FlowState::New
            && session.follower.is_none()
            && !self.recorder.config.enabled
            && (is_bypassed || !may_be_tagged())
    }

    /// Whether a trimmed frame can be inspected as if it were whole. If not, that is counted and
    /// its balancer is told.
    pub fn excuses_trimming(
        &mut self,
        state: Option<&State>,
        filled: &Frame<'_>,
        balancer: u16,
    ) -> bool {
        let packet = filled.decode().ok().map(|packet| self.tunnels.innermost(packet));
        let key = packet.and_then(|packet| key_of(&packet, self.workspace.config.by_vlan));
        let flow = state
            .zip(key)
            .and_then(|(state, (key, _))| Some(state.flows.get(state.flows.find(&key)?)));
        let is_excused = flow.is_some_and(|flow| self.ignores_payload(flow));
        if !is_excused {
            self.losses.count(Loss::TrimmedPayloadWanted);
            self.notices.due.extend(packet.filter(|_| self.notices.are_wanted).map(|packet| {
                let flow = Identity::of(&packet);
                (balancer, Notice { flow, seen: filled.time, until: Time::ZERO })
            }));
        }
        is_excused
    }
}
