//! From sensors and their load to a layout.

mod balance;
mod judge;
mod load;
mod seating;
mod sharing;
mod sizing;

use weir_proto::{Layout, Sensor};

pub use balance::balance;
pub(crate) use judge::{Judge, Verdict, advice};
pub(crate) use load::LoadModel;
pub(crate) use sharing::Shareable;
pub(crate) use sizing::sensors_wanted;

/// Seats `sensors` in a grid and gives each bucket a group, changing as little of `before` as a
/// balanced result allows. The rules are left to the caller.
pub(crate) fn lay_out(
    before: &Layout,
    sensors: &[Sensor],
    (groups, shards): (u32, u32),
    load: &LoadModel,
) -> Layout {
    let (members, homes) = seating::seat(before, sensors, groups, shards);
    let mut layout = Layout { members, groups, shards, ..Layout::default() };
    if groups > 0 {
        let capacities = load.capacities(&layout);
        layout.table = balance(&load.weights(shards, capacities.iter().sum()), &capacities, &homes);
    }
    layout
}
