//! Puts a UDP reply that overtook its request back behind it.
//!
//! Whoever is seen first counts as the client, and protocols are recognised by the server's port. A
//! lone reply stays that way, as in Suricata: only its request shows that the two were swapped.

use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};

use weir_app::{App, Context, Expectations, Transport};
use weir_flow::{Arrival, Flow, Tracked};
use weir_proto::Hit;
use weir_wire::{Direction, Packet};

use super::parsing::Shed;
use super::{Inspector, Provenance};
use crate::session::Session;

/// Services listen below this, and few clients send from there.
const SERVICE_PORTS: u16 = 8192;

impl Inspector {
    /// As [`Self::parse_and_inspect`], for a UDP flow that was one-way so far.
    pub(super) fn open_with_datagram(
        &mut self,
        flow: &mut Flow<Session>,
        expectations: &mut Expectations,
        arrival: &Arrival<'_>,
        (tracked, shed): (Tracked, Shed),
        provenance: &Provenance<'_>,
        hits: &mut Vec<Hit>,
    ) {
        let first = flow.take_datagram(arrival.time);
        let reply = (first.as_deref().and_then(|bytes| arrival.packet.reassembled(bytes).ok()))
            .filter(|_| tracked.direction == Direction::ToClient && self.is_request(arrival));
        let Some(reply) = reply else {
            self.parse_and_inspect(flow, expectations, arrival, (tracked, shed), provenance, hits);
            let may_be_reply = |(src, dst): (u16, u16)| src < dst.min(SERVICE_PORTS);
            if flow.packets == [1, 0]
                && flow.attached.protocol().is_none()
                && arrival.packet.ports().is_some_and(may_be_reply)
            {
                flow.keep_datagram(arrival.packet);
            }
            return;
        };
        flow.reverse();
        flow.attached.reverse();
        (flow.attached.app, flow.attached.shown) = Default::default();
        let turns: [(&Packet<'_>, _); 2] =
            [(arrival.packet, arrival.sender), (&reply, 1 - arrival.sender)];
        for (packet, sender) in turns {
            let direction = flow.direction_of(sender);
            let tracked =
                Tracked { direction, established: direction == Direction::ToClient, ..tracked };
            let (arrival, provenance) =
                (Arrival { packet, sender, ..*arrival }, Provenance { loan: None, ..*provenance });
            self.parse_and_inspect(
                flow,
                expectations,
                &arrival,
                (tracked, shed),
                &provenance,
                hits,
            );
        }
    }

    /// Whether the datagram would be recognised as a client's, had it come first.
    fn is_request(&self, arrival: &Arrival<'_>) -> bool {
        let ends = arrival.packet.endpoints();
        let mut context = Context {
            config: &self.app_config,
            expectations: &mut Expectations::default(),
            counters: &mut weir_app::Counters::default(),
            client: SocketAddr::new(ends.src, ends.src_port),
            server: SocketAddr::new(ends.dst, ends.dst_port),
            time: arrival.time,
        };
        let mut trial = App::new(Transport::Udp);
        let mut feed = || trial.feed(Direction::ToServer, arrival.packet.payload, &mut context);
        // A parser that panics here will be caught, and counted, when it gets the datagram again.
        let outcome = catch_unwind(AssertUnwindSafe(&mut feed));
        outcome.ok().is_none_or(|outcome| !outcome.reversed && trial.protocol().is_some())
    }
}
