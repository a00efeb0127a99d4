//! From one plan to the next: which slot the balancer has, and which links it keeps.

use std::collections::{BTreeMap, BTreeSet};

use weir_proto::{Orders, Plan, Sensor};
use weir_wire::link::{Ends, Sender};
use weir_wire::{Placement, Placer, Skew, Time, TunnelConfig, Tunnels};

use super::grid::Grid;
use super::trimming::Trimmer;
use super::{Core, Duty, Link, sum};

/// What links are made for. They last as long as it stays the same.
#[derive(Clone, PartialEq)]
pub(super) struct Slot {
    pub id: u16,
    secret: Vec<u8>,
}

impl Core {
    /// Acts on orders that have passed their check; if the active plan is new, this is the cut.
    /// `frame_size` gives the longest link frame that reaches a sensor.
    pub fn follow(&mut self, orders: &Orders, frame_size: impl Fn(&Sensor) -> usize) {
        self.hold_at = orders.hold_at;
        if orders.active.is_none() && orders.proposed.is_none() {
            return;
        }
        let mut slots = orders.active.iter().chain(&orders.proposed);
        let slot = slots.find_map(|plan| self.slot_in(plan, orders));
        let is_mine = |plan: &&Plan| slot.is_some() && self.slot_in(plan, orders) == slot;
        let active = orders.active.as_ref().filter(is_mine);
        let proposed = orders.proposed.as_ref().filter(is_mine);
        let goes_on = |duty: &Duty| {
            active.is_some_and(|plan| {
                duty.placement == placement_of(plan) && duty.grid.epoch <= plan.epoch
            })
        };
        if slot != self.slot || !self.duty.as_ref().is_none_or(goes_on) {
            self.stand_down();
        }
        if std::mem::replace(&mut self.slot, slot.clone()) != slot {
            self.idle_links.clear();
        }
        let Some(slot) = slot else { return };
        let links = self.wanted_links(&slot, (active, proposed), orders, frame_size);
        match active {
            Some(plan) => self.enter(&slot, plan, links),
            None => self.idle_links = links,
        }
    }

    fn slot_in(&self, plan: &Plan, orders: &Orders) -> Option<Slot> {
        let slot =
            plan.slot(&self.name).filter(|slot| !orders.gone_balancers.contains(&slot.id))?;
        Some(Slot { id: slot.id.try_into().ok()?, secret: plan.secret.clone() })
    }

    /// Those of the active plan, and then those that the proposal adds.
    fn wanted_links(
        &mut self,
        slot: &Slot,
        (active, proposed): (Option<&Plan>, Option<&Plan>),
        orders: &Orders,
        frame_size: impl Fn(&Sensor) -> usize,
    ) -> Vec<Link> {
        let idle = std::mem::take(&mut self.idle_links);
        let known = self.duty.as_mut().map_or(idle, |duty| duty.grid.take_links());
        let mut known: BTreeMap<_, _> =
            known.into_iter().map(|link| (link.sensor.incarnation, link)).collect();
        let is_new_proposal = proposed.is_some_and(|plan| plan.epoch != self.probing);
        self.probing = proposed.map_or(self.probing, |plan| plan.epoch);
        let mut seen: BTreeSet<u64> = orders.gone.iter().copied().collect();
        let sensors = [(active, true), (proposed, false)].into_iter().flat_map(|(plan, in_use)| {
            plan.into_iter().flat_map(Plan::audience).map(move |sensor| (sensor, in_use))
        });
        let link = |(sensor, in_use): (&Sensor, bool)| {
            let mut link = known.remove(&sensor.incarnation).unwrap_or_else(|| {
                let ends = Ends {
                    balancer: slot.id,
                    balancer_incarnation: self.incarnation,
                    sensor_incarnation: sensor.incarnation,
                };
                let sender = Sender::new(ends, &slot.secret, frame_size(sensor));
                let sender = sender.lossless(self.lossless).inviting_notices(self.trim_flows > 0);
                Link::new(sensor.clone(), sender)
            });
            link.in_use = in_use;
            // The sensor may have closed its end between two proposals.
            if is_new_proposal && !in_use {
                link.forget_answers();
            }
            link
        };
        sensors.filter(|(sensor, _)| seen.insert(sensor.incarnation)).map(link).collect()
    }

    fn enter(&mut self, slot: &Slot, plan: &Plan, mut links: Vec<Link>) {
        let skew = self.duty.as_ref().map_or(Skew::NONE, |duty| duty.skew);
        links.iter_mut().for_each(|link| link.sender.set_skew(skew));
        let (lossless, flows, incarnation) = (self.lossless, self.trim_flows, self.incarnation);
        let grid_from = |cut, links| {
            Grid::new(plan, links, lossless, trimmer_of(plan, flows, incarnation, cut))
        };
        match &mut self.duty {
            Some(duty) if duty.grid.epoch == plan.epoch => {
                return duty.grid.seat_links(plan, links);
            }
            Some(duty) => {
                duty.placer.set_tunnels(tunnels_of(plan));
                let old = std::mem::replace(&mut duty.grid, grid_from(duty.placer.now(), links));
                self.retire(&old);
            }
            None => {
                let placement = placement_of(plan);
                let mut placer = Placer::new(placement, &slot.secret, slot.id);
                placer.set_tunnels(tunnels_of(plan));
                let input_time = self.timeline.aligned(self.input_time).unwrap_or_default();
                placer.advance(self.time.max(input_time), |_| {});
                let grid = grid_from(placer.now(), links);
                self.duty = Some(Duty { placement, placer, grid, skew });
            }
        }
        self.beat(|_| true);
    }

    /// Gives up the duty. Fragments that still wait are counted as sent.
    fn stand_down(&mut self) {
        let Some(Duty { mut placer, mut grid, .. }) = self.duty.take() else { return };
        placer.finish(|packet| grid.forward_fragment(&packet));
        (self.time, self.placed_before) =
            (placer.now(), sum(self.placed_before, placer.counters()));
        self.retire(&grid);
        self.idle_links = grid.take_links();
    }

    fn retire(&mut self, grid: &Grid) {
        self.last_tallies = [self.last_tallies[1].take(), Some(grid.tally())];
        self.losses = self.losses.plus(grid.losses());
        self.savings = self.savings.plus(grid.savings());
    }
}

/// The incarnation is random, and so serves as the key of the table's hash.
fn trimmer_of(plan: &Plan, flows: usize, incarnation: u64, cut: Time) -> Option<Trimmer> {
    (flows > 0)
        .then(|| Trimmer::new(flows, plan.now().shards, incarnation, tunnels_of(plan), cut))?
}

fn placement_of(plan: &Plan) -> Placement {
    match plan.placement() {
        weir_proto::Placement::Pair => Placement::Pair,
        weir_proto::Placement::Flow => Placement::Flow,
    }
}

/// Keys that the plan lacks have their defaults, as on a sensor. Those of later releases are skipped.
fn tunnels_of(plan: &Plan) -> Tunnels {
    let mut config = serde_json::to_value(TunnelConfig::default()).unwrap_or_default();
    for (key, text) in plan.settings.iter().flat_map(|settings| &settings.values) {
        if let Some(value) = key.strip_prefix("flow.tunnels.").and_then(|key| config.get_mut(key)) {
            *value = serde_json::from_str(text).unwrap_or_default();
        }
    }
    Tunnels::new(&serde_json::from_value(config).unwrap_or_else(|error| {
        tracing::warn!("the plan's flow.tunnels cannot be read, so the defaults hold: {error}");
        TunnelConfig::default()
    }))
}
