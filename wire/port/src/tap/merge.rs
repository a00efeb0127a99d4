//! The order in which the waiting frames of several devices arrived.
//!
//! NICs have no common clock. But what a ring holds came since it was last emptied, so each frame
//! is dated by its place in the ring, as if they had come evenly.

use std::collections::VecDeque;

#[derive(Clone, Copy)]
struct Arrival {
    estimate: u64,
    stamp: Option<u64>,
}

#[derive(Clone, Default)]
struct Device {
    waiting: VecDeque<Arrival>,
    /// Frames that had their turn, and are not yet released.
    taken: usize,
    polled: u64,
}

pub(super) struct Merge(Vec<Device>);

impl Merge {
    pub fn new(devices: usize) -> Self {
        Self(vec![Device::default(); devices])
    }

    pub fn held(&self, device: usize) -> usize {
        self.0[device].waiting.len() + self.0[device].taken
    }

    /// Takes note of what a poll at `now` has found, with the driver's stamps if it has any.
    #[inline]
    pub fn add(
        &mut self,
        device: usize,
        now: u64,
        stamps: impl ExactSizeIterator<Item = Option<u64>>,
    ) {
        let device = &mut self.0[device];
        let since = std::mem::replace(&mut device.polled, now);
        let step = now.saturating_sub(since) / (stamps.len() as u64 + 1);
        let dated = |(stamp, place)| Arrival { estimate: since + step * place, stamp };
        device.waiting.extend(stamps.zip(1_u64..).map(dated));
    }

    /// The device with the earliest frame, and the frame's index among those that it holds.
    #[inline]
    pub fn next(&mut self) -> Option<(usize, usize)> {
        let heads = self.0.iter().enumerate();
        let heads = heads.filter_map(|(index, device)| Some((index, device.waiting.front()?)));
        let (index, _) = heads.min_by(|(_, one), (_, other)| match (one.stamp, other.stamp) {
            (Some(one), Some(other)) => one.cmp(&other),
            _ => one.estimate.cmp(&other.estimate),
        })?;
        let device = &mut self.0[index];
        device.waiting.pop_front();
        device.taken += 1;
        Some((index, device.taken - 1))
    }

    /// For each device, how many frames have had their turn since the last call.
    pub fn taken(&mut self) -> impl Iterator<Item = usize> {
        self.0.iter_mut().map(|device| std::mem::take(&mut device.taken))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(merge: &mut Merge) -> String {
        std::iter::from_fn(|| merge.next()).map(|(device, _)| ['a', 'b'][device]).collect()
    }

    #[test]
    fn backlogs_are_interleaved_in_proportion_and_polls_keep_their_order() {
        let mut merge = Merge::new(2);
        for (now, counts) in [(900, [8, 2]), (1000, [0, 1]), (1100, [1, 0])] {
            (0..2)
                .for_each(|device| merge.add(device, now, vec![None; counts[device]].into_iter()));
        }
        assert_eq!(order(&mut merge), "aaabaaabaaba");
        assert_eq!(merge.taken().collect::<Vec<_>>(), [9, 3]);
    }

    #[test]
    fn stamps_go_before_estimates() {
        let mut merge = Merge::new(2);
        merge.add(0, 900, [3, 4, 5].map(Some).into_iter());
        merge.add(1, 900, [1, 2, 6].map(Some).into_iter());
        assert_eq!(order(&mut merge), "bbaaab");
    }
}
