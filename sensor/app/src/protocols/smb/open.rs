//! An open file or pipe: its blocks become files in order, or DCERPC.

use std::fmt;

use serde::{Deserialize, Serialize};
use weir_files::{Piece, Pieces};
use weir_wire::Direction::{self, ToClient, ToServer};

use super::operation::{Detail, Dialect, Guid, Header, Operation, Transfer};
use super::session::UNKNOWN_NAME;
use super::status::Status;
use crate::file::{Body, Files};
use crate::ledger::Ledger;
use crate::parser::Call;
use crate::protocols::dcerpc::{self, Channel, Exchanges};
use crate::{Event, Limit, Stage};

/// More blocks than this ahead of a missing one raise an event.
const MANY_QUEUED: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) enum Handle {
    V1(u16),
    V2([u8; 16]),
    /// Whatever the create with this message id will open: the commands that are compounded with
    /// it cannot know yet.
    Alias(u64),
}

impl Handle {
    pub fn is_alias(self) -> bool {
        matches!(self, Self::Alias(_))
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::V1(id) => write!(f, "{id:04x}"),
            Self::V2(id) => Guid(id).fmt(f),
            Self::Alias(_) => Guid([0xff; 16]).fmt(f),
        }
    }
}

/// The place of bytes that are written or read, and the request that says so.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(super) struct Block {
    pub header: Header,
    pub handle: Handle,
    /// A pipe has none.
    pub offset: Option<u64>,
}

/// The part of a block that has not arrived yet.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(super) struct Rest {
    pub block: Block,
    pub length: u32,
}

impl Rest {
    /// `None` if nothing is left then.
    pub fn after(self, passed: u32) -> Option<Self> {
        let offset = self.block.offset.map(|offset| offset.saturating_add(passed.into()));
        let length = self.length.checked_sub(passed).filter(|&length| length > 0)?;
        Some(Self { block: Block { offset, ..self.block }, length })
    }
}

/// The writing or the reading of a file.
#[derive(Debug, Default, Deserialize, Serialize)]
struct Stream {
    transaction: Option<u64>,
    pieces: Pieces,
    /// What is missing before the next block will not come.
    lost: bool,
    /// How many messages have brought what `pieces` holds, and the id of the latest.
    queued: (u32, u64),
}

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Open {
    pub handle: Handle,
    first_handle: Handle,
    pub name: Vec<u8>,
    /// The most that there is to read.
    size: Option<u64>,
    /// Once the handle has turned out to carry DCERPC, with the request of its latest bytes.
    channel: Option<Box<(Channel, Header, Dialect)>>,
    streams: [Stream; 2],
}

fn with_exchanges(
    ledger: &mut Ledger<Operation>,
    (header, dialect): (Header, Dialect),
    action: impl FnOnce(&mut Exchanges<Operation>),
) {
    let wrap = &|exchange| Operation::new(header, dialect, Detail::Rpc(Box::new(exchange)));
    action(&mut Exchanges { ledger, wrap, pdus: None });
}

impl Stream {
    fn transfer<'a>(&self, ledger: &'a mut Ledger<Operation>) -> Option<&'a mut Transfer> {
        match &mut ledger.get(self.transaction?)?.content.detail {
            Detail::Transfer(transfer) => Some(transfer),
            _ => None,
        }
    }

    /// `size` is that of the file. Reading only its start is like asking HTTP for a range.
    fn finish(
        &mut self,
        (is_closed, size): (bool, Option<u64>),
        ledger: &mut Ledger<Operation>,
        call: &mut Call,
    ) {
        let Some(Transfer { direction, files, .. }) = self.transfer(ledger) else { return };
        let Some(body) = files.current() else { return };
        self.pieces.flush(&mut |piece| body.place(piece, *direction, call.context));
        let (size, length) = (size.filter(|_| *direction == ToClient), self.pieces.position());
        if is_closed && size.is_some_and(|size| length < size) && !body.window.has_gaps() {
            files.mark_as_start(length);
        }
        files.finish(is_closed || size == Some(length));
    }
}

impl Open {
    pub fn new(handle: Handle, name: Option<Vec<u8>>) -> Self {
        let streams = [(); 2].map(|()| Stream { lost: name.is_none(), ..Stream::default() });
        let name = name.unwrap_or_else(|| UNKNOWN_NAME.to_vec());
        Self { handle, first_handle: handle, name, size: None, channel: None, streams }
    }

    pub fn answers_to(&self, handle: Handle) -> bool {
        self.handle == handle || self.first_handle == handle
    }

    /// Takes what the response to its create says.
    pub fn identify(&mut self, handle: Handle, size: u64) {
        (self.handle, self.size) = (handle, Some(size));
    }

    /// A read at `offset` was beyond the end.
    pub fn ends_by(&mut self, offset: u64) {
        self.size = Some(self.size.map_or(offset, |size| size.min(offset)));
    }

    pub fn carries_rpc(&self) -> bool {
        self.channel.is_some()
    }

    pub fn is_in_use(&self) -> bool {
        self.carries_rpc() || self.streams.iter().any(|stream| stream.transaction.is_some())
    }

    pub fn lose(&mut self) {
        self.streams.iter_mut().for_each(|stream| stream.lost = true);
    }

    pub fn data(
        &mut self,
        block: Block,
        bytes: &[u8],
        (dialect, share): (Dialect, &[u8]),
        ledger: &mut Ledger<Operation>,
        call: &mut Call,
    ) {
        let direction = call.direction;
        if self.carries_rpc() || !self.is_in_use() && dcerpc::begins_stream(bytes, direction) {
            let fresh = || Box::new((Channel::default(), block.header, dialect));
            let (channel, header, _) = &mut **self.channel.get_or_insert_with(fresh);
            *header = block.header;
            return with_exchanges(ledger, (*header, dialect), |all| {
                channel.feed(bytes, call, all)
            });
        }
        let stream = &mut self.streams[direction.index()];
        if stream.transfer(ledger).is_none() {
            let mut files = Files::default();
            let is_logged = !block.header.is_transaction();
            let body = if is_logged { Body::of_file(call.context.config) } else { Body::default() };
            files.push(&self.name, body, call.context.counters);
            let (handle, name, share) = (self.handle, self.name.clone(), share.to_vec());
            let transfer = Transfer { direction, handle, name, share, files };
            let operation =
                Operation::new(block.header, dialect, Detail::Transfer(Box::new(transfer)));
            let entry = ledger.open(operation, call.context);
            entry.advance(direction, Stage::Start);
            entry.end(direction.reversed());
            // Its earlier transaction may have been dropped for room.
            let lost = stream.lost || stream.transaction.is_some();
            *stream = Stream { transaction: Some(entry.id), lost, ..Stream::default() };
        }
        let Some(body) = stream.transfer(ledger).and_then(|t| t.files.current()) else { return };
        let patience = call.context.config.whole_files.max_reorder.as_u64();
        // Nobody reads a file behind its inspection limit, unless it is followed to its end.
        let is_hurried = std::mem::take(&mut stream.lost) || !body.is_wanted();
        let offset = block.offset.unwrap_or(stream.pieces.position());
        let most = if is_hurried { 0 } else { patience };
        let (mut overlaps, mut overflows) = (false, false);
        stream.pieces.insert(offset, bytes, most, &mut |piece| {
            overlaps |= matches!(piece, Piece::Repeated(_));
            if matches!(piece, Piece::Gap(_)) && !is_hurried {
                call.count(Limit::FilePieces);
                overflows = true;
            }
            body.place(piece, direction, call.context);
        });
        stream.queued = match (stream.pieces.heap_size(), stream.queued) {
            (0, _) => (0, 0),
            (_, (count @ 1.., latest)) if latest == block.header.message => (count, latest),
            (_, (count, _)) => (count.saturating_add(1), block.header.message),
        };
        let [too_large, too_many] = match direction {
            ToServer => [Event::SmbWriteQueueSizeExceeded, Event::SmbWriteQueueCntExceeded],
            ToClient => [Event::SmbReadQueueSizeExceeded, Event::SmbReadQueueCntExceeded],
        };
        let faults = [
            (overlaps, Event::SmbFileOverlap),
            (overflows, too_large),
            (stream.queued.0 > MANY_QUEUED, too_many),
        ];
        for (_, event) in faults.into_iter().filter(|&(holds, _)| holds) {
            stream
                .transaction
                .and_then(|id| ledger.get(id))
                .into_iter()
                .for_each(|e| e.raise(event));
        }
    }

    /// `by_client` is false if it is only forgotten.
    pub fn close(mut self, by_client: bool, ledger: &mut Ledger<Operation>, call: &mut Call) {
        if let Some((channel, header, dialect)) = self.channel.take().map(|boxed| *boxed) {
            with_exchanges(ledger, (header, dialect), |all| channel.close(call, all));
        }
        for (direction, stream) in Direction::BOTH.into_iter().zip(&mut self.streams) {
            stream.finish((by_client, self.size), ledger, call);
            if let Some(entry) = stream.transaction.and_then(|id| ledger.get(id)) {
                entry.content.status = by_client.then_some(Status::SUCCESS);
                entry.end(direction);
            }
        }
    }

    /// The connection is over in the call's direction. A file that was read to its end is whole.
    pub fn end_direction(&mut self, ledger: &mut Ledger<Operation>, call: &mut Call) {
        if let Some((channel, header, dialect)) = self.channel.as_deref_mut() {
            with_exchanges(ledger, (*header, *dialect), |all| channel.flush(call, all));
        }
        self.streams[call.direction.index()].finish((false, self.size), ledger, call);
    }

    pub fn heap_size(&self) -> usize {
        let channel = self.channel.as_ref().map_or(0, |c| size_of_val(&**c) + c.0.heap_size());
        let pieces = self.streams.iter().map(|stream| stream.pieces.heap_size());
        self.name.capacity() + channel + pieces.sum::<usize>()
    }
}
