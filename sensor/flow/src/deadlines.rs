//! Finds the earliest of many deadlines.

use weir_wire::Time;

use crate::allocation;

/// One cache line of times.
const FANOUT: usize = 8;

/// A tree of minima over numbered places. Each place holds a lower bound: a deadline that moves
/// later, as nearly all do, costs nothing until a sweep reaches the old bound and corrects it.
#[derive(Clone, Debug)]
pub struct Deadlines {
    earliest: Time,
    /// The places first. Empty while there is only place 0.
    levels: Vec<Vec<Time>>,
}

impl Default for Deadlines {
    fn default() -> Self {
        Self { earliest: Time::MAX, levels: Vec::new() }
    }
}

impl Deadlines {
    /// Nothing expires before this.
    #[inline]
    pub fn earliest(&self) -> Time {
        self.earliest
    }

    /// The place with the earliest bound, if that is before `now`.
    #[inline]
    pub fn due(&self, now: Time) -> Option<usize> {
        (self.earliest < now).then(|| {
            self.levels.iter().rev().fold(0, |parent, level| {
                let children = children(level, parent).iter();
                parent * FANOUT + children.take_while(|&&time| time != self.earliest).count()
            })
        })
    }

    /// The first places whose bound is before `now`, as many as fit in `places`.
    pub fn some_due<'a>(&self, now: Time, places: &'a mut [usize]) -> &'a [usize] {
        let found = if self.earliest < now { collect_due(&self.levels, 0, now, places) } else { 0 };
        &places[..found]
    }

    /// Makes the bound of `place` no later than `deadline`.
    pub fn lower(&mut self, mut place: usize, deadline: Time) {
        self.make_room(place);
        for level in &mut self.levels {
            if level[place] <= deadline {
                return;
            }
            level[place] = deadline;
            place /= FANOUT;
        }
        self.earliest = self.earliest.min(deadline);
    }

    pub fn set(&mut self, mut place: usize, mut bound: Time) {
        self.make_room(place);
        for level in &mut self.levels {
            if std::mem::replace(&mut level[place], bound) == bound {
                return;
            }
            place /= FANOUT;
            bound = children(level, place).iter().copied().fold(Time::MAX, Time::min);
        }
        self.earliest = bound;
    }

    #[inline]
    pub fn heap_size(&self) -> usize {
        let levels = self.levels.iter().map(|level| level.capacity() * size_of::<Time>());
        allocation(self.levels.capacity() * size_of::<Vec<Time>>())
            + levels.map(allocation).sum::<usize>()
    }

    fn make_room(&mut self, mut place: usize) {
        if place < self.levels.first().map_or(1, Vec::len) {
            return;
        }
        let mut height = 0;
        while place > 0 || height < self.levels.len() {
            if height == self.levels.len() {
                self.levels.reserve_exact(1);
                self.levels.push(vec![self.earliest]);
            }
            let level = &mut self.levels[height];
            level.resize(level.len().max(place + 1), Time::MAX);
            place /= FANOUT;
            height += 1;
        }
    }
}

/// Of those under `node`, which is due and stands above `levels`. Returns how many it wrote.
fn collect_due(levels: &[Vec<Time>], node: usize, now: Time, places: &mut [usize]) -> usize {
    let Some((level, lower)) = levels.split_last() else {
        return places.first_mut().map(|place| *place = node).map_or(0, |()| 1);
    };
    let mut found = 0;
    for (child, &bound) in (node * FANOUT..).zip(children(level, node)) {
        if bound < now && found < places.len() {
            found += collect_due(lower, child, now, &mut places[found..]);
        }
    }
    found
}

fn children(level: &[Time], parent: usize) -> &[Time] {
    &level[parent * FANOUT..level.len().min((parent + 1) * FANOUT)]
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn the_places_that_are_due_are_those_that_a_plain_search_finds() {
        let mut random = StdRng::seed_from_u64(1);
        for count in [1, 2, 8, 9, 64, 65, 700] {
            let (mut deadlines, mut model) = (Deadlines::default(), vec![Time::MAX; count]);
            for _ in 0..1000 {
                let place = random.random_range(0..count);
                let [bound, now] = [0; 2].map(|_| Time(random.random_range(0..100)));
                deadlines.set(place, bound);
                model[place] = bound;
                let mut room = vec![0; random.random_range(0..=count)];
                let due = (0..count).filter(|&place| model[place] < now).take(room.len());
                assert_eq!(deadlines.some_due(now, &mut room), due.collect::<Vec<_>>());
            }
        }
    }
}
