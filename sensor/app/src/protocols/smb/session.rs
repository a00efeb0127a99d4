//! What both SMB dialects mean: open files and pipes, and requests that await their response.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToServer};

use super::operation::Operation;
use crate::ledger::Ledger;
use crate::parser::Call;
use crate::protocols::dcerpc::{self, Channel};
use crate::transaction::Content;
use crate::window::Files;
use crate::{Limit, Stage};

const MAX_OPEN: usize = 128;
const MAX_AWAITED: usize = 256;

/// A file id of either dialect.
pub(super) type Handle = u128;

/// What a response will be about.
#[derive(Debug, Deserialize, Serialize)]
pub(super) enum Awaited {
    /// The handle of the file with this name.
    Handle(Vec<u8>),
    Data(Handle),
    /// The type of the share with this name.
    Share(Vec<u8>),
}

#[derive(Debug, Deserialize, Serialize)]
struct Open {
    handle: Handle,
    name: Vec<u8>,
    /// Present once the handle has turned out to be a pipe.
    channel: Option<Box<Channel>>,
    /// The transactions of writing and of reading it.
    transfers: [Option<u64>; 2],
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Session {
    pub ledger: Ledger<Operation>,
    open: VecDeque<Open>,
    /// By message id.
    awaited: VecDeque<(u64, Awaited)>,
}

fn recorder(ledger: &mut Ledger<Operation>) -> impl FnMut(dcerpc::Message, &mut Call) {
    |message, call| {
        ledger.message(call.direction, Operation::Rpc(message), call.context);
    }
}

impl Session {
    /// Only the response tells whether a share holds files or pipes.
    pub fn connect(&mut self, share: Vec<u8>, is_pipe: bool, call: &mut Call) {
        self.ledger.message(ToServer, Operation::Connect { share, is_pipe }, call.context);
    }

    pub fn logon(&mut self, message: &[u8], call: &mut Call) {
        if let Some(logon) = Operation::logon(message) {
            self.ledger.message(ToServer, logon, call.context);
        }
    }

    pub fn await_response(&mut self, id: u64, awaited: Awaited) {
        self.awaited.retain(|(other, _)| *other != id);
        if self.awaited.len() >= MAX_AWAITED {
            self.awaited.pop_front();
        }
        self.awaited.push_back((id, awaited));
    }

    pub fn answered(&mut self, id: u64) -> Option<Awaited> {
        let index = self.awaited.iter().position(|(other, _)| *other == id)?;
        Some(self.awaited.remove(index)?.1)
    }

    pub fn opened(&mut self, handle: Handle, name: Vec<u8>, call: &mut Call) {
        self.close(handle, call);
        if let Some(oldest) = self.open.front().filter(|_| self.open.len() >= MAX_OPEN) {
            self.close(oldest.handle, call);
            call.count(Limit::Files);
        }
        self.open.push_back(Open { handle, name, channel: None, transfers: [None; 2] });
    }

    /// Bytes written to or read from a handle, in the order in which they were sent.
    pub fn data(&mut self, handle: Handle, bytes: &[u8], call: &mut Call) {
        if bytes.is_empty() {
            return;
        }
        if !self.open.iter().any(|open| open.handle == handle) {
            self.opened(handle, b"<unknown>".to_vec(), call);
        }
        let Some(open) = self.open.iter_mut().find(|open| open.handle == handle) else { return };
        let direction = call.direction;
        if open.channel.is_some()
            || open.transfers == [None; 2] && dcerpc::begins_stream(bytes, direction)
        {
            return open.channel.get_or_insert_default().feed(
                bytes,
                call,
                &mut recorder(&mut self.ledger),
            );
        }
        let transfer = &mut open.transfers[direction.index()];
        if transfer.and_then(|id| self.ledger.get(id)).is_none() {
            let mut files = Files::default();
            files.open(&open.name, call.context.counters);
            let entry = self.ledger.open(Operation::Transfer { direction, files }, call.context);
            entry.advance(direction, Stage::Start);
            entry.end(direction.reversed());
            *transfer = Some(entry.id);
        }
        let entry = transfer.and_then(|id| self.ledger.get(id));
        if let Some(files) = entry.and_then(|entry| entry.content.files_mut(direction)) {
            files.append(bytes, &call.context.config.file, call.context.counters);
        }
    }

    pub fn close(&mut self, handle: Handle, call: &mut Call) {
        let index = self.open.iter().position(|open| open.handle == handle);
        let Some(open) = index.and_then(|index| self.open.remove(index)) else { return };
        if let Some(mut channel) = open.channel {
            channel.flush(call, &mut recorder(&mut self.ledger));
        }
        for (direction, transfer) in Direction::BOTH.into_iter().zip(open.transfers) {
            if let Some(entry) = transfer.and_then(|id| self.ledger.get(id)) {
                entry.content.files_mut(direction).into_iter().for_each(|files| files.finish(true));
                entry.end(direction);
            }
        }
    }

    /// The connection is over in the call's direction.
    pub fn end(&mut self, call: &mut Call) {
        for channel in self.open.iter_mut().filter_map(|open| open.channel.as_mut()) {
            channel.flush(call, &mut recorder(&mut self.ledger));
        }
    }

    pub fn heap_size(&self) -> usize {
        let channel =
            |open: &Open| open.channel.as_ref().map_or(0, |c| size_of::<Channel>() + c.heap_size());
        let open: usize = self.open.iter().map(|open| open.name.capacity() + channel(open)).sum();
        let names = self.awaited.iter().map(|(_, awaited)| match awaited {
            Awaited::Handle(name) | Awaited::Share(name) => name.capacity(),
            Awaited::Data(_) => 0,
        });
        let tables = self.open.capacity() * size_of::<Open>()
            + self.awaited.capacity() * size_of::<(u64, Awaited)>();
        open + names.sum::<usize>() + tables
    }
}
