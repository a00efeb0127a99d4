//! The order in which the waiting frames of several devices arrived.
//!
//! NICs have no common clock. But what a ring holds came since it was last emptied, so each frame
//! is dated by its place in the ring, as if they had come evenly. TCP's own numbers overrule that.

use std::collections::VecDeque;

use super::segments::{Segment, Segments};

#[derive(Clone, Copy)]
struct Arrival {
    estimate: u64,
    stamp: Option<u64>,
    is_segment: bool,
}

#[derive(Clone, Default)]
struct Device {
    waiting: VecDeque<Arrival>,
    segments: Segments,
    /// Frames that had their turn, and are not yet released.
    taken: usize,
    polled: u64,
}

pub(super) struct Merge {
    devices: Vec<Device>,
    /// When the poll before the last was. A later frame may answer one that no poll has seen yet.
    horizon: u64,
}

impl Merge {
    pub fn new(devices: usize) -> Self {
        Self { devices: vec![Device::default(); devices], horizon: 0 }
    }

    pub fn held(&self, device: usize) -> usize {
        self.devices[device].waiting.len() + self.devices[device].taken
    }

    /// Takes note of what a poll at `now` has found, with the driver's stamps if it has any.
    #[inline]
    pub fn add<'a>(
        &mut self,
        device: usize,
        now: u64,
        frames: impl ExactSizeIterator<Item = (&'a [u8], Option<u64>)>,
    ) {
        let device = &mut self.devices[device];
        self.horizon = std::mem::replace(&mut device.polled, now);
        let step = now.saturating_sub(self.horizon) / (frames.len() as u64 + 1);
        for ((frame, stamp), place) in frames.zip(1_u64..) {
            let segment = if stamp.is_none() { Segment::of(frame) } else { None };
            segment.into_iter().for_each(|segment| device.segments.push(segment));
            let estimate = self.horizon + step * place;
            device.waiting.push_back(Arrival { estimate, stamp, is_segment: segment.is_some() });
        }
    }

    /// Whether frames wait, and can have their turn only after another poll.
    pub fn needs_poll(&self) -> bool {
        self.earliest().is_some_and(|(_, head)| head.estimate >= self.horizon)
    }

    /// The device with the earliest frame, and the frame's index among those that it holds.
    #[inline]
    pub fn next(&mut self) -> Option<(usize, usize)> {
        let (guess, _) = self.earliest().filter(|(_, head)| head.estimate < self.horizon)?;
        // A retransmission can make devices wait for each other. Then the estimate holds.
        let causes = std::iter::successors(Some(guess), |index| self.awaited_by(*index));
        let (steps, first) = causes.enumerate().take(self.devices.len() + 1).last()?;
        let index = if steps < self.devices.len() { first } else { guess };

        let device = &mut self.devices[index];
        if device.waiting.pop_front()?.is_segment {
            device.segments.pop();
        }
        device.taken += 1;
        Some((index, device.taken - 1))
    }

    #[inline]
    fn earliest(&self) -> Option<(usize, &Arrival)> {
        let heads = self.devices.iter().enumerate();
        let heads = heads.filter_map(|(index, device)| Some((index, device.waiting.front()?)));
        heads.min_by(|(_, one), (_, other)| match (one.stamp, other.stamp) {
            (Some(one), Some(other)) => one.cmp(&other),
            _ => one.estimate.cmp(&other.estimate),
        })
    }

    /// The device that holds a segment which this one's next frame acknowledges.
    #[inline]
    fn awaited_by(&self, index: usize) -> Option<usize> {
        let device = &self.devices[index];
        let is_segment = device.waiting.front()?.is_segment;
        let segment = device.segments.oldest().filter(|_| is_segment)?;
        let mut others = (0..self.devices.len()).filter(|other| *other != index);
        others.find(|other| self.devices[*other].segments.precede(segment))
    }

    /// For each device, how many frames have had their turn since the last call.
    pub fn taken(&mut self) -> impl Iterator<Item = usize> {
        self.devices.iter_mut().map(|device| std::mem::take(&mut device.taken))
    }
}

#[cfg(test)]
mod tests {
    use weir_wire::Tcp;

    use super::*;

    const OTHER: &[u8] = &[];

    /// Polls once more, so that every frame has its turn.
    fn order(merge: &mut Merge) -> String {
        poll(merge, 9000, [&[], &[]]);
        std::iter::from_fn(|| merge.next()).map(|(device, _)| ['a', 'b'][device]).collect()
    }

    fn poll(merge: &mut Merge, now: u64, found: [&[&[u8]]; 2]) {
        for (device, frames) in found.into_iter().enumerate() {
            merge.add(device, now, frames.iter().map(|frame| (*frame, None)));
        }
    }

    /// From host 1 or 2 to the other.
    fn segment(from: u8, flags: u8, seq: u32, ack: u32) -> Vec<u8> {
        let to = 3 - from;
        let ip = [0x45, 0, 0, 40, 0, 0, 0, 0, 64, 6, 0, 0, 10, 0, 0, from, 10, 0, 0, to];
        let (seq, ack, rest) =
            (seq.to_be_bytes(), ack.to_be_bytes(), [0x50, flags, 9, 9, 0, 0, 0, 0]);
        [&[0; 12][..], &[8, 0], &ip, &[0, from, 0, to], &seq, &ack, &rest].concat()
    }

    #[test]
    fn backlogs_are_interleaved_in_proportion_and_polls_keep_their_order() {
        let mut merge = Merge::new(2);
        for (now, [a, b]) in [(900, [8, 2]), (1000, [0, 1]), (1100, [1, 0])] {
            poll(&mut merge, now, [&vec![OTHER; a], &vec![OTHER; b]]);
        }
        assert_eq!(order(&mut merge), "aaabaaabaaba");
        assert_eq!(merge.taken().collect::<Vec<_>>(), [9, 3]);
    }

    #[test]
    fn stamps_go_before_estimates() {
        let mut merge = Merge::new(2);
        merge.add(0, 900, [3, 4, 5].map(|stamp| (OTHER, Some(stamp))).into_iter());
        merge.add(1, 900, [1, 2, 6].map(|stamp| (OTHER, Some(stamp))).into_iter());
        assert_eq!(order(&mut merge), "bbaaab");
    }

    #[test]
    fn a_connection_keeps_its_order_wherever_it_lies_in_the_rings() {
        let (syn, ack, start) = (Tcp::SYN, Tcp::ACK, u32::MAX - 1);
        // A handshake, the server's greeting, a request that wraps the numbers, and its answer.
        let client =
            [segment(1, syn, start, 0), segment(1, ack, !0, 501), segment(1, ack, !0, 520)];
        let server =
            [segment(2, syn | ack, 500, !0), segment(2, ack, 501, !0), segment(2, ack, 520, 30)];
        for (before, after) in [(0, 0), (20, 0), (0, 20), (3, 7)] {
            let own = client.iter().map(Vec::as_slice);
            let busy = [vec![OTHER; before], own.collect(), vec![OTHER; after]].concat();
            let mut merge = Merge::new(2);
            poll(&mut merge, 900, [&server.each_ref().map(Vec::as_slice), &busy]);
            poll(&mut merge, 1000, [&[], &[]]);
            let is_own = |turn: &(usize, usize)| turn.0 == 0 || !busy[turn.1].is_empty();
            let turns = std::iter::from_fn(|| merge.next()).filter(is_own);
            assert_eq!(turns.map(|turn| ['s', 'c'][turn.0]).collect::<String>(), "cscscs");
        }
    }

    #[test]
    fn an_answer_waits_for_the_poll_that_finds_its_question() {
        let mut merge = Merge::new(2);
        poll(&mut merge, 900, [&[], &[&segment(2, Tcp::SYN | Tcp::ACK, 500, 8)]]);
        assert!(merge.needs_poll() && merge.next().is_none());
        poll(&mut merge, 1000, [&[&segment(1, Tcp::SYN, 7, 0)], &[]]);
        assert_eq!(order(&mut merge), "ab");
    }

    #[test]
    fn segments_that_acknowledge_each_other_do_not_wait_for_ever() {
        let mut merge = Merge::new(2);
        let crossed = [segment(1, Tcp::ACK, 7, 600), segment(2, Tcp::ACK, 500, 9)];
        poll(&mut merge, 900, [&[&crossed[0]], &[&crossed[1]]]);
        assert_eq!(order(&mut merge), "ab");
    }
}
