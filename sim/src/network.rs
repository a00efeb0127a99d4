//! Messages that are delayed and lost, but that keep their order between two nodes.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use rand::prelude::*;
use weir_proto::{HitAck, LogAck, LogBatch, ToController, ToSensor};

use crate::scenario::Notices;

/// Other nodes go by their incarnations.
pub const CONTROLLER: u64 = 0;

pub enum Message {
    Controller(Box<ToController>),
    Ack(HitAck),
    Logs(LogBatch),
    LogAck(LogAck),
    Sensor(ToSensor),
    /// A link frame: packets one way, credit and notices the other.
    Link(Vec<u8>),
}

/// Each message with its sender, by when it is due and its number.
type Inbox = BTreeMap<(Duration, u64), (u64, Message)>;

pub struct Network {
    rng: StdRng,
    pub now: Duration,
    longest_delay: Duration,
    message_loss: f64,
    link_loss: f64,
    /// By receiver.
    under_way: HashMap<u64, Inbox>,
    last_due: HashMap<(u64, u64), Duration>,
    sent: u64,
    /// Nodes that can reach no other but over their links, and until when.
    cut_off: HashMap<u64, Duration>,
    /// The most that a link takes to come up, from its first frame. Until then it loses all.
    link_setup: Duration,
    /// When each link is up, by its two ends in order.
    links_up: HashMap<[u64; 2], Duration>,
    /// Sensors whose links lose every frame, and until when.
    links_cut: HashMap<u64, Duration>,
}

impl Network {
    pub fn new(rng: &mut StdRng, lossy_links: bool, link_setup: Duration) -> Self {
        Self {
            now: Duration::ZERO,
            longest_delay: Duration::from_millis([0, 60, 250][rng.random_range(0..3)]),
            message_loss: [0.0, 0.0, 0.05][rng.random_range(0..3)],
            link_loss: if lossy_links { 0.02 } else { 0.0 },
            under_way: HashMap::new(),
            last_due: HashMap::new(),
            sent: 0,
            cut_off: HashMap::new(),
            link_setup,
            links_up: HashMap::new(),
            links_cut: HashMap::new(),
            rng: StdRng::from_rng(rng),
        }
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }

    /// A moment between now and `millis` from now.
    pub fn soon(&mut self, millis: u64) -> Duration {
        self.now + Duration::from_millis(self.rng.random_range(0..=millis))
    }

    pub fn cut_off(&mut self, node: u64, length: Duration) {
        self.cut_off.insert(node, self.now + length);
    }

    pub fn cut_links(&mut self, sensor: u64, length: Duration) {
        self.links_cut.insert(sensor, self.now + length);
    }

    fn link_works(&mut self, from: u64, to: u64) -> bool {
        let (now, ends) = (self.now, [from.min(to), from.max(to)]);
        let setup = || now + self.link_setup.mul_f64(self.rng.random());
        let is_cut = |end| self.links_cut.get(end).is_some_and(|&until| now < until);
        now >= *self.links_up.entry(ends).or_insert_with(setup) && !ends.iter().any(is_cut)
    }

    pub fn reaches(&self, node: u64) -> bool {
        self.cut_off.get(&node).is_none_or(|&until| self.now >= until)
    }

    pub fn send(&mut self, from: u64, to: u64, message: Message) {
        let lost = match message {
            Message::Link(_) => self.chance(self.link_loss) || !self.link_works(from, to),
            _ => self.chance(self.message_loss) || !self.reaches(from) || !self.reaches(to),
        };
        if !lost {
            let due = self.soon(self.longest_delay.as_millis() as u64);
            let last = self.last_due.entry((from, to)).or_default();
            (*last, self.sent) = (due.max(*last), self.sent + 1);
            self.under_way.entry(to).or_default().insert((*last, self.sent), (from, message));
        }
    }

    /// Unlike on a real link, a frame of notices may overtake others, and fall far behind.
    pub fn send_notices(&mut self, from: u64, to: u64, frame: &[u8], fate: Notices) {
        if !self.chance(fate.loss) && self.link_works(from, to) {
            let due = self.soon(fate.longest_delay.as_millis() as u64);
            self.sent += 1;
            let letter = (from, Message::Link(frame.to_vec()));
            self.under_way.entry(to).or_default().insert((due, self.sent), letter);
        }
    }

    /// The next message that has arrived for `node`, and its sender.
    pub fn receive(&mut self, node: u64) -> Option<(u64, Message)> {
        let first = self.under_way.get_mut(&node)?.first_entry()?;
        (first.key().0 <= self.now).then(|| first.remove())
    }
}
