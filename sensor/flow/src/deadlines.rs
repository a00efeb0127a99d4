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

fn children(level: &[Time], parent: usize) -> &[Time] {
    &level[parent * FANOUT..level.len().min((parent + 1) * FANOUT)]
}
