//! One association: a connection, a pipe, or the datagrams of a flow.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use weir_wire::Direction;

use super::exchange::{Binding, CallId, Exchange, Message};
use super::pdu::{self, ALTER_CONTEXT, ALTER_CONTEXT_RESPONSE, BIND, BIND_ACK};
use super::pdu::{Fragment, Interface, Pdu, STREAM_HEADER};
use crate::cut::Partial;
use crate::ledger::{Entry, Ledger};
use crate::parser::Call;
use crate::transaction::Content;
use crate::{Limit, Stage};

const MAX_STUB: usize = 256 << 10;
const MAX_CONTEXTS: usize = 512;
const MAX_UNANSWERED: usize = 64;

/// A protocol's transaction, which may be an [`Exchange`].
pub(crate) trait Carrier: Content {
    fn exchange(&self) -> Option<&Exchange>;

    fn exchange_mut(&mut self) -> Option<&mut Exchange>;
}

/// Where a channel keeps its exchanges.
pub(crate) struct Exchanges<'a, T> {
    pub ledger: &'a mut Ledger<T>,
    pub wrap: &'a dyn Fn(Exchange) -> T,
    /// Where to copy each PDU of a stream, for rules on frames.
    pub pdus: Option<Vec<Vec<u8>>>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Side {
    partial: Partial,
    /// Of the PDU whose body is awaited.
    header: Option<[u8; STREAM_HEADER]>,
    /// The transaction whose last fragment is awaited, and the direction that it has there.
    unfinished: Option<(u64, Direction)>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Channel {
    sides: [Side; 2],
    /// Those of the latest bind last.
    contexts: Vec<Binding>,
    /// How many of them that bind proposed.
    proposed: usize,
    /// Of the latest request.
    opnum: Option<u16>,
    /// With their transactions.
    unanswered: VecDeque<(CallId, u64)>,
}

impl Channel {
    pub fn feed<T: Carrier>(&mut self, mut input: &[u8], call: &mut Call, all: &mut Exchanges<T>) {
        loop {
            let side = &mut self.sides[call.direction.index()];
            let Some(header) = side.header.or_else(|| side.partial.array(&mut input)) else {
                return;
            };
            if !pdu::is_stream_header(&header) {
                // Out of step: the next bytes to arrive may begin a PDU again.
                return call.count(Limit::ParserGaveUp);
            }
            side.header = Some(header);
            let length = pdu::stream_length(&header).saturating_sub(STREAM_HEADER);
            let Some(body) = side.partial.frame(&mut input, length) else { return };
            side.header = None;
            all.pdus.iter_mut().for_each(|pdus| pdus.push([&header, &*body].concat()));
            self.accept(Pdu::in_stream(header, &body), call, all);
        }
    }

    pub fn datagram<T: Carrier>(&mut self, bytes: &[u8], call: &mut Call, all: &mut Exchanges<T>) {
        self.accept(Pdu::in_datagram(bytes), call, all);
    }

    pub fn is_between_pdus(&self, direction: Direction) -> bool {
        self.sides[direction.index()].header.is_none()
    }

    /// Hands over what has come of the current message, and awaits a new PDU.
    pub fn flush<T: Carrier>(&mut self, call: &mut Call, all: &mut Exchanges<T>) {
        let side = &mut self.sides[call.direction.index()];
        let body = side.partial.take();
        if let Some(header) = side.header.take() {
            self.accept(Pdu::in_stream(header, &body), call, all);
        }
        self.finish(call.direction, all.ledger);
    }

    /// Nothing more will come in either direction.
    pub fn close<T: Carrier>(mut self, call: &mut Call, all: &mut Exchanges<T>) {
        self.flush(call, all);
        self.finish(call.direction.reversed(), all.ledger);
        self.unanswered.into_iter().for_each(|(_, id)| give_up(id, all.ledger));
    }

    fn finish<T: Carrier>(&mut self, sender: Direction, ledger: &mut Ledger<T>) {
        if let Some((id, direction)) = self.sides[sender.index()].unfinished.take()
            && let Some(entry) = ledger.get(id)
        {
            entry.advance(direction, Stage::Done);
        }
    }

    fn accept<T: Carrier>(
        &mut self,
        pdu: Option<Pdu>,
        call: &mut Call,
        all: &mut Exchanges<T>,
    ) -> Option<()> {
        let pdu = pdu?;
        if let Some(fragment) = pdu.fragment {
            return self.fragment(&pdu, fragment, call, all);
        }
        let (entry, direction) = self.begin(&pdu, call, all)?;
        // Rules test calls alone, so this needs no visit.
        entry.end(direction);
        let exchange = entry.content.exchange_mut()?;
        match pdu.kind {
            BIND | ALTER_CONTEXT => {
                exchange.bindings = pdu.proposals().collect();
                if self.contexts.len() + exchange.bindings.len() > MAX_CONTEXTS {
                    self.contexts.drain(..self.contexts.len().min(MAX_CONTEXTS / 2));
                }
                self.contexts.extend(&exchange.bindings);
                self.proposed = exchange.bindings.len();
            }
            BIND_ACK | ALTER_CONTEXT_RESPONSE => {
                let earlier =
                    self.contexts.len().saturating_sub(std::mem::take(&mut self.proposed));
                for bindings in [&mut self.contexts[earlier..], &mut exchange.bindings] {
                    let results = bindings.iter_mut().zip(pdu.results());
                    results.for_each(|(bound, result)| bound.answer = Some(result));
                }
                self.contexts.retain(|bound| bound.answer.is_none_or(|result| result == 0));
            }
            _ => {}
        }
        Some(())
    }

    /// Adds an empty message for `pdu` to its exchange, and gives the direction that it has there.
    fn begin<'a, T: Carrier>(
        &mut self,
        pdu: &Pdu,
        call: &mut Call,
        all: &'a mut Exchanges<T>,
    ) -> Option<(&'a mut Entry<T>, Direction)> {
        let is_answer = pdu.is_answer();
        let asked = self.unanswered.iter().position(|(id, _)| is_answer && *id == pdu.id);
        let asked = asked.and_then(|index| self.unanswered.remove(index)).map(|(_, id)| id);
        if self.unanswered.len() >= MAX_UNANSWERED {
            give_up(self.unanswered.pop_front()?.1, all.ledger);
        }
        let entry = match asked.filter(|&id| all.ledger.get(id).is_some()) {
            Some(id) => all.ledger.get(id)?,
            None => {
                let exchange = Exchange {
                    id: pdu.id,
                    version: pdu.version,
                    caller: if is_answer { call.direction.reversed() } else { call.direction },
                    messages: [None, None],
                    opnum: None,
                    bindings: Vec::new(),
                };
                let entry = all.ledger.open((all.wrap)(exchange), call.context);
                if pdu.awaits_answer() {
                    self.unanswered.push_back((pdu.id, entry.id));
                } else {
                    entry.end(call.direction.reversed());
                }
                entry
            }
        };
        let exchange = entry.content.exchange_mut()?;
        let direction = if is_answer { exchange.caller.reversed() } else { exchange.caller };
        *exchange.message_mut(direction) = Some(Message { kind: pdu.kind, ..Message::default() });
        Some((entry, direction))
    }

    fn fragment<T: Carrier>(
        &mut self,
        pdu: &Pdu,
        fragment: Fragment,
        call: &mut Call,
        all: &mut Exchanges<T>,
    ) -> Option<()> {
        let sender = call.direction;
        self.opnum = fragment.opnum.or(self.opnum);
        let unfinished = self.sides[sender.index()].unfinished;
        if fragment.is_first || unfinished.is_none_or(|(id, _)| all.ledger.get(id).is_none()) {
            self.finish(sender, all.ledger);
            let (entry, direction) = self.begin(pdu, call, all)?;
            self.sides[sender.index()].unfinished = Some((entry.id, direction));
            let exchange = entry.content.exchange_mut()?;
            exchange.message_mut(direction).as_mut()?.has_first_fragment = fragment.is_first;
            if exchange.opnum.is_none() {
                exchange.opnum = self.opnum;
                exchange.bindings = self.bound(fragment.interface).into_iter().collect();
            }
        }
        let (id, direction) = self.sides[sender.index()].unfinished?;
        let message =
            all.ledger.get(id)?.content.exchange_mut()?.message_mut(direction).as_mut()?;
        message.stub.extend_from_slice(fragment.stub);
        message.stub_size = message.stub.len() as u64;
        message.overhead = message.overhead.saturating_add(fragment.overhead as u64);
        message.fragments = message.fragments.saturating_add(1);
        // What follows of a longer one is inspected as a message of its own.
        if fragment.is_last || message.stub.len() >= MAX_STUB {
            if !fragment.is_last {
                call.count(Limit::MessageSize);
            }
            self.finish(sender, all.ledger);
        }
        Some(())
    }

    fn bound(&self, interface: Interface) -> Option<Binding> {
        match interface {
            Interface::Given(binding) => Some(binding),
            Interface::Context(id) => {
                self.contexts.iter().rfind(|bound| bound.context == id).copied()
            }
        }
    }

    pub fn heap_size(&self) -> usize {
        self.sides.iter().map(|side| side.partial.heap_size()).sum::<usize>()
            + self.contexts.capacity() * size_of::<Binding>()
            + self.unanswered.capacity() * size_of::<(CallId, u64)>()
    }
}

/// Stops waiting for the answer of transaction `id`.
fn give_up<T: Carrier>(id: u64, ledger: &mut Ledger<T>) {
    if let Some(entry) = ledger.get(id)
        && let Some(caller) = entry.content.exchange().map(|exchange| exchange.caller)
    {
        entry.end(caller.reversed());
    }
}
