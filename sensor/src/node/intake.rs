//! The balancers' packets in one order, up to the next cut.

use std::collections::VecDeque;
use std::time::Duration;

use weir_wire::{Placed, Time};

use crate::batch::Batch;

/// Queues are kept in pieces of this weight, so that memory is freed as they are worked off.
const RUN_WEIGHT: usize = 256 << 10;
/// Live balancers stay closer together than this.
const FAR_APART: Duration = Duration::from_secs(10);

pub struct Intake {
    feeds: Vec<Feed>,
    /// The plan in force.
    epoch: u64,
    /// Its balancers, less those that are gone.
    expected: Vec<u16>,
    /// How long one balancer may be silent while another is heard.
    patience: Duration,
    last_heard: Duration,
    /// The latest time that any balancer has sent, and when that was noted.
    lead: (Time, Duration),
    /// Packets from before their balancer's cut but far past another's. They age their buckets
    /// before the other's next packets come.
    pub ahead_of_cut: u64,
}

/// What one balancer has sent.
#[derive(Default)]
struct Feed {
    id: u16,
    epoch: u64,
    time: Time,
    heard: Duration,
    /// The epoch in which its capture ended.
    ended: Option<u64>,
    cut: Option<Cut>,
    runs: VecDeque<Run>,
    weight: usize,
}

#[derive(Clone, Copy)]
struct Cut {
    epoch: u64,
    /// None if its capture had ended, so that its time stands still.
    time: Option<Time>,
}

struct Run {
    epoch: u64,
    frames: Batch,
    next: usize,
}

impl Feed {
    fn head(&self) -> Option<(u64, Placed<'_>)> {
        let run = self.runs.front()?;
        Some((run.epoch, run.frames.get(run.next)?))
    }

    fn pop(&mut self) {
        let Some(run) = self.runs.front_mut() else { return };
        run.next += 1;
        if run.next == run.frames.len() {
            self.weight -= run.frames.weight();
            self.runs.pop_front();
        }
    }
}

impl Intake {
    pub fn new(patience: Duration) -> Self {
        Self {
            feeds: Vec::new(),
            epoch: 0,
            expected: Vec::new(),
            patience,
            last_heard: Duration::ZERO,
            lead: Default::default(),
            ahead_of_cut: 0,
        }
    }

    #[inline]
    fn feed(&mut self, id: u16) -> &mut Feed {
        let index = self.feeds.iter().position(|feed| feed.id == id).unwrap_or_else(|| {
            self.feeds.push(Feed { id, heard: self.last_heard, ..Feed::default() });
            self.feeds.len() - 1
        });
        &mut self.feeds[index]
    }

    /// Notes any frame from a balancer, and returns its time, which never runs backwards.
    #[inline]
    pub fn hear(
        &mut self,
        now: Duration,
        balancer: u16,
        epoch: u64,
        time: Time,
        ended: bool,
    ) -> Time {
        if self.feeds.iter().all(|feed| feed.epoch == 0) {
            self.feeds.iter_mut().for_each(|feed| feed.heard = now);
        }
        self.last_heard = now;
        let in_force = self.epoch;
        let feed = self.feed(balancer);
        feed.heard = now;
        feed.time = feed.time.max(time);
        if epoch > in_force && feed.cut.is_none() {
            feed.cut = Some(Cut { epoch, time: Some(feed.time).filter(|_| feed.ended.is_none()) });
        }
        feed.epoch = feed.epoch.max(epoch);
        feed.ended = if ended { feed.ended.or(Some(epoch)) } else { None };
        feed.time
    }

    /// Whether a packet that has just been heard is next in order, and so needs no queue.
    #[inline]
    pub fn is_next(&self, balancer: u16, epoch: u64) -> bool {
        epoch == self.epoch
            && self.expected == [balancer]
            && self.feeds.iter().all(|feed| feed.id != balancer || feed.runs.is_empty())
    }

    pub fn queue(&mut self, epoch: u64, placed: &Placed<'_>, stamp: Time) {
        let feed = self.feed(placed.balancer);
        if feed.runs.back().is_none_or(|run| run.epoch != epoch || run.frames.weight() > RUN_WEIGHT)
        {
            feed.runs.push_back(Run { epoch, frames: Batch::default(), next: 0 });
        }
        if let Some(run) = feed.runs.back_mut() {
            feed.weight -= run.frames.weight();
            run.frames.push(placed, stamp);
            feed.weight += run.frames.weight();
        }
    }

    pub fn weight(&self, balancer: u16) -> usize {
        self.feeds.iter().find(|feed| feed.id == balancer).map_or(0, |feed| feed.weight)
    }

    pub fn total_weight(&self) -> usize {
        self.feeds.iter().map(|feed| feed.weight).sum()
    }

    pub fn queued(&self) -> usize {
        self.feeds.iter().flat_map(|feed| &feed.runs).map(|run| run.frames.len() - run.next).sum()
    }

    fn is_silent(&self, feed: &Feed) -> bool {
        self.last_heard.saturating_sub(feed.heard) > self.patience
    }

    fn awaited(&self) -> impl Iterator<Item = &Feed> {
        self.feeds.iter().filter(|feed| self.expected.contains(&feed.id) && !self.is_silent(feed))
    }

    /// The balancers of the plan in force that have not been heard for `limit`.
    pub fn unheard(&self, now: Duration, limit: Duration) -> impl Iterator<Item = u16> {
        let expected = self.feeds.iter().filter(|feed| self.expected.contains(&feed.id));
        expected.filter(move |feed| now > feed.heard + limit).map(|feed| feed.id)
    }

    /// What the leading balancer's time would be by now, if its traffic is live. Zero if unknown.
    pub fn estimate_time(&mut self, now: Duration) -> Time {
        let latest = self.feeds.iter().map(|feed| feed.time).max().unwrap_or_default();
        if latest > self.lead.0 {
            self.lead = (latest, now);
        }
        let (time, noted) = self.lead;
        if time == Time::ZERO { time } else { time + now.saturating_sub(noted) }
    }

    /// Delivers, with its epoch, each packet from before the cut that no balancer can still precede.
    pub fn release(&mut self, mut deliver: impl FnMut(u64, &Placed<'_>, Time)) {
        let far_past_cut = self.cut_time().map_or(Time::MAX, |cut| cut + FAR_APART);
        loop {
            let heads = self.feeds.iter().enumerate().filter_map(|(index, feed)| {
                let (epoch, placed) = feed.head().filter(|(epoch, _)| *epoch <= self.epoch)?;
                Some(((placed.frame.time, feed.id), index, epoch, placed))
            });
            let Some((key, index, epoch, placed)) = heads.min_by_key(|head| head.0) else { return };
            let may_precede = |feed: &Feed| {
                feed.cut.is_none() && feed.ended.is_none() && (feed.time, feed.id) < key
            };
            if self.awaited().any(may_precede) {
                return;
            }
            let run = &self.feeds[index].runs[0];
            deliver(epoch, &placed, run.frames.stamp(run.next));
            self.feeds[index].pop();
            self.ahead_of_cut += u64::from(key.0 > far_past_cut);
        }
    }

    /// No packet that is still to be delivered is earlier, and nor is the next cut.
    pub fn frontier(&self) -> Option<Time> {
        let open = self.awaited().filter(|feed| feed.ended.is_none()).map(|feed| feed.time);
        let heads = self.feeds.iter().filter_map(|feed| Some(feed.head()?.1.frame.time));
        let cuts = self.feeds.iter().filter_map(|feed| feed.cut?.time);
        open.chain(heads).chain(cuts).min()
    }

    /// The time of the capture's last packet, if it ended under this plan and all is delivered.
    pub fn end(&self) -> Option<Time> {
        let over = |feed: &Feed| feed.ended.is_some_and(|epoch| epoch <= self.epoch);
        let waiting = |feed: &Feed| feed.head().is_some_and(|(epoch, _)| epoch <= self.epoch);
        let all_over = self.awaited().all(over) && !self.feeds.iter().any(waiting);
        self.awaited().map(|feed| feed.time).max().filter(|_| all_over)
    }

    /// The earliest plan that some balancer has cut to.
    pub fn next_epoch(&self) -> Option<u64> {
        self.feeds.iter().filter_map(|feed| Some(feed.cut?.epoch)).min()
    }

    /// Whether each of these balancers has sent its cut, or has long been silent.
    pub fn all_cut(&mut self, balancers: &[u16]) -> bool {
        balancers.iter().for_each(|&id| _ = self.feed(id));
        let mut feeds = self.feeds.iter().filter(|feed| balancers.contains(&feed.id));
        feeds.all(|feed| feed.cut.is_some() || self.is_silent(feed))
    }

    pub fn cut_time(&self) -> Option<Time> {
        self.feeds.iter().filter_map(|feed| feed.cut?.time).min()
    }

    /// Waits for these balancers only.
    pub fn wait_only_for(&mut self, balancers: Vec<u16>) {
        balancers.iter().for_each(|&id| _ = self.feed(id));
        self.expected = balancers;
    }

    /// Moves past the cut.
    pub fn enter(&mut self, epoch: u64, balancers: Vec<u16>) {
        self.epoch = epoch;
        for feed in &mut self.feeds {
            let later = feed.runs.iter().find(|run| run.epoch > epoch);
            let time =
                later.and_then(|run| run.frames.get(0)).map_or(feed.time, |first| first.frame.time);
            let further =
                (feed.epoch > epoch).then_some(Cut { epoch: feed.epoch, time: Some(time) });
            feed.cut = feed.cut.filter(|cut| cut.epoch > epoch).or(further);
        }
        let matters = |feed: &Feed| feed.cut.is_some() || !feed.runs.is_empty();
        self.feeds.retain(|feed| balancers.contains(&feed.id) || matters(feed));
        self.wait_only_for(balancers);
    }
}

#[cfg(test)]
mod tests {
    use weir_wire::Frame;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(5);

    fn two_balancers() -> Intake {
        let mut intake = Intake::new(PATIENCE);
        intake.enter(1, vec![1, 2]);
        intake
    }

    fn beat(intake: &mut Intake, balancer: u16, epoch: u64, time: u64) {
        intake.hear(Duration::ZERO, balancer, epoch, Time(time), false);
    }

    fn send(intake: &mut Intake, balancer: u16, epoch: u64, time: u64) {
        beat(intake, balancer, epoch, time);
        let frame = Frame::ethernet(Time(time), b"frame");
        intake.queue(epoch, &Placed { frame, bucket: 0, balancer, number: 1 }, frame.time);
    }

    fn released(intake: &mut Intake) -> Vec<(u64, u16)> {
        let mut order = Vec::new();
        intake.release(|_, placed, _| order.push((placed.frame.time.0, placed.balancer)));
        order
    }

    #[test]
    fn packets_wait_for_the_slowest_balancer_and_leave_in_order() {
        let mut intake = two_balancers();
        [10, 20, 30].into_iter().for_each(|time| send(&mut intake, 2, 1, time));
        assert_eq!(released(&mut intake), []);
        send(&mut intake, 1, 1, 20);
        assert_eq!(released(&mut intake), [(10, 2), (20, 1)]);
        assert_eq!(intake.frontier(), Some(Time(20)));
        beat(&mut intake, 1, 1, 31);
        assert_eq!(released(&mut intake), [(20, 2), (30, 2)]);
        assert_eq!(intake.total_weight(), 0);
    }

    #[test]
    fn what_follows_one_cut_waits_until_all_have_cut() {
        let mut intake = two_balancers();
        beat(&mut intake, 1, 2, 10);
        send(&mut intake, 1, 2, 11);
        send(&mut intake, 2, 1, 15);
        assert_eq!(released(&mut intake), [(15, 2)]);
        assert_eq!((intake.all_cut(&[1, 2]), intake.frontier()), (false, Some(Time(10))));
        beat(&mut intake, 2, 2, 16);
        assert_eq!((intake.all_cut(&[1, 2]), intake.cut_time()), (true, Some(Time(10))));
        intake.enter(2, vec![1, 2]);
        assert_eq!((released(&mut intake), intake.next_epoch()), (vec![(11, 1)], None));
    }

    #[test]
    fn packets_far_past_another_balancers_cut_are_counted() {
        let mut intake = two_balancers();
        beat(&mut intake, 1, 2, 10);
        [15, Time::from_secs(11).0].into_iter().for_each(|time| send(&mut intake, 2, 1, time));
        assert_eq!((released(&mut intake).len(), intake.ahead_of_cut), (2, 1));
    }

    #[test]
    fn a_balancer_is_given_up_only_while_another_is_heard() {
        let mut intake = two_balancers();
        beat(&mut intake, 2, 1, 1);
        send(&mut intake, 1, 1, 10);
        intake.hear(PATIENCE, 1, 1, Time(11), false);
        assert_eq!(released(&mut intake), []);
        intake.hear(PATIENCE * 2, 1, 1, Time(12), false);
        assert_eq!(released(&mut intake), [(10, 1)]);
    }

    #[test]
    fn the_capture_ends_with_its_latest_balancer() {
        let mut intake = two_balancers();
        intake.hear(Duration::ZERO, 1, 1, Time(50), true);
        assert_eq!(intake.end(), None);
        intake.hear(Duration::ZERO, 2, 1, Time(40), true);
        assert_eq!(intake.end(), Some(Time(50)));
    }
}
