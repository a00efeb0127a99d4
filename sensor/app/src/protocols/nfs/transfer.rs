//! Joins the blocks that are read from or written to one handle. Before version 4, NFS neither opens
//! nor closes a file, so its end has to be inferred.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use weir_files::{Piece, Pieces};
use weir_wire::Direction::{self, ToClient, ToServer};
use weir_wire::Time;

use super::operation::{Blocks, Operation};
use super::session::{Asking, Purpose};
use crate::file::Files;
use crate::ledger::Ledger;
use crate::parser::Call;
use crate::{Limit, Stage};

const MAX_OPEN: usize = 128;
/// A transfer that pauses for this long is over.
const IDLE_NS: u64 = 30_000_000_000;
/// Clients write whole pages, except at the end of a file.
const PAGE: u64 = 4096;

#[derive(Debug, Deserialize, Serialize)]
struct Transfer {
    handle: Vec<u8>,
    /// That of the data.
    direction: Direction,
    transaction: u64,
    pieces: Pieces,
    /// Where the file ends, once that is known.
    size: Option<u64>,
    /// What is missing before the next block will not come.
    lost: bool,
    last_used: Time,
}

impl Transfer {
    fn is_whole(&self) -> bool {
        self.size.is_some_and(|size| self.pieces.position() >= size)
    }

    fn insert(
        &mut self,
        offset: u64,
        bytes: &[u8],
        ledger: &mut Ledger<Operation>,
        call: &mut Call,
    ) {
        let Some(entry) = ledger.get(self.transaction) else { return };
        let Operation { name, blocks: Some(blocks), .. } = &mut entry.content else { return };
        if bytes.is_empty() {
            return;
        }
        if blocks.count == 0 {
            blocks.files.open(name, call.context.config, call.context.counters);
        }
        (blocks.count, blocks.has_first) =
            (blocks.count.saturating_add(1), blocks.has_first || offset == 0);
        let Some(body) = blocks.files.current() else { return };
        let is_hurried = std::mem::take(&mut self.lost) || !body.is_wanted();
        let most =
            if is_hurried { 0 } else { call.context.config.whole_files.max_reorder.as_u64() };
        self.pieces.insert(offset, bytes, most, &mut |piece| {
            if matches!(piece, Piece::Gap(_)) && !is_hurried {
                call.count(Limit::FilePieces);
            }
            body.place(piece, self.direction, call.context);
        });
    }

    fn end(mut self, is_whole: bool, ledger: &mut Ledger<Operation>, call: &mut Call) {
        let Some(entry) = ledger.get(self.transaction) else { return };
        if let Some(blocks) = &mut entry.content.blocks {
            if let Some(body) = blocks.files.current() {
                self.pieces.flush(&mut |piece| body.place(piece, self.direction, call.context));
            }
            blocks.has_last = is_whole;
            blocks.files.finish(is_whole);
        }
        entry.end(self.direction);
    }

    /// Nothing has said that it is over, so no reply is left to wait for.
    fn abandon(self, ledger: &mut Ledger<Operation>, call: &mut Call) {
        let (transaction, is_whole) = (self.transaction, self.is_whole());
        self.end(is_whole, ledger, call);
        ledger.get(transaction).into_iter().for_each(|entry| entry.end(ToClient));
    }
}

/// The least recently used comes first.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Transfers(VecDeque<Transfer>);

impl Transfers {
    fn position(&self, handle: &[u8], direction: Direction) -> Option<usize> {
        self.0.iter().rposition(|open| open.direction == direction && open.handle == handle)
    }

    fn remove(&mut self, handle: &[u8], direction: Direction) -> Option<Transfer> {
        self.0.remove(self.position(handle, direction)?)
    }

    /// A block that a reply brings. `is_last` if the file ends with it.
    pub fn read(
        &mut self,
        handle: &[u8],
        (offset, bytes, is_last): (u64, &[u8], bool),
        ledger: &mut Ledger<Operation>,
        call: &mut Call,
    ) {
        let Some(index) = self.position(handle, ToClient) else { return };
        let transfer = &mut self.0[index];
        transfer.insert(offset, bytes, ledger, call);
        if is_last {
            let end = offset.saturating_add(bytes.len() as u64);
            transfer.size = Some(transfer.size.map_or(end, |size| size.min(end)));
        }
    }

    /// After each reply to a read.
    pub fn end_read(
        &mut self,
        handle: &[u8],
        has_failed: bool,
        ledger: &mut Ledger<Operation>,
        call: &mut Call,
    ) {
        let is_over = |&index: &usize| has_failed || self.0[index].is_whole();
        let over = self.position(handle, ToClient).filter(is_over).and_then(|at| self.0.remove(at));
        over.into_iter().for_each(|transfer| transfer.abandon(ledger, call));
    }

    pub fn end_idle(&mut self, ledger: &mut Ledger<Operation>, call: &mut Call) {
        let now = call.context.time;
        let is_idle = |open: &mut Transfer| now.0.saturating_sub(open.last_used.0) > IDLE_NS;
        while let Some(idle) = self.0.pop_front_if(is_idle) {
            idle.abandon(ledger, call);
        }
    }

    pub fn end_direction(&mut self, ledger: &mut Ledger<Operation>, call: &mut Call) {
        for open in std::mem::take(&mut self.0) {
            if open.direction == call.direction {
                open.abandon(ledger, call);
            } else {
                self.0.push_back(open);
            }
        }
    }

    /// Messages were lost, and with them perhaps blocks of any file.
    pub fn lose(&mut self, direction: Direction) {
        self.0.iter_mut().for_each(|open| open.lost |= open.direction == direction);
    }

    pub fn heap_size(&self) -> usize {
        let held = self.0.iter().map(|open| open.handle.capacity() + open.pieces.heap_size());
        self.0.capacity() * size_of::<Transfer>() + held.sum::<usize>()
    }
}

impl Asking<'_, '_, '_, '_> {
    /// Takes the handle's transfer out of the table, or begins one.
    fn transfer(&mut self, number: u32, handle: &[u8], direction: Direction) -> Transfer {
        let (last_xid, last_used) = (self.request.head.xid, self.call.context.time);
        let known = self.session.transfers.remove(handle, direction);
        // Its transaction may have been dropped for room.
        let lost = known.is_some();
        if let Some(known) = known
            && let Some(entry) = self.session.ledger.get(known.transaction)
        {
            entry.content.blocks.iter_mut().for_each(|blocks| blocks.last_xid = last_xid);
            return Transfer { last_used, ..known };
        }
        let is_full = self.session.transfers.0.len() >= MAX_OPEN;
        if let Some(oldest) = self.session.transfers.0.pop_front_if(|_| is_full) {
            oldest.abandon(&mut self.session.ledger, self.call);
            self.call.count(Limit::Files);
        }
        let mut operation = self.operation_on(number, handle);
        let (has_first, has_last, files) = (false, false, Files::default());
        operation.blocks =
            Some(Box::new(Blocks { direction, count: 0, last_xid, has_first, has_last, files }));
        let entry = self.session.ledger.open(operation, self.call.context);
        entry.advance(ToServer, if direction == ToServer { Stage::Line } else { Stage::Done });
        if direction == ToClient {
            entry.advance(ToClient, Stage::Start);
        }
        let (handle, transaction, pieces) = (handle.to_vec(), entry.id, Pieces::default());
        Transfer { handle, direction, transaction, pieces, size: None, lost, last_used }
    }

    pub fn read(&mut self, number: u32, handle: &[u8], offset: u64) {
        let transfer = self.transfer(number, handle, ToClient);
        self.expect(Some(transfer.transaction), Purpose::Read { handle: handle.to_vec(), offset });
        self.session.transfers.0.push_back(transfer);
    }

    /// A stable write needs no commit, so that it is the last if it ends within a page.
    pub fn write(
        &mut self,
        number: u32,
        handle: &[u8],
        (offset, bytes, is_stable): (u64, &[u8], bool),
    ) {
        let mut transfer = self.transfer(number, handle, ToServer);
        transfer.insert(offset, bytes, &mut self.session.ledger, self.call);
        let end = offset.saturating_add(bytes.len() as u64);
        if is_stable && !end.is_multiple_of(PAGE) {
            transfer.size = transfer.size.max(Some(end));
        }
        if transfer.is_whole() {
            return self.end_writing(transfer);
        }
        self.expect(Some(transfer.transaction), Purpose::Note);
        self.session.transfers.0.push_back(transfer);
    }

    fn end_writing(&mut self, transfer: Transfer) {
        let transaction = transfer.transaction;
        transfer.end(true, &mut self.session.ledger, self.call);
        self.expect(Some(transaction), Purpose::End);
    }

    /// Says whether that has ended a transfer.
    pub fn commit(&mut self, handle: &[u8]) -> bool {
        let written = self.session.transfers.remove(handle, ToServer);
        written.map(|transfer| self.end_writing(transfer)).is_some()
    }

    pub fn close(&mut self, handle: &[u8]) {
        self.commit(handle);
        // A reply may still bring data.
        if self.awaits_read(handle) {
            return;
        }
        let read = self.session.transfers.remove(handle, ToClient);
        read.into_iter().for_each(|transfer| transfer.abandon(&mut self.session.ledger, self.call));
    }
}
