//! What both SMB dialects mean: shares, open files and pipes, and requests that await their response.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToClient, ToServer};

use super::open::{Block, Handle, Open, Rest};
use super::operation::{Detail, Dialect, Header, Operation};
use super::status::Status;
use crate::cut::{non_empty, take};
use crate::ledger::FramedLedger;
use crate::parser::Call;
use crate::{Event, Limit, Stage};

const MAX_OPEN: usize = 128;
const MAX_AWAITED: usize = 256;
const MAX_SHARES: usize = 64;
/// A read or write beyond it raises an event, whatever was negotiated.
pub(super) const MAX_BLOCK: u32 = 16 << 20;
pub(super) const UNKNOWN_NAME: &[u8] = b"<unknown>";

/// What a response will be about.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(super) struct Awaited {
    pub transaction: Option<u64>,
    /// Where its data belongs.
    pub read: Option<Block>,
    /// What is closed once the reads before it have been answered.
    pub close: Option<Handle>,
}

#[derive(Debug, Deserialize, Serialize)]
struct Share {
    tree: u32,
    name: Vec<u8>,
    is_pipe: bool,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Session {
    pub ledger: FramedLedger<Operation>,
    pub dialect: Dialect,
    shares: VecDeque<Share>,
    open: VecDeque<Open>,
    /// By message id and command.
    awaited: VecDeque<((u64, u16), Awaited)>,
    /// The longest read and write that the server allows.
    max_sizes: Option<[u32; 2]>,
    /// The latest tree connect, until the rules have been shown it.
    connecting: Option<u64>,
    /// Of the message that is being parsed.
    faults: Vec<Event>,
    was_crowded: bool,
}

impl Session {
    /// `None` if it `holds`.
    pub fn fault_if(&mut self, holds: bool, event: Event) -> Option<()> {
        if holds && !self.faults.contains(&event) {
            self.faults.push(event);
        }
        (!holds).then_some(())
    }

    pub fn check_direction(&mut self, is_response: bool, direction: Direction) {
        self.fault_if(is_response && direction == ToServer, Event::SmbResponseToServer);
        self.fault_if(!is_response && direction == ToClient, Event::SmbRequestToClient);
    }

    /// The longest block of a file that may be sent in `direction`.
    pub fn max_block(&self, direction: Direction) -> u32 {
        let negotiated = self.max_sizes.map(|sizes| sizes[direction.reversed().index()]);
        negotiated.filter(|&size| size > 0).map_or(MAX_BLOCK, |size| size.min(MAX_BLOCK))
    }

    /// Gives a transaction of their own to the events that no request has taken.
    pub fn report_faults(&mut self, call: &mut Call) {
        for event in std::mem::take(&mut self.faults) {
            // Suricata's rule awaits it from the side that writes.
            let is_of_client = event == Event::SmbNegotiateMaxWriteSizeTooLarge;
            let direction = if is_of_client { ToServer } else { call.direction };
            let fault = Operation::new(Header::default(), self.dialect, Detail::Fault);
            self.ledger.message(direction, fault, call.context).raise(event);
        }
    }

    /// The client sends on, whether or not its tree connect has been answered.
    pub fn next_request(&mut self) {
        let connect = self.connecting.take().and_then(|id| self.ledger.get(id));
        connect.into_iter().for_each(|entry| entry.advance(ToServer, Stage::Done));
    }

    /// Opens the transaction of a request, and awaits its response.
    pub fn request(&mut self, header: Header, detail: Detail, call: &mut Call) -> &mut Awaited {
        let entry = self.ledger.open(Operation::new(header, self.dialect, detail), call.context);
        self.faults.drain(..).for_each(|event| entry.raise(event));
        match &entry.content.detail {
            // Only the response tells whether a share holds files or pipes.
            Detail::Connect(_) => self.connecting = Some(entry.id),
            _ => entry.advance(ToServer, Stage::Done),
        }
        let transaction = Some(entry.id);
        let awaited = self.await_response(header);
        awaited.transaction = transaction;
        awaited
    }

    pub fn await_response(&mut self, header: Header) -> &mut Awaited {
        let is_full = self.awaited.len() >= MAX_AWAITED;
        self.fault_if(is_full && !self.was_crowded, Event::SmbTooManyTransactions);
        self.was_crowded |= is_full;
        let replaced = self.position(header).or(is_full.then_some(0));
        if let Some((_, stale)) = replaced.and_then(|index| self.awaited.remove(index)) {
            self.end(stale);
        }
        &mut self.awaited.push_back_mut(((header.message, header.command), Awaited::default())).1
    }

    /// For a request that gets no response.
    pub fn forget(&mut self, header: Header) {
        if let Some((_, awaited)) = self.position(header).and_then(|at| self.awaited.remove(at)) {
            self.end(awaited);
        }
    }

    fn position(&self, header: Header) -> Option<usize> {
        self.awaited.iter().position(|(key, _)| *key == (header.message, header.command))
    }

    fn end(&mut self, awaited: Awaited) {
        if let Some(entry) = awaited.transaction.and_then(|id| self.ledger.get(id)) {
            Direction::BOTH.into_iter().for_each(|direction| entry.end(direction));
        }
    }

    /// Lets `describe` add the response to its transaction, and ends that. Gives where the
    /// response's data belongs.
    pub fn response(
        &mut self,
        header: Header,
        status: Status,
        call: &mut Call,
        describe: impl FnOnce(&mut Operation) -> Option<()>,
    ) -> Option<Block> {
        let index = self.position(header)?;
        let awaited = self.awaited[index].1;
        let mut entry = awaited.transaction.and_then(|id| self.ledger.get(id));
        if let Some(entry) = &mut entry {
            entry.content.status = Some(status);
            entry.advance(ToClient, Stage::Line);
        }
        if status == Status::PENDING {
            return None;
        }
        self.awaited.remove(index);
        if let Some(entry) = entry {
            let operation = &mut entry.content;
            describe(operation);
            match &operation.detail {
                Detail::Negotiate(negotiate) => {
                    (self.dialect, self.max_sizes) = (operation.dialect, negotiate.max_sizes);
                }
                Detail::Logon(_) => operation.header.session = header.session,
                Detail::Connect(connect) => {
                    operation.header.tree = header.tree;
                    if status.is_granted() {
                        self.shares.retain(|share| share.tree != header.tree);
                        self.shares.truncate(MAX_SHARES - 1);
                        let (name, is_pipe) = (connect.share.clone(), connect.is_pipe());
                        self.shares.push_front(Share { tree: header.tree, name, is_pipe });
                    }
                    entry.advance(ToServer, Stage::Done);
                }
                Detail::Create(create) => {
                    if let Some(handle) = create.handle {
                        let (name, size) = (create.name.clone(), create.size);
                        self.created(Handle::Alias(header.message), handle, name, size, call);
                    }
                }
                _ => {}
            }
        }
        self.end(awaited);
        awaited.close.into_iter().for_each(|handle| self.close(handle, call));
        let block = awaited.read?;
        if status == Status::END_OF_FILE {
            self.find(block.handle)?.ends_by(block.offset?);
        }
        status.is_granted().then_some(block)
    }

    fn find(&mut self, handle: Handle) -> Option<&mut Open> {
        self.open.iter_mut().find(|open| open.answers_to(handle))
    }

    pub fn name_of(&mut self, handle: Handle) -> Vec<u8> {
        self.find(handle).map_or(UNKNOWN_NAME, |open| &open.name).to_vec()
    }

    fn created(
        &mut self,
        alias: Handle,
        handle: Handle,
        name: Vec<u8>,
        size: u64,
        call: &mut Call,
    ) {
        self.close(handle, call);
        match self.open.iter_mut().find(|open| open.handle == alias) {
            Some(open) => open.identify(handle, size),
            None => self.open(handle, Some(name), call).identify(handle, size),
        }
    }

    /// Without a name, it was opened unseen.
    pub fn open(&mut self, handle: Handle, name: Option<Vec<u8>>, call: &mut Call) -> &mut Open {
        let is_full = self.open.len() >= MAX_OPEN;
        if let Some(oldest) = self.open.pop_front_if(|_| is_full) {
            self.fault_if(oldest.is_in_use(), Event::SmbInternalError);
            oldest.close(false, &mut self.ledger, call);
            call.count(Limit::Files);
        }
        self.open.push_back_mut(Open::new(handle, name))
    }

    /// Bytes written to or read from a handle.
    pub fn data(&mut self, block: Block, bytes: &[u8], call: &mut Call) -> Option<()> {
        non_empty(bytes)?;
        if self.find(block.handle).is_none() {
            self.open(block.handle, None, call);
        }
        let open = self.open.iter_mut().find(|open| open.answers_to(block.handle))?;
        let share = self.shares.iter().find(|share| share.tree == block.header.tree);
        let is_pipe = share.is_some_and(|share| share.is_pipe);
        let block = Block { offset: block.offset.filter(|_| !is_pipe), ..block };
        let share = share.map_or(&[][..], |share| &share.name);
        open.data(block, bytes, (self.dialect, share), &mut self.ledger, call);
        Some(())
    }

    /// Takes what belongs to `rest` from the start of `bytes`, and gives what is still to come.
    pub fn more_data(&mut self, rest: Rest, mut bytes: &[u8], call: &mut Call) -> Option<Rest> {
        let bytes = take(&mut bytes, rest.length.into());
        self.data(rest.block, bytes, call);
        rest.after(bytes.len() as u32)
    }

    /// Whether `handle` is a pipe that carries DCERPC.
    pub fn carries_rpc(&mut self, handle: Handle) -> bool {
        self.find(handle).is_some_and(|open| open.carries_rpc())
    }

    pub fn request_close(&mut self, header: Header, handle: Handle, call: &mut Call) {
        let reads = |(_, awaited): &(_, Awaited)| awaited.read.is_some_and(|b| b.handle == handle);
        let must_wait = handle.is_alias() || self.awaited.iter().any(reads);
        self.request(header, Detail::None, call).close = must_wait.then_some(handle);
        if !must_wait {
            self.close(handle, call);
        }
    }

    pub fn close(&mut self, handle: Handle, call: &mut Call) {
        let index = self.open.iter().position(|open| open.answers_to(handle));
        if let Some(open) = index.and_then(|index| self.open.remove(index)) {
            open.close(true, &mut self.ledger, call);
        }
    }

    /// Messages were lost, and with them perhaps pieces of any open file.
    pub fn lose(&mut self) {
        self.open.iter_mut().for_each(Open::lose);
    }

    /// The connection is over in the call's direction.
    pub fn end_direction(&mut self, call: &mut Call) {
        self.open.iter_mut().for_each(|open| open.end_direction(&mut self.ledger, call));
        if call.direction == ToClient {
            self.awaited.clear();
        }
    }

    pub fn heap_size(&self) -> usize {
        let tables = self.open.capacity() * size_of::<Open>()
            + self.shares.capacity() * size_of::<Share>()
            + self.awaited.capacity() * size_of::<((u64, u16), Awaited)>();
        let shares = self.shares.iter().map(|share| share.name.capacity());
        self.open.iter().map(Open::heap_size).chain(shares).sum::<usize>() + tables
    }
}
