//! From a flow's first bytes to its parser. Either direction can name the protocol for both.

use weir_wire::Direction;

use super::{App, Outcome, Transport};
use crate::parser::Opening;
use crate::recognise::{ENOUGH, Recognition, Sample};
use crate::{Context, Event, Protocol};

/// How much one direction may send, unrecognised, while the other could still name the protocol.
const MAX_UNRECOGNISED: usize = 64 << 10;

impl App {
    /// Takes bytes while there is no parser.
    pub(super) fn open(
        &mut self,
        direction: Direction,
        bytes: &[u8],
        context: &mut Context,
        outcome: &mut Outcome,
    ) {
        let mut held = self.take_unrecognised(direction);
        if !held.is_empty() {
            held.extend_from_slice(bytes);
        }
        let sample = if held.is_empty() { bytes } else { &held };
        if self.sides[direction.index()].recognition == Recognition::Undecided {
            let (from, is_udp) = (context.client.ip(), self.transport.has_datagrams());
            if let Some(announced) =
                context.expectations.claim(from, context.server, is_udp, context.time)
                && context.config.ports(announced.protocol.descriptor(), is_udp).is_some()
            {
                let known = Recognition::Known(announced.protocol);
                self.sides.iter_mut().for_each(|side| side.recognition = known);
                let first = (direction, &announced.note[..]);
                return self.start(announced.protocol, first, sample, context, outcome);
            }
            let (recognition, reversed) = self.recognise(direction, sample, context);
            self.sides[direction.index()].recognition = recognition;
            if let Recognition::Known(protocol) = recognition {
                let direction = if reversed { direction.reversed() } else { direction };
                if reversed {
                    self.reverse(context, outcome);
                }
                return self.start(protocol, (direction, &[]), sample, context, outcome);
            }
        }
        let both_failed = Direction::BOTH.iter().all(|&direction| self.failed_in(direction));
        if both_failed || (!self.transport.has_datagrams() && sample.len() > MAX_UNRECOGNISED) {
            outcome.event = self.missing_successor(None);
            outcome.event = outcome.event.or((!both_failed).then_some(Event::DetectionSkipped));
            self.sides.iter_mut().for_each(|side| side.recognition = Recognition::Failed);
            (self.protocol, self.stopped) = (None, true);
        } else if !self.transport.has_datagrams() {
            let transient = self.transient.get_or_insert_default();

            transient.unrecognised[direction.index()] =
                if held.is_empty() { bytes.to_vec() } else { held };
        }
    }

    /// Recognises the second direction, whose bytes go to the parser whatever they are.
    pub(super) fn confirm(
        &mut self,
        direction: Direction,
        bytes: &[u8],
        context: &Context,
        outcome: &mut Outcome,
    ) {
        let mut held = self.take_unrecognised(direction);
        if !held.is_empty() {
            held.extend_from_slice(&bytes[..bytes.len().min(ENOUGH)]);
        }
        let sample = if held.is_empty() { bytes } else { &held };
        let probed = self.sample(direction, sample, context);
        let continued = self.protocol.filter(|&protocol| probed.continues(protocol));
        let recognise = || probed.recognise(context.config).0;
        let recognition = match continued.map_or_else(recognise, Recognition::Known) {
            known @ Recognition::Known(_) => known,
            otherwise => {
                let resembled = self.protocol.and_then(|protocol| probed.resemblance(protocol));
                resembled.map_or(otherwise, Recognition::Known)
            }
        };
        self.sides[direction.index()].recognition = recognition;
        match recognition {
            Recognition::Undecided => {
                self.transient.get_or_insert_default().unrecognised[direction.index()] =
                    sample.to_vec();
            }
            Recognition::Failed if !self.transport.has_datagrams() => {
                outcome.event = Some(Event::OnlyOneDirection);
            }
            Recognition::Known(protocol) if Some(protocol) != self.protocol => {
                outcome.event = Some(Event::ProtocolMismatch);
            }
            _ => {}
        }
    }

    pub(super) fn take_unrecognised(&mut self, direction: Direction) -> Vec<u8> {
        if self.sides[direction.index()].recognition == Recognition::InProxyHeader {
            return Vec::new();
        }
        let held = self.transient.as_mut().map(|t| &mut t.unrecognised[direction.index()]);
        held.map(std::mem::take).unwrap_or_default()
    }

    fn sample<'a>(&self, direction: Direction, bytes: &'a [u8], context: &Context) -> Sample<'a> {
        let is_datagram = self.transport.has_datagrams();
        // What follows a hand-over, such as STARTTLS, is probed as if it were on its own port.
        let own_ports =
            self.successor.and_then(|next| context.config.ports(next.descriptor(), is_datagram));
        let port = own_ports.and_then(<[u16]>::first).map_or(context.server.port(), |&port| port);
        Sample { bytes, direction, is_datagram, port, on_port: false, may_be_backwards: false }
    }

    /// Also says whether the bytes belong to the opposite direction.
    fn recognise(
        &self,
        direction: Direction,
        bytes: &[u8],
        context: &Context,
    ) -> (Recognition, bool) {
        let sample = self.sample(direction, bytes, context);
        let may_be_backwards = self.transport == Transport::TcpMidstream;
        let forward = Sample { may_be_backwards, ..sample }.recognise(context.config);
        let ends_are_a_guess = self.transport != Transport::Tcp && self.original.is_none();
        if ends_are_a_guess && !matches!(forward.0, Recognition::Known(_)) {
            let port =
                if self.transport.is_midstream() { context.client.port() } else { sample.port };
            let backward = Sample { direction: direction.reversed(), port, ..sample };
            if let known @ Recognition::Known(_) = backward.recognise(context.config).0 {
                return (known, true);
            }
        }
        forward
    }

    fn reverse(&mut self, context: &mut Context, outcome: &mut Outcome) {
        outcome.reversed = true;
        std::mem::swap(&mut context.client, &mut context.server);
        self.sides.swap(0, 1);
        if let Some(transient) = &mut self.transient {
            transient.unrecognised.swap(0, 1);
        }
    }

    fn missing_successor(&self, found: Option<Protocol>) -> Option<Event> {
        let missing = self.successor.filter(|_| found != self.successor)?;
        missing.descriptor().if_missing.or(Some(Event::UnexpectedProtocol))
    }

    pub(super) fn start(
        &mut self,
        protocol: Protocol,
        (direction, note): (Direction, &[u8]),
        bytes: &[u8],
        context: &mut Context,
        outcome: &mut Outcome,
    ) {
        let other = direction.reversed();
        let ports = context.config.ports(protocol.descriptor(), self.transport.has_datagrams());
        let on_port = ports.is_some_and(|ports| ports.contains(&context.server.port()));
        let (transport, previous) = (self.transport, self.original);
        let opening = &Opening { transport, direction, on_port, previous, note };
        let earlier = self.take_unrecognised(other);
        self.protocol = Some(protocol);
        outcome.event = self.missing_successor(Some(protocol)).or(outcome.event);
        self.parser = (protocol.descriptor().parser)
            .map(|parser| (parser.open)(protocol, parser.version, opening, context));
        self.stopped = self.parser.is_none();
        let resembled = (!earlier.is_empty() || self.failed_in(other))
            .then(|| self.sample(other, &earlier, context).resemblance(protocol))
            .flatten();
        if resembled.is_none() && self.failed_in(other) && !self.transport.has_datagrams() {
            outcome.event.get_or_insert(Event::OnlyOneDirection);
        }
        let is_first_data = earlier.is_empty() && transport == Transport::Tcp && previous.is_none();
        if is_first_data
            && other == Direction::ToServer
            && protocol.descriptor().client_speaks_first
        {
            outcome.event.get_or_insert(Event::WrongDirectionFirstData);
        }
        if !earlier.is_empty() {
            self.call(other, context, outcome, |parser, call| parser.feed(&earlier, call));
            self.sides[other.index()].recognition =
                resembled.map_or(Recognition::Failed, Recognition::Known);
            if resembled.is_some_and(|resembled| resembled != protocol) {
                outcome.event.get_or_insert(Event::ProtocolMismatch);
            }
        }
        self.accept(direction, bytes, context, outcome);
        for side in Direction::BOTH {
            if self.sides[side.index()].closed {
                self.end(side, context);
            }
        }
    }
}
