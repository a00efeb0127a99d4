//! A plan as the data path needs it: a table from bucket to links, and counts.

use weir_proto::{BalancerTally, Plan};
use weir_wire::link::Sender;
use weir_wire::{BUCKETS, Placed, Run, Time, trim};

use super::Link;
use super::trimming::{Savings, Trimmer, Verdict};

/// What may wait for one link's port. Past it a live balancer drops, and a lossless one waits.
const MAX_BACKLOG: usize = 8 << 20;
const GONE: usize = usize::MAX;

/// Copies of packets that no link took.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Losses {
    /// The plan had no group. The other two are still counted as sent to theirs.
    pub no_sensors: u64,
    pub sensor_gone: u64,
    pub link_full: u64,
}

impl Losses {
    pub fn plus(self, other: Self) -> Self {
        Self {
            no_sensors: self.no_sensors + other.no_sensors,
            sensor_gone: self.sensor_gone + other.sensor_gone,
            link_full: self.link_full + other.link_full,
        }
    }
}

/// All that the data path reads and writes for a bucket, small enough to stay in the first cache.
#[derive(Clone, Copy)]
struct Bucket {
    group: u16,
    /// The low bits of its count.
    packets: u16,
}

impl Bucket {
    /// Gives its group.
    #[inline(always)]
    fn count(&mut self, on_wrap: impl FnOnce()) -> u16 {
        self.packets = self.packets.wrapping_add(1);
        if self.packets == 0 {
            std::hint::cold_path();
            on_wrap();
        }
        self.group
    }
}

pub(super) struct Grid {
    pub epoch: u64,
    lossless: bool,
    groups: usize,
    shards: usize,
    /// Empty without groups.
    table: Vec<Bucket>,
    /// How often each bucket's count has wrapped.
    wraps: Vec<u64>,
    /// The index in `links` of each group's shards, group by group.
    seats: Vec<usize>,
    links: Vec<Link>,
    losses: Losses,
    trimmer: Option<Trimmer>,
    /// For a trimmed frame.
    room: Vec<u8>,
    /// The group that the trimmer wants asked.
    question: Option<u16>,
}

impl Grid {
    pub fn new(
        plan: &Plan,
        links: Vec<Link>,
        lossless: bool,
        mut trimmer: Option<Trimmer>,
    ) -> Self {
        trimmer.iter_mut().for_each(|trimmer| trimmer.asks = lossless);
        let layout = plan.now();
        let mut grid = Self {
            epoch: plan.epoch,
            lossless,
            groups: layout.groups as usize,
            shards: layout.shards as usize,
            table: layout
                .table
                .iter()
                .map(|group| Bucket { group: *group as u16, packets: 0 })
                .collect(),
            wraps: vec![0; layout.table.len()],
            seats: Vec::new(),
            links: Vec::new(),
            losses: Losses::default(),
            trimmer,
            room: Vec::new(),
            question: None,
        };
        grid.seat_links(plan, links);
        grid
    }

    /// Members without a link are gone.
    pub fn seat_links(&mut self, plan: &Plan, links: Vec<Link>) {
        let seat =
            |incarnation| links.iter().position(|link| link.sensor.incarnation == incarnation);
        let members = plan.now().members.iter().take(self.groups * self.shards);
        self.seats = members.map(|member| seat(member.incarnation).unwrap_or(GONE)).collect();
        self.links = links;
    }

    #[inline(always)]
    pub fn forward(&mut self, packet: &Placed<'_>, may_open: bool) {
        let Some(group) = self.count(packet.bucket) else { return };
        if (may_open || packet.frame.data.len() >= trim::MIN_FRAME) && self.trimmer.is_some() {
            // A copy, so that the common case keeps its packet in registers.
            return self.trim_and_deliver(group, &{ *packet }, may_open);
        }
        self.deliver(
            group,
            1,
            #[inline(always)]
            |sender| sender.push(packet),
        );
    }

    /// For one that had to wait.
    #[cold]
    pub fn forward_fragment(&mut self, packet: &Placed<'_>) {
        self.forward(packet, true);
    }

    #[inline(never)]
    fn trim_and_deliver(&mut self, group: u16, packet: &Placed<'_>, may_open: bool) {
        let Some(trimmer) = &mut self.trimmer else { return };
        let (mut trimmed, mut room) = (None, std::mem::take(&mut self.room));
        if may_open {
            trimmer.note_opening(packet);
        } else {
            match trimmer.judge(packet, &mut room) {
                Verdict::Whole => {}
                Verdict::Ask => self.question = Some(group),
                Verdict::Trimmed(frame) => trimmed = Some(Placed { frame, ..*packet }),
            }
        }
        let packet = trimmed.as_ref().unwrap_or(packet);
        self.deliver(
            group,
            1,
            #[inline(always)]
            |sender| sender.push(packet),
        );
        self.room = room;
    }

    /// Sorts the frames by group first, so that each link is looked up once. `openings` has a bit
    /// for each SYN.
    #[inline(always)]
    pub fn forward_run(&mut self, run: &Run<'_>, openings: u32) {
        if let Some(trimmer) = &mut self.trimmer {
            if run.longest() >= trim::MIN_FRAME {
                return self.forward_singly(run, openings);
            }
            run.select(openings).for_each(|packet| trimmer.note_opening(&packet));
        }
        let Some(table) = self.table.first_chunk_mut::<BUCKETS>() else {
            return self.forward_singly(run, 0);
        };
        let mut groups = [0; Run::LONGEST];
        for (group, &bucket) in groups.iter_mut().zip(run.buckets()) {
            let index = usize::from(bucket) % BUCKETS;
            *group = table[index].count(|| self.wraps[index] += 1);
        }
        let mut left = !u32::MAX.unbounded_shl(run.buckets().len() as u32);
        while let Some(&group) = groups.get(left.trailing_zeros() as usize) {
            let chosen = left & positions_of(group, &groups);
            self.deliver(
                group,
                chosen.count_ones(),
                #[inline(always)]
                |sender| sender.push_all(run.select(chosen)),
            );
            left &= !chosen;
        }
    }

    #[inline(never)]
    fn forward_singly(&mut self, run: &Run<'_>, openings: u32) {
        for (index, packet) in run.select(u32::MAX).enumerate() {
            self.forward(&packet, openings >> index & 1 == 1);
        }
    }

    /// Counts a packet, and gives its group.
    #[inline(always)]
    fn count(&mut self, bucket: u16) -> Option<u16> {
        let index = usize::from(bucket);
        let Some(bucket) = self.table.get_mut(index) else {
            self.losses.no_sensors += 1;
            return None;
        };
        Some(bucket.count(|| self.wraps[index] += 1))
    }

    /// Lets `push` give some packets to each shard of the group.
    #[inline(always)]
    fn deliver(&mut self, group: u16, packets: u32, push: impl Fn(&mut Sender)) {
        let first = usize::from(group) * self.shards;
        for &seat in self.seats.get(first..first + self.shards).unwrap_or_default() {
            match self.links.get_mut(seat) {
                Some(link) if link.sender.backlog() < MAX_BACKLOG || self.lossless => {
                    push(&mut link.sender)
                }
                Some(link) => {
                    (0..packets).for_each(|_| link.sender.skip());
                    self.losses.link_full += u64::from(packets);
                }
                None => self.losses.sensor_gone += u64::from(packets),
            }
        }
    }

    /// The indices in the links of a group's shards.
    pub fn seats_of(&self, group: u16) -> &[usize] {
        self.seats.chunks(self.shards.max(1)).nth(group.into()).unwrap_or_default()
    }

    #[inline(always)]
    pub fn take_question(&mut self) -> Option<u16> {
        self.question.take()
    }

    pub fn stop_asking(&mut self) {
        self.trimmer.iter_mut().for_each(|trimmer| trimmer.asks = false);
    }

    /// No packet later than `now` has been sent.
    pub fn take_notices(&mut self, now: Time) {
        for (index, link) in self.links.iter_mut().enumerate() {
            for notice in link.sender.take_notices() {
                let seat = self.seats.iter().position(|&seat| seat == index);
                if let Some((trimmer, seat)) = self.trimmer.as_mut().zip(seat) {
                    trimmer.take_notice(&notice, seat % self.shards, now);
                }
            }
        }
    }

    pub fn savings(&self) -> Savings {
        self.trimmer.as_ref().map(|trimmer| trimmer.savings).unwrap_or_default()
    }

    /// Whether a packet of any bucket would reach all its shards.
    pub fn has_credit(&self) -> bool {
        let takes_more =
            |link: &Link| link.sender.has_credit() && link.sender.backlog() < MAX_BACKLOG;
        !self.seats.is_empty()
            && self.seats.iter().all(|seat| self.links.get(*seat).is_some_and(takes_more))
    }

    pub fn tally(&self) -> BalancerTally {
        let mut sent = vec![0; self.groups];
        for (bucket, packets) in self.table.iter().zip(self.bucket_packets()) {
            if let Some(sent) = sent.get_mut(usize::from(bucket.group)) {
                *sent += packets;
            }
        }
        BalancerTally { epoch: self.epoch, sent }
    }

    pub fn losses(&self) -> Losses {
        self.losses
    }

    pub fn bucket_packets(&self) -> impl Iterator<Item = u64> {
        self.table
            .iter()
            .zip(&self.wraps)
            .map(|(low, high)| high << u16::BITS | u64::from(low.packets))
    }

    pub fn links(&self) -> &[Link] {
        &self.links
    }

    pub fn links_mut(&mut self) -> &mut [Link] {
        &mut self.links
    }

    pub fn take_links(&mut self) -> Vec<Link> {
        std::mem::take(&mut self.links)
    }
}

/// A bit for each place where `group` stands.
#[inline(always)]
fn positions_of(group: u16, groups: &[u16; Run::LONGEST]) -> u32 {
    // Multiplying gathers eight flags, a byte each, into the top byte.
    let gather = |flags: &[u8; 8]| {
        (u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
    };
    let mut flags = [0; Run::LONGEST];
    flags.iter_mut().zip(groups).for_each(|(flag, &other)| *flag = u8::from(other == group));
    u32::from_le_bytes(std::array::from_fn(|index| gather(&flags.as_chunks().0[index])))
}
