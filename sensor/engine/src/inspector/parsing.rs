//! Gives a flow's bytes to its application parser, and acts on what the parser finds.

use std::net::SocketAddr;

use weir_app::{App, Context, Event, Expectations, Outcome, Protocol, Transport};
use weir_flow::{Arrival, Delivery, Flow, Reach};
use weir_wire::{Direction, Endpoints, Time};

use super::Inspector;
use crate::session::Session;

/// What is left undone for one packet.
#[derive(Clone, Copy, Default)]
pub(super) struct Shed {
    pub parsing: bool,
    pub raw_payload: bool,
}

impl Inspector {
    /// A stream that loses bytes here is not taken up again: its later packets are inspected one
    /// by one.
    #[inline(always)]
    pub(super) fn shed(&mut self, flow: &mut Flow<Session>, arrival: &Arrival<'_>) -> Shed {
        let mut shed = Shed::default();
        if self.shed.is_empty() || arrival.packet.payload.is_empty() {
            return shed;
        }
        let direction = flow.direction_of(arrival.sender);
        for work in self.shed.iter().filter(|work| work.covers(flow, direction)) {
            self.losses.count(work.loss());
            shed.parsing |= work.includes_parsing();
            shed.raw_payload |= work.includes_raw_payload();
        }
        if let Some(tcp) = &mut flow.tcp {
            if shed.parsing {
                tcp.stop_parsing(direction);
            }
            if shed.raw_payload {
                tcp.stop_inspecting(direction);
            }
        }
        shed
    }

    /// False for most packets that [`Self::parse`] would do nothing with.
    #[inline(always)]
    pub(super) fn may_parse(flow: &Flow<Session>, arrival: &Arrival<'_>) -> bool {
        let has_payload = !arrival.packet.payload.is_empty();
        let direction = flow.direction_of(arrival.sender);
        match &flow.tcp {
            Some(tcp) => {
                tcp.is_closed()
                    || tcp.can_deliver(direction.reversed())
                    || has_payload && tcp.is_overtaken(direction)
            }
            None => has_payload && arrival.packet.udp().is_some(),
        }
    }

    /// Parses a datagram, or what a TCP packet has acknowledged. Returns an event of the packet.
    #[inline]
    pub(super) fn parse(
        &mut self,
        flow: &mut Flow<Session>,
        expectations: &mut Expectations,
        arrival: &Arrival<'_>,
        is_shed: bool,
    ) -> Option<Event> {
        let (packet, direction) = (arrival.packet, flow.direction_of(arrival.sender));
        match &flow.tcp {
            Some(tcp) if tcp.is_closed() && !tcp.reset_came_early() => {
                let is_finished = tcp.is_finished();
                let event = self.read_streams(
                    flow,
                    expectations,
                    direction.reversed(),
                    Reach::Everything,
                    arrival.time,
                );
                // After a reset more may come, since resets get forged.
                if is_finished {
                    self.close_parser(flow, expectations, arrival.time);
                }
                event
            }
            // On a tap, the acknowledgement of this packet's own data may have overtaken it.
            Some(tcp)
                if !packet.payload.is_empty()
                    && tcp.is_overtaken(direction)
                    && tcp.handshake_done() =>
            {
                let (first, reach) = (direction.reversed(), Reach::Acknowledged);
                self.read_streams(flow, expectations, first, reach, arrival.time)
            }
            Some(tcp) if tcp.can_deliver(direction.reversed()) && tcp.handshake_done() => {
                self.read_stream(
                    flow,
                    expectations,
                    direction.reversed(),
                    Reach::Acknowledged,
                    arrival.time,
                )
                .1
            }
            None if packet.udp().is_some() && !packet.payload.is_empty() && !is_shed => {
                let ends = flow.endpoints(Direction::ToServer);
                let transport = if self.workspace.config.midstream {
                    Transport::UdpMidstream
                } else {
                    Transport::Udp
                };
                let app = flow.attached.app.get_or_insert_with(|| App::new(transport));
                if !app.wants(direction) {
                    return None;
                }
                let mut context = context(
                    &self.app_config,
                    &mut self.app_counters,
                    expectations,
                    ends,
                    arrival.time,
                );
                let outcome = app.feed(direction, packet.payload, &mut context);
                apply_outcome(flow, outcome, &self.app_config);
                outcome.event
            }
            _ => None,
        }
    }

    /// Reads both streams, beginning with the one that goes in direction `first`.
    pub(super) fn read_streams(
        &mut self,
        flow: &mut Flow<Session>,
        expectations: &mut Expectations,
        first: Direction,
        reach: Reach,
        time: Time,
    ) -> Option<Event> {
        let (first, event) = self.read_stream(flow, expectations, first, reach, time);
        self.read_stream(flow, expectations, first.reversed(), reach, time).1.or(event)
    }

    /// Returns the stream's direction, which the parser may have corrected, and the last event.
    fn read_stream(
        &mut self,
        flow: &mut Flow<Session>,
        expectations: &mut Expectations,
        mut direction: Direction,
        reach: Reach,
        time: Time,
    ) -> (Direction, Option<Event>) {
        let mut event = None;
        loop {
            let ends = flow.endpoints(Direction::ToServer);
            let Some(tcp) = &mut flow.tcp else { return (direction, event) };
            let transport =
                if tcp.is_midstream() { Transport::TcpMidstream } else { Transport::Tcp };
            let Some(delivery) = tcp.deliver(direction, reach, &mut self.workspace.pool) else {
                return (direction, event);
            };
            let app = flow.attached.app.get_or_insert_with(|| App::new(transport));
            let mut context =
                context(&self.app_config, &mut self.app_counters, expectations, ends, time);
            let outcome = match delivery {
                Delivery::Bytes(bytes) => app.feed(direction, bytes, &mut context),
                Delivery::Gap(length) => {
                    app.gap(direction, length, &mut context);
                    Outcome::default()
                }
            };
            if outcome.reversed {
                direction = direction.reversed();
            }
            event = outcome.event.or(event);
            apply_outcome(flow, outcome, &self.app_config);
        }
    }

    pub(super) fn close_parser(
        &mut self,
        flow: &mut Flow<Session>,
        expectations: &mut Expectations,
        time: Time,
    ) {
        let ends = flow.endpoints(Direction::ToServer);
        let Some(app) = &mut flow.attached.app else { return };
        let mut context =
            context(&self.app_config, &mut self.app_counters, expectations, ends, time);
        Direction::BOTH.into_iter().for_each(|direction| app.close(direction, &mut context));
        apply_outcome(flow, Outcome::default(), &self.app_config);
    }
}

fn context<'a>(
    config: &'a weir_app::Config,
    counters: &'a mut weir_app::Counters,
    expectations: &'a mut Expectations,
    to_server: Endpoints,
    time: Time,
) -> Context<'a> {
    let client = SocketAddr::new(to_server.src, to_server.src_port);
    let server = SocketAddr::new(to_server.dst, to_server.dst_port);
    Context { config, expectations, counters, client, server, time }
}

/// Adjusts the flow to what its parser has just learnt.
fn apply_outcome(flow: &mut Flow<Session>, outcome: Outcome, config: &weir_app::Config) {
    flow.attached.app_changed = true;
    if outcome.reversed {
        flow.reverse();
        flow.attached.reverse();
    }
    let (Some(tcp), Some(app)) = (&mut flow.tcp, &flow.attached.app) else { return };
    for direction in Direction::BOTH {
        let is_last_in_clear =
            app.is_encrypted() && app.protocol().is_some_and(Protocol::inspects_last_clear_bytes);
        if outcome.inspect_stream[direction.index()] || is_last_in_clear {
            tcp.urge(direction);
        }
        if !app.wants(direction) {
            tcp.stop_parsing(direction);
        }
    }
    let is_endless =
        |app: Protocol| app.is_endless() || config.whole_files.rules.whole && app.has_files();
    if app.protocol().is_some_and(is_endless) {
        tcp.follow_endlessly();
    }
}
