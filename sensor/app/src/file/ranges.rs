//! Joins the byte ranges of one resource, over all connections between two addresses.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use weir_files::{Algorithm, Coverage, Digests, Piece, Pieces};
use weir_wire::Time;

use super::{Body, Files, MAX_FILE_NAME};
use crate::cut::take;
use crate::{Context, Limit};

const LIFETIME_NS: u64 = 60_000_000_000;
const MAX_PER_PAIR: usize = 16;
const MAX_PER_BUCKET: usize = 256;

/// Where the next bytes of a response belong.
#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Cursor {
    key: [u8; 32],
    name: Vec<u8>,
    next: u64,
    /// Of the range, and of the whole file.
    end: u64,
    size: u64,
}

impl Cursor {
    /// Ranges are joined if their files have one size, and all of `identity` is the same.
    pub fn new(
        identity: &[&[u8]],
        name: &[u8],
        [first, last]: [u64; 2],
        size: u64,
    ) -> Option<Self> {
        let is_part = first <= last && last < size && last - first + 1 < size;
        let key = Digests::of(&identity.join(&b'\n'), Algorithm::Sha256.into()).sha256?;
        let name = name[..name.len().min(MAX_FILE_NAME)].to_vec();
        is_part.then(|| Self { key, name, next: first, end: last + 1, size })
    }

    pub fn skip(&mut self, length: u64) {
        self.next = self.next.saturating_add(length).min(self.end);
    }

    /// Adds the whole file to `files` if `bytes` complete it.
    pub fn add(&mut self, mut bytes: &[u8], files: &mut Files, context: &mut Context) {
        let (offset, config) = (self.next, &context.config.whole_files);
        let bytes = take(&mut bytes, self.end.saturating_sub(offset));
        if bytes.is_empty() {
            return;
        }
        self.skip(bytes.len() as u64);
        let mut ranges = std::mem::take(&mut context.expectations.ranges);
        if !config.unseen
            && let Some(body) = ranges.add(self, Reader::Rules, offset, bytes, context)
        {
            files.push(&self.name, body, context.counters);
        }
        if config.logged
            && !config.rules.whole
            && let Some(body) = ranges.add(self, Reader::Records, offset, bytes, context)
        {
            files.push_hidden(&self.name, body);
        }
        context.expectations.ranges = ranges;
    }

    pub fn heap_size(&self) -> usize {
        self.name.capacity()
    }
}

/// Records follow a file further than rules that want only its start. Each then has its own join,
/// so that what the rules see does not depend on the logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
enum Reader {
    Rules,
    Records,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct Join {
    reader: Reader,
    pair: [IpAddr; 2],
    key: [u8; 32],
    size: u64,
    last_seen: Time,
    seen: Coverage,
    pieces: Pieces,
    body: Body,
}

impl Join {
    fn is_live(&self, now: Time) -> bool {
        now.0.saturating_sub(self.last_seen.0) <= LIFETIME_NS
    }

    fn insert(&mut self, offset: u64, mut bytes: &[u8], context: &mut Context) {
        let (config, body) = (context.config, &mut self.body);
        if body.transit.is_none() {
            // One byte more tells the window that it is full.
            let end = config.response_body.limit.as_u64().saturating_add(1);
            bytes = take(&mut bytes, end.saturating_sub(offset));
        }
        let most = config.whole_files.max_reorder.as_u64();
        self.pieces.insert(offset, bytes, most, &mut |piece| match piece {
            Piece::Next(bytes) => body.append(bytes, &config.response_body, context.counters),
            Piece::Gap(length) => {
                context.counters.count(Limit::FilePieces);
                body.lose(length);
            }
            Piece::Repeated(_) => {}
        });
    }

    fn heap_size(&self) -> usize {
        self.seen.heap_size() + self.pieces.heap_size() + self.body.heap_size()
    }
}

/// One per bucket. Empty, it owns no heap.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Ranges(Vec<Join>);

impl Ranges {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Frees what has timed out. Calling it or not changes no result.
    pub fn sweep(&mut self, now: Time) {
        self.0.retain(|join| join.is_live(now));
        if self.0.is_empty() {
            self.0 = Vec::new();
        }
    }

    #[inline]
    pub fn heap_size(&self) -> usize {
        self.0.capacity() * size_of::<Join>() + self.0.iter().map(Join::heap_size).sum::<usize>()
    }

    fn add(
        &mut self,
        cursor: &Cursor,
        reader: Reader,
        offset: u64,
        bytes: &[u8],
        context: &mut Context,
    ) -> Option<Body> {
        let index = self.find(cursor, reader, context);
        let join = &mut self.0[index];
        join.last_seen = context.time;
        if join.seen.add(offset..cursor.next) {
            join.insert(offset, bytes, context);
        } else {
            context.counters.count(Limit::FilePieces);
        }
        let mut body = join.seen.is_whole(join.size).then(|| self.0.remove(index).body)?;
        self.sweep(context.time);
        body.finish(true);
        Some(body)
    }

    fn find(&mut self, cursor: &Cursor, reader: Reader, context: &mut Context) -> usize {
        self.sweep(context.time);
        let (pair, &Cursor { key, size, .. }) =
            ([context.client.ip(), context.server.ip()], cursor);
        let rivals = || self.0.iter().enumerate().filter(|(_, join)| join.reader == reader);
        let of_pair = || rivals().filter(|(_, join)| join.pair == pair);
        if let Some((index, _)) = of_pair().find(|(_, join)| (join.key, join.size) == (key, size)) {
            return index;
        }
        let idlest = match (of_pair().count(), rivals().count()) {
            (MAX_PER_PAIR.., _) => of_pair().min_by_key(|(_, join)| join.last_seen),
            (_, MAX_PER_BUCKET..) => rivals().min_by_key(|(_, join)| join.last_seen),
            _ => None,
        };
        if let Some((index, _)) = idlest {
            self.0.remove(index);
            context.counters.count(Limit::FilePieces);
        }
        let mut body = Body::of_file(context.config);
        match reader {
            Reader::Rules => drop(body.transit.take_if(|transit| !transit.rules().whole)),
            Reader::Records => body.window.stop(),
        }
        let (last_seen, seen, pieces) = (context.time, Coverage::default(), Pieces::default());
        self.0.push(Join { reader, pair, key, size, last_seen, seen, pieces, body });
        self.0.len() - 1
    }
}
