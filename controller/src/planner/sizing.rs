//! How many sensors the measured load calls for.

use weir_proto::{BUCKETS, Layout};

use super::LoadModel;
use crate::Policy;

/// Where no number of sensors reaches the target, this close to the best is enough.
const NEAR_BEST: f64 = 1.1;
/// The model starts from no load, and understates it for this many periods.
const WARM_UP: u32 = 4;

/// The fewest sensors, like today's, that would each be at most `target` busy under `policy`.
pub(crate) fn sensors_wanted(
    load: &LoadModel,
    layout: &Layout,
    policy: Policy,
    target: f64,
    is_shedding: bool,
) -> u32 {
    let present = layout.members.len() as u32;
    let capacity: f64 = layout.members.iter().map(|sensor| load.capacity(sensor)).sum();
    let each = capacity / f64::from(present.max(1));
    if each <= 0.0 {
        return 1;
    }
    // How busy the sensors would be on average, and the thread that has the costliest bucket.
    let busy = |sensors| {
        let (groups, shards) = policy.shape(sensors, layout.shards);
        [load.total(shards) / (each * f64::from(groups)), load.heaviest(shards)]
    };
    let limits = busy(BUCKETS as u32).map(|best| target.max(best * NEAR_BEST));
    let counts: Vec<u32> = (1..=BUCKETS as u32).collect();
    let too_few = |sensors: &u32| busy(*sensors).iter().zip(limits).any(|(it, most)| *it > most);
    let enough = counts.partition_point(too_few) as u32 + 1;
    // Work that is shed is not measured. Another sensor takes some, unless it is all in one bucket.
    let can_spread = load.heaviest(layout.shards) < load.hottest(layout) / 2.0
        && policy.shape(present + 1, layout.shards) != (layout.groups, layout.shards);
    match (is_shedding, load.periods() < WARM_UP) {
        (true, _) => enough.max(present + u32::from(can_spread)),
        (false, true) => enough.max(present),
        (false, false) => enough,
    }
}
