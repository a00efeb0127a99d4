//! The application state of one flow.

mod opening;
mod proxy;
mod state;
mod upgrade;

use serde::{Deserialize, Serialize};
use weir_wire::Direction;

use crate::ledger::Due;
use crate::parser::{Call, Parser, Running, Verdict};
use crate::recognise::Recognition;
use crate::{Context, Event, Limit, Protocol, Scratch, Transaction};

/// Bounds the protocol changes between two visits, and with them the depth of recursion.
const MAX_RETIRED: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Transport {
    Tcp,
    /// Picked up without its handshake, so client and server are a guess.
    TcpMidstream,
    Udp,
    /// The first datagram may be an answer, so the sender's port is tried as the server's too.
    UdpMidstream,
}

impl Transport {
    pub(crate) fn has_datagrams(self) -> bool {
        matches!(self, Self::Udp | Self::UdpMidstream)
    }

    fn is_midstream(self) -> bool {
        matches!(self, Self::TcpMidstream | Self::UdpMidstream)
    }
}

/// What the engine must do after feeding bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// A message has ended: inspect the raw stream without waiting for a full chunk. By direction.
    pub inspect_stream: [bool; 2],
    /// The bytes show that client and server were mistaken. They were parsed as the opposite
    /// direction, and the caller must swap the flow's ends before any further call.
    pub reversed: bool,
    /// An event of the current packet, not of a transaction.
    pub event: Option<Event>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
struct Side {
    recognition: Recognition,
    closed: bool,
}

/// State that most flows have only for a moment.
#[derive(Debug, Default, Deserialize, Serialize)]
struct Transient {
    /// Each direction's first bytes, until they are recognised.
    unrecognised: [Vec<u8>; 2],

    /// Parsers from before a protocol change, until their transactions have had their last visit.
    retired: Vec<Box<Running>>,
}

/// Owns no heap until its first bytes.
#[derive(Debug, Deserialize, Serialize)]
pub struct App {
    transport: Transport,
    protocol: Option<Protocol>,
    original: Option<Protocol>,
    /// What a protocol change has announced.
    successor: Option<Protocol>,
    sides: [Side; 2],
    /// Of all its parsers.
    due: Due,
    /// No more bytes are wanted.
    stopped: bool,
    encrypted: bool,
    parser: Option<Box<Running>>,
    transient: Option<Box<Transient>>,
}

impl App {
    pub fn new(transport: Transport) -> Self {
        Self {
            transport,
            protocol: None,
            original: None,
            successor: None,
            sides: Default::default(),
            due: Due::NOTHING,
            stopped: false,
            encrypted: false,
            parser: None,
            transient: None,
        }
    }

    /// Takes the next in-order bytes of a stream, or one datagram.
    pub fn feed(&mut self, direction: Direction, bytes: &[u8], context: &mut Context) -> Outcome {
        let mut outcome = Outcome::default();
        for retired in self.transient.iter_mut().flat_map(|transient| &mut transient.retired) {
            let call = &mut Call { context, direction, outcome: &mut outcome, verdict: None };
            retired.parser.overhear(bytes, call);
        }
        self.complete_upgrade();
        self.accept(direction, bytes, context, &mut outcome);
        self.take_stock();
        outcome
    }

    /// `length` bytes of the stream are lost.
    pub fn gap(&mut self, direction: Direction, length: u64, context: &mut Context) {
        if !self.wants(direction) {
            return;
        }
        if self.parser.is_some() {
            self.call(direction, context, &mut Outcome::default(), |p, call| p.gap(length, call));
        } else if let Some(transient) = &mut self.transient {
            // Recognition starts afresh after the gap.
            transient.unrecognised[direction.index()].clear();
        }
        self.take_stock();
    }

    /// No more will come in `direction`: its open transactions become due for their last visit.
    pub fn close(&mut self, direction: Direction, context: &mut Context) {
        if !std::mem::replace(&mut self.sides[direction.index()].closed, true) {
            self.complete_upgrade();
            self.end(direction, context);
            self.take_stock();
        }
    }

    /// The flow's protocol, once either direction has shown it.
    #[inline]
    pub fn protocol(&self) -> Option<Protocol> {
        self.protocol
    }

    /// What the bytes of `direction` themselves were recognised as.
    #[inline]
    pub fn protocol_of(&self, direction: Direction) -> Option<Protocol> {
        match self.sides[direction.index()].recognition {
            Recognition::Known(protocol) => Some(protocol),
            Recognition::Undecided | Recognition::Failed | Recognition::InProxyHeader => None,
        }
    }

    /// Recognition has finally failed in `direction`.
    #[inline]
    pub fn failed_in(&self, direction: Direction) -> bool {
        self.sides[direction.index()].recognition == Recognition::Failed
    }

    /// Recognition has finally failed for the flow: EVE's `"app_proto": "failed"`.
    #[inline]
    pub fn failed(&self) -> bool {
        let failed = Direction::BOTH.map(|direction| self.failed_in(direction));
        let datagram_failed = self.transport.has_datagrams() && failed.contains(&true);
        self.protocol.is_none() && (failed == [true; 2] || datagram_failed)
    }

    /// The protocol before STARTTLS, CONNECT or an upgrade.
    #[inline]
    pub fn original_protocol(&self) -> Option<Protocol> {
        self.original
    }

    /// Encryption has begun: payloads and the raw stream need no more inspection.
    #[inline]
    pub fn is_encrypted(&self) -> bool {
        self.encrypted
    }

    /// Once false it stays so, and `feed` and `gap` need not be called for `direction`.
    #[inline]
    pub fn wants(&self, direction: Direction) -> bool {
        !self.stopped && !self.sides[direction.index()].closed
    }

    /// Whether [`Self::visit_changed`] may have anything to show.
    #[inline]
    pub fn has_news(&self, direction: Direction) -> bool {
        self.due.has(Due::in_direction(direction))
    }

    /// Whether [`Self::visit_finished`] has.
    #[inline]
    pub fn has_finished(&self) -> bool {
        self.due.has(Due::FINISHED)
    }

    /// Shows each transaction that changed in `direction`, oldest first.
    pub fn visit_changed(
        &mut self,
        direction: Direction,
        scratch: &mut Scratch,
        mut visitor: impl FnMut(&Transaction),
    ) {
        if self.has_news(direction) {
            for Running { protocol, parser, .. } in self.parsers_mut() {
                parser.ledger_mut().visit_changed(*protocol, direction, scratch, &mut visitor);
            }
            self.take_stock();
        }
    }

    /// Shows, once, each transaction whose end has been shown in both directions, and frees it.
    pub fn visit_finished(&mut self, scratch: &mut Scratch, mut visitor: impl FnMut(&Transaction)) {
        if self.has_finished() {
            for Running { protocol, parser, .. } in self.parsers_mut() {
                parser.ledger_mut().visit_finished(*protocol, scratch, &mut visitor);
            }
            self.take_stock();
        }
    }

    /// Shows the flow's current transaction, if it has exactly one. This changes nothing.
    pub fn visit_current(&self, direction: Direction, mut visitor: impl FnMut(&Transaction)) {
        if let Some(running) = &self.parser {
            running.parser.ledger().visit_only(running.protocol, direction, &mut visitor);
        }
    }

    /// Drops the parser with all its transactions, and wants no more bytes.
    pub fn abandon(&mut self) {
        (self.parser, self.transient) = (None, None);
        (self.stopped, self.due) = (true, Due::NOTHING);
    }

    /// Drops the parsers that were handed off in a form that this version cannot read, and counts
    /// them. The flow keeps its protocol, and its raw bytes are still inspected.
    pub fn drop_unreadable(&mut self) -> usize {
        let count = self.parsers().filter(|running| running.is_unreadable()).count();
        if count > 0 {
            self.stopped |= self.parser.take_if(|running| running.is_unreadable()).is_some();
            self.take_stock();
        }
        count
    }

    pub fn heap_size(&self) -> usize {
        let transient = self.transient.as_ref().map_or(0, |transient| {
            size_of::<Transient>() + transient.unrecognised.iter().map(Vec::capacity).sum::<usize>()
        });
        transient + self.parsers().map(Running::heap_size).sum::<usize>()
    }

    fn parsers(&self) -> impl Iterator<Item = &Running> {
        let retired = self.transient.iter().flat_map(|transient| &transient.retired);
        retired.chain(&self.parser).map(|running| &**running)
    }

    fn parsers_mut(&mut self) -> impl Iterator<Item = &mut Running> {
        let retired = self.transient.iter_mut().flat_map(|transient| &mut transient.retired);
        retired.chain(&mut self.parser).map(|running| &mut **running)
    }

    /// Notes which visits are due, and frees what has had its last.
    fn take_stock(&mut self) {
        let mut due = self.parser.as_mut().map_or(Due::NOTHING, |r| r.parser.ledger_mut().due());
        let stopped = self.stopped;
        self.parser.take_if(|running| stopped && running.parser.ledger().is_over());
        self.transient.take_if(|transient| {
            transient.retired.retain_mut(|running| {
                let own = running.parser.ledger_mut().due();
                due = due.with(own);
                own != Due::NOTHING || !stopped && running.parser.is_listening()
            });
            transient.retired.is_empty()
                && (stopped || transient.unrecognised.iter().all(Vec::is_empty))
        });
        self.due = due;
    }

    fn accept(
        &mut self,
        direction: Direction,
        bytes: &[u8],
        context: &mut Context,
        outcome: &mut Outcome,
    ) {
        if !self.wants(direction) {
            return;
        }
        let bytes = &*self.without_proxy_header(direction, bytes);
        if bytes.is_empty() {
            return;
        }
        if self.parser.is_none() {
            return self.open(direction, bytes, context, outcome);
        }
        if self.sides[direction.index()].recognition == Recognition::Undecided {
            self.confirm(direction, bytes, context, outcome);
        }
        self.call(direction, context, outcome, |parser, call| parser.feed(bytes, call));
    }

    /// Runs the parser, and carries out its verdict.
    fn call(
        &mut self,
        direction: Direction,
        context: &mut Context,
        outcome: &mut Outcome,
        action: impl FnOnce(&mut dyn Parser, &mut Call),
    ) {
        let Some(running) = &mut self.parser else { return };
        let mut call = Call { context, direction, outcome, verdict: None };
        action(&mut running.parser, &mut call);
        let Some(verdict) = call.verdict else { return };
        if !matches!(verdict, Verdict::Rename(_)) {
            Direction::BOTH.into_iter().for_each(|direction| self.end(direction, context));
        }
        match verdict {
            Verdict::Rename(protocol) => self.rename(protocol),
            Verdict::Upgrade { successor, note, rest } => {
                self.upgrade(successor, (direction, &note), &rest, context, outcome)
            }
            Verdict::Stop => self.stopped = true,
            Verdict::Encrypted => (self.stopped, self.encrypted) = (true, true),
            Verdict::EncryptedRecords => self.encrypted = true,
            Verdict::Switch { successor, bytes } => self.switch(successor, bytes, context, outcome),
        }
    }

    fn end(&mut self, direction: Direction, context: &mut Context) {
        if let Some(parser) = self.parser.as_mut().map(|running| &mut running.parser) {
            let outcome = &mut Outcome::default();
            parser.close(&mut Call { context, direction, outcome, verdict: None });
            parser.ledger_mut().end_all(direction);
        }
    }

    fn switch(
        &mut self,
        successor: Option<Protocol>,
        bytes: [Vec<u8>; 2],
        context: &mut Context,
        outcome: &mut Outcome,
    ) {
        let transient = self.transient.get_or_insert_default();
        if transient.retired.len() >= MAX_RETIRED {
            context.counters.count(Limit::ParserGaveUp);
            self.stopped = true;
            return;
        }
        transient.retired.extend(self.parser.take());
        transient.unrecognised = Default::default();
        self.original = self.protocol;
        self.successor = successor;
        self.sides.iter_mut().for_each(|side| side.recognition = Recognition::Undecided);
        outcome.inspect_stream = [true; 2];
        for (direction, bytes) in Direction::BOTH.into_iter().zip(bytes) {
            self.accept(direction, &bytes, context, outcome);
        }
    }
}
