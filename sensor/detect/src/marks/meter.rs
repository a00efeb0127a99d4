//! How fast each direction of a flow sends, for `flow.elephant`.

use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use weir_wire::{Direction, Time};

use super::Marks;

/// Both the bytes and the interval are resolved to this part of them, so that most flows need no
/// meter, and none needs a large one.
const STEPS: u32 = 16;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct ElephantConfig {
    /// For `flow.elephant`: a direction of a flow is an elephant once it has sent this much.
    pub bytes: ByteSize,
    /// The time within which it must have done so.
    #[serde(with = "humantime_serde")]
    pub interval: Duration,
}

impl Default for ElephantConfig {
    fn default() -> Self {
        Self { bytes: ByteSize::gib(1), interval: Duration::from_secs(10) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(super) struct Meter {
    is_elephant: bool,
    /// The total at some times within the interval, oldest first.
    samples: Vec<(Time, u64)>,
}

impl Meter {
    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.samples.capacity() * size_of::<(Time, u64)>()
    }
}

impl Marks {
    /// For each packet, with the bytes that its direction has sent since `start`.
    pub fn meter(
        &mut self,
        config: &ElephantConfig,
        direction: Direction,
        total: u64,
        (start, now): (Time, Time),
    ) {
        if total < config.bytes.0 / u64::from(STEPS) || self.is_elephant(direction) {
            return;
        }
        let meter = &mut self.stored().meters.get_or_insert_default()[direction.index()];
        let age = |time: Time| Duration::from_nanos(now.0.saturating_sub(time.0));
        if meter.samples.is_empty() {
            meter.samples.push((start, 0));
        }
        meter.samples.retain(|&(time, _)| age(time) <= config.interval);
        if meter.samples.last().is_none_or(|&(time, _)| age(time) > config.interval / STEPS) {
            meter.samples.push((now, total));
        }
        if total.saturating_sub(meter.samples[0].1) >= config.bytes.0 {
            *meter = Meter { is_elephant: true, samples: Vec::new() };
        }
    }

    pub(crate) fn is_elephant(&self, direction: Direction) -> bool {
        let meters = self.0.as_ref().and_then(|stored| stored.meters.as_ref());
        meters.is_some_and(|both| both[direction.index()].is_elephant)
    }

    pub(crate) fn drop_meters(&mut self) {
        self.0.iter_mut().for_each(|stored| stored.meters = None);
    }
}
