//! Which packets lose their payload on the way to a sensor. See docs/trimming.md.

mod allowance;
mod table;

use weir_wire::trim::{self, Identity, MIN_PAYLOAD, Notice};
use weir_wire::{BUCKETS, Frame, Packet, Placed, Tcp, Time, Transport, Tunnels};

use allowance::{Allowances, Sign};
use table::{Entry, Table};

/// Remembers recent SYNs by hash. One that shares a slot voids a notice in vain, which is repeated.
const OPENINGS: usize = 1 << 14;
/// A balancer that reads a file asks about a flow after so many bytes of payload, and then after
/// eight times as many each time.
const FIRST_QUESTION: u32 = 32 << 10;
const MOST_QUESTIONS: u8 = 4;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Savings {
    pub packets: u64,
    /// Counted once, whatever the number of shards.
    pub bytes: u64,
}

impl Savings {
    pub fn plus(self, other: Self) -> Self {
        Self { packets: self.packets + other.packets, bytes: self.bytes + other.bytes }
    }
}

pub(super) enum Verdict<'a> {
    Whole,
    /// Whole, and it is worth waiting to hear whether its flow's next packets must be.
    Ask,
    Trimmed(Frame<'a>),
}

/// For one plan.
pub(super) struct Trimmer {
    table: Table,
    seed: u64,
    tunnels: Tunnels,
    /// A bit for each shard of a group.
    all_shards: u64,
    /// No packet up to this time was sent under this plan, as far as is certain.
    cut: Time,
    /// When a SYN last came, by the hash of its ends.
    openings: Box<[Time]>,
    /// When each bucket last had a frame in which a SYN can hide, such as a fragment.
    doubts: Box<[Time]>,
    /// It follows flows that have no notice yet, so as to ask about them.
    pub asks: bool,
    allowances: Allowances,
    pub savings: Savings,
}

impl Trimmer {
    /// `None` for more shards than it can count.
    pub fn new(flows: usize, shards: u32, seed: u64, tunnels: Tunnels, cut: Time) -> Option<Self> {
        Some(Self {
            table: Table::new(flows),
            seed,
            tunnels,
            all_shards: u64::MAX.checked_shr(u64::BITS.checked_sub(shards)?)?,
            cut,
            openings: vec![Time::ZERO; OPENINGS].into(),
            doubts: vec![Time::ZERO; BUCKETS].into(),
            asks: false,
            allowances: Allowances::default(),
            savings: Savings::default(),
        })
    }

    /// No packet later than `now` has been sent.
    pub fn take_notice(&mut self, notice: &Notice, shard: usize, now: Time) {
        let hash = notice.flow.hash_of_ends(self.seed);
        if notice.until == Time::ZERO {
            return self.table.remove(hash, &notice.flow);
        }
        let void_until = self.cut.max(self.openings[hash as usize % OPENINGS]);
        if void_until < notice.seen && notice.seen <= now {
            self.table.entry(hash, &notice.flow, now).agree(notice, 1 << shard, self.all_shards);
        }
    }

    /// For a frame that may open a connection.
    #[inline(never)]
    pub fn note_opening(&mut self, placed: &Placed<'_>) {
        let time = placed.frame.time;
        let opened = self.read_innermost(
            &placed.frame,
            #[inline(always)]
            |packet| if is_syn(packet) { Some(Identity::of(packet)) } else { None },
        );
        match opened {
            Some(flow) => {
                let hash = flow.hash_of_ends(self.seed);
                self.openings[hash as usize % OPENINGS] = time;
                self.table.remove(hash, &flow);
            }
            None => self.doubts[usize::from(placed.bucket) % BUCKETS] = time,
        }
    }

    /// For a frame that opens no connection.
    #[inline(always)]
    pub fn judge<'a>(&mut self, placed: &Placed<'_>, room: &'a mut Vec<u8>) -> Verdict<'a> {
        if self.table.is_empty() && !self.asks {
            return Verdict::Whole;
        }
        let candidate = self.read_innermost(
            &placed.frame,
            #[inline(always)]
            |packet| match self.can_be_trimmed(packet) {
                true => Some((Identity::of(packet), packet.payload)),
                false => None,
            },
        );
        let Some((flow, payload)) = candidate else { return Verdict::Whole };
        let (hash, time) = (flow.hash_of_ends(self.seed), placed.frame.time);
        let entry = match self.asks {
            true => Some(self.table.entry(hash, &flow, time)),
            false => self.table.find(hash, &flow, time),
        };
        let Some(entry) = entry else { return Verdict::Whole };
        if entry.holds(self.doubts[usize::from(placed.bucket) % BUCKETS], time)
            && let Some(frame) = trim::trim(&placed.frame, payload, room)
        {
            let bytes = (placed.frame.data.len() - frame.data.len()) as u64;
            self.savings = self.savings.plus(Savings { packets: 1, bytes });
            entry.asked_for.into_iter().for_each(|sign| self.allowances.earn(sign, bytes));
            return Verdict::Trimmed(frame);
        }
        if !self.asks {
            return Verdict::Whole;
        }
        self.allowances.note_whole(payload.len() as u64);
        match sign_of_transfer(entry, payload) {
            Some(sign) if self.allowances.spend(sign) => {
                entry.asked_for = Some(sign);
                Verdict::Ask
            }
            _ => Verdict::Whole,
        }
    }

    /// The usual packet stays in registers.
    #[inline(always)]
    fn read_innermost<'a, R>(
        &self,
        frame: &Frame<'a>,
        read: impl Fn(&Packet<'a>) -> Option<R>,
    ) -> Option<R> {
        let usual = frame.decode_usual(
            #[inline(always)]
            |packet| if self.tunnels.is_candidate(&packet) { None } else { Some(read(&packet)) },
        );
        match usual.flatten() {
            Some(result) => result,
            None => read(&self.innermost(frame)?),
        }
    }

    /// `None` inside a tunnel that has a flow of its own or cuts frames, and in an 802.11 aggregate.
    #[inline(never)]
    fn innermost<'a>(&self, frame: &Frame<'a>) -> Option<Packet<'a>> {
        let mut packet = frame.decode().ok()?;
        while let Some(carried) = self.tunnels.open(&packet) {
            let is_simple = carried.is_transparent
                && carried.fragment.is_none()
                && carried.contents.further().next().is_none();
            packet = carried.contents.packet().ok().filter(|_| is_simple)?;
        }
        Some(packet)
    }

    #[inline(always)]
    fn can_be_trimmed(&self, packet: &Packet<'_>) -> bool {
        packet.payload.len() >= MIN_PAYLOAD
            && match packet.transport {
                Transport::Tcp(_) => true,
                // With another payload it might pass for a tunnel.
                Transport::Udp(_) => !self.tunnels.is_candidate(packet),
                _ => false,
            }
    }
}

#[inline(always)]
fn is_syn(packet: &Packet<'_>) -> bool {
    packet.tcp().is_some_and(|header| header.has(Tcp::SYN))
}

/// Counts a payload that is sent whole. A wrong guess costs a wait, and changes no result.
fn sign_of_transfer(entry: &mut Entry, payload: &[u8]) -> Option<Sign> {
    // TLS application data of 4 KiB or more: the handshake is over, and a transfer begins.
    let begins_transfer =
        entry.questions == 0 && matches!(payload, [0x17, 3, 1..=4, 0x10..=0xff, ..]);
    entry.whole_bytes = entry.whole_bytes.saturating_add(payload.len() as u32);
    let is_due = entry.questions < MOST_QUESTIONS
        && (begins_transfer || entry.whole_bytes >= FIRST_QUESTION << (3 * entry.questions));
    entry.questions += u8::from(is_due);
    is_due.then_some(if begins_transfer { Sign::LongRecord } else { Sign::Volume })
}
