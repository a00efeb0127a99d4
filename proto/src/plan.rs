//! What a plan means. Every node works out its part from these functions, so that all agree.

use std::collections::BTreeSet;

use crate::{BalancerSlot, Layout, Orders, Plan, Sensor};

/// The length of a plan's table.
pub const BUCKETS: usize = 4096;

/// A place in the grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat {
    pub group: u32,
    pub shard: u32,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("plan {epoch} is invalid: {cause}")]
pub struct InvalidPlan {
    epoch: u64,
    cause: &'static str,
}

static NOBODY: Layout = Layout {
    members: Vec::new(),
    groups: 0,
    shards: 0,
    table: Vec::new(),
    rule_set: 0,
    rule_shards: Vec::new(),
};

impl Sensor {
    /// A registration as plans list it, without its bulk.
    pub fn entry(&self) -> Self {
        let Self { name, link, handoff, public_key, metrics, version, formats, .. } = self;
        Self {
            name: name.clone(),
            link: link.clone(),
            handoff: handoff.clone(),
            public_key: public_key.clone(),
            metrics: metrics.clone(),
            version: version.clone(),
            formats: formats.clone(),
            settings: None,
            ..*self
        }
    }
}

impl Layout {
    pub fn member(&self, incarnation: u64) -> Option<&Sensor> {
        self.members.iter().find(|member| member.incarnation == incarnation)
    }

    /// None for a spare, and for a sensor that is no member.
    pub fn seat(&self, incarnation: u64) -> Option<Seat> {
        let index = self.members.iter().position(|member| member.incarnation == incarnation)?;
        let index = u32::try_from(index).ok()?;
        let group = index.checked_div(self.shards).filter(|group| *group < self.groups)?;
        Some(Seat { group, shard: index % self.shards })
    }

    /// The members of a group, by shard.
    pub fn group(&self, group: u32) -> &[Sensor] {
        let start = group as usize * self.shards as usize;
        self.members.get(start..start + self.shards as usize).unwrap_or_default()
    }

    /// The sensors that get a bucket's packets, by shard.
    pub fn owners(&self, bucket: u16) -> &[Sensor] {
        self.table.get(usize::from(bucket)).map_or(&[], |group| self.group(*group))
    }

    /// Whether each shard has the same rules in both.
    pub fn same_shards(&self, other: &Self) -> bool {
        (self.shards, self.rule_set, &self.rule_shards)
            == (other.shards, other.rule_set, &other.rule_shards)
    }

    fn check(&self) -> Result<(), &'static str> {
        if u64::from(self.groups) * u64::from(self.shards) > self.members.len() as u64 {
            return Err("its grid has more seats than it has members");
        }
        if (self.groups == 0) != (self.shards == 0) {
            return Err("its grid has groups without shards, or shards without groups");
        }
        if self.table.len() != if self.groups == 0 { 0 } else { BUCKETS } {
            return Err("its table has the wrong length");
        }
        if self.table.iter().any(|group| *group >= self.groups) {
            return Err("its table names a group that does not exist");
        }
        if self.rule_shards.iter().any(|shard| *shard >= self.shards) {
            return Err("a rule is in a shard that does not exist");
        }
        Ok(())
    }
}

impl Plan {
    /// The layout under this plan.
    pub fn now(&self) -> &Layout {
        self.layout.as_ref().unwrap_or(&NOBODY)
    }

    /// The layout under the plan before; empty for the first.
    pub fn before(&self) -> &Layout {
        self.previous.as_ref().unwrap_or(&NOBODY)
    }

    pub fn slot(&self, balancer: &str) -> Option<&BalancerSlot> {
        self.balancers.iter().find(|slot| slot.name == balancer)
    }

    /// The sensors that must get the cut: the members, then those that leave.
    pub fn audience(&self) -> impl Iterator<Item = &Sensor> {
        let members = self.now().members.iter().map(|member| member.incarnation);
        let others: BTreeSet<u64> = members.chain(self.lost.iter().copied()).collect();
        let leaving =
            self.before().members.iter().filter(move |old| !others.contains(&old.incarnation));
        self.now().members.iter().chain(leaving)
    }

    /// The sensors whose copies of a bucket `me` merges, in this order. It may be one of them.
    /// Empty if `me` does not get the bucket, or if nobody has its state.
    pub fn senders(&self, bucket: u16, me: u64) -> Vec<&Sensor> {
        let old = self.before().owners(bucket);
        match shard_of(self.now().owners(bucket), me) {
            None => Vec::new(),
            Some(shard) if self.pairwise(bucket) => old.get(shard).into_iter().collect(),
            Some(_) => old.iter().filter(|old| !self.lost.contains(&old.incarnation)).collect(),
        }
    }

    /// The sensors that need `me`'s copy of a bucket. It may be one of them. Empty if `me` did
    /// not have the bucket, or if no sensor is left to take it.
    pub fn receivers(&self, bucket: u16, me: u64) -> Vec<&Sensor> {
        let new = self.now().owners(bucket);
        match shard_of(self.before().owners(bucket), me) {
            None => Vec::new(),
            Some(shard) if self.pairwise(bucket) => new.get(shard).into_iter().collect(),
            Some(_) => new.iter().collect(),
        }
    }

    /// Whether a sensor that had this bucket was gone before the plan was made.
    pub fn orphaned(&self, bucket: u16) -> bool {
        self.before().owners(bucket).iter().any(|old| self.lost.contains(&old.incarnation))
    }

    /// How many buckets change one of their owners.
    pub fn moved(&self) -> usize {
        let ids = |sensor: &Sensor| sensor.incarnation;
        (0..BUCKETS as u16)
            .map(|bucket| (self.before().owners(bucket), self.now().owners(bucket)))
            .filter(|(old, new)| !old.is_empty() && !new.is_empty())
            .filter(|(old, new)| !old.iter().map(ids).eq(new.iter().map(ids)))
            .count()
    }

    /// A plan that passes can be indexed without further checks.
    pub fn check(&self) -> Result<(), InvalidPlan> {
        let invalid = |cause| InvalidPlan { epoch: self.epoch, cause };
        if self.secret.len() != 16 {
            return Err(invalid("its secret is not 16 bytes long"));
        }
        if self.balancers.iter().any(|slot| !(1..=u32::from(u16::MAX)).contains(&slot.id)) {
            return Err(invalid("a balancer's id is out of range"));
        }
        self.now().check().and_then(|()| self.before().check()).map_err(invalid)
    }

    /// Whether each shard's copy of the bucket is all that the same shard needs afterwards.
    fn pairwise(&self, bucket: u16) -> bool {
        let (before, now) = (self.before(), self.now());
        let alike = || (before.shards == 1 && now.shards == 1) || before.same_shards(now);
        !self.orphaned(bucket) && alike()
    }
}

fn shard_of(owners: &[Sensor], incarnation: u64) -> Option<usize> {
    owners.iter().position(|owner| owner.incarnation == incarnation)
}

impl Orders {
    pub fn check(&self) -> Result<(), InvalidPlan> {
        self.active.iter().chain(&self.proposed).try_for_each(Plan::check)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grid(groups: u32, shards: u32, first: u64) -> Layout {
        let ids = first..first + u64::from(groups * shards);
        Layout {
            members: ids.map(|incarnation| Sensor { incarnation, ..Sensor::default() }).collect(),
            groups,
            shards,
            table: (0..BUCKETS as u32).map(|bucket| bucket % groups).collect(),
            ..Layout::default()
        }
    }

    fn change(before: Layout, now: Layout, lost: &[u64]) -> Plan {
        let (layout, previous, secret) = (Some(now), Some(before), vec![0; 16]);
        Plan { layout, previous, secret, lost: lost.to_vec(), ..Plan::default() }
    }

    fn ids(sensors: Vec<&Sensor>) -> Vec<u64> {
        sensors.iter().map(|sensor| sensor.incarnation).collect()
    }

    #[test]
    fn each_sensor_expects_exactly_what_the_others_send() {
        let shapes = [(1, 1), (3, 1), (1, 3), (2, 2)];
        for (before, now) in shapes.iter().flat_map(|a| shapes.iter().map(move |b| (a, b))) {
            for lost in [&[][..], &[1]] {
                let plan = change(grid(before.0, before.1, 1), grid(now.0, now.1, 2), lost);
                for (bucket, from, to) in (0..6 * 36).map(|n| (n % 6, n / 6 % 6, n / 36)) {
                    let (from, to) = (u64::from(from), u64::from(to));
                    let sent = ids(plan.receivers(bucket, from)).contains(&to);
                    let expected = ids(plan.senders(bucket, to)).contains(&from);
                    assert_eq!(sent && !lost.contains(&from), expected);
                }
            }
        }
    }

    #[test]
    fn shards_pass_buckets_straight_across_unless_one_is_lost() {
        assert_eq!(ids(change(grid(2, 2, 1), grid(2, 2, 5), &[]).senders(0, 6)), [2]);
        assert_eq!(ids(change(grid(2, 2, 1), grid(2, 2, 5), &[2]).senders(0, 6)), [1]);
        assert_eq!(ids(change(grid(1, 2, 1), grid(2, 1, 1), &[]).senders(0, 1)), [1, 2]);
    }

    #[test]
    fn a_table_that_points_outside_the_grid_is_refused() {
        let mut layout = grid(2, 1, 1);
        assert_eq!(change(grid(1, 1, 1), layout.clone(), &[]).check(), Ok(()));
        layout.table[7] = 2;
        assert!(change(grid(1, 1, 1), layout, &[]).check().is_err());
    }
}
