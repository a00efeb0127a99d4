//! Puts pieces into shards, and moves them for as long as that helps.

use hashbrown::HashMap;

use super::Workload;
use super::pieces::{Bundles, Piece};

/// The sum of the shards' costs, each to this power, is made small. A lower power would spare more work in all, and a
/// higher one would spare the busiest shard more. With this one a scan group is parted only if it dwarfs another shard.
const POWER: i32 = 4;
/// A bundle is tried in so many of the lightest shards.
const CANDIDATES: usize = 16;
const MOST_ROUNDS: usize = 8;
/// After so many steps nothing more is moved, so that no rule set holds the controller up.
const MOST_STEPS: usize = 5_000_000;

#[derive(Clone, Default)]
struct Bin {
    /// By piece: how many of those that alert here need it.
    demands: HashMap<usize, u32>,
    /// By scan group: how many of its rules run here.
    scanned: Vec<usize>,
    cost: u64,
}

struct Packing<'a> {
    workload: &'a Workload,
    pieces: &'a [Piece],
    bins: Vec<Bin>,
    homes: Vec<usize>,
    steps: usize,
}

/// The shard of each piece.
pub fn pack(workload: &Workload, pieces: &[Piece], bundles: &Bundles, shards: usize) -> Vec<usize> {
    let empty = Bin { scanned: vec![0; workload.scans.len()], ..Bin::default() };
    let mut packing =
        Packing { workload, pieces, bins: vec![empty], homes: vec![0; pieces.len()], steps: 0 };
    for piece in (0..pieces.len()).filter(|&piece| pieces[piece].runs_everywhere) {
        packing.shift(piece, 0, true);
    }
    packing.bins = vec![packing.bins.swap_remove(0); shards];

    for bundle in &bundles.natural {
        let (bin, _) = packing.best_bin(bundle);
        packing.settle(bundle, bin);
    }
    // Whole scan groups find their places before any is parted.
    for finer in [&[][..], &bundles.finer] {
        for _ in 0..MOST_ROUNDS {
            let all = bundles.natural.iter().chain(finer);
            if all.filter(|bundle| packing.improve(bundle)).count() == 0 {
                break;
            }
        }
    }
    packing.homes
}

impl Packing<'_> {
    /// Moves `bundle` into one shard, if that is better than where its pieces are.
    fn improve(&mut self, bundle: &[usize]) -> bool {
        if self.steps > MOST_STEPS {
            return false;
        }
        let saved: f64 = bundle.iter().map(|&at| -self.shift(at, self.homes[at], false)).sum();
        let (bin, added) = self.best_bin(bundle);
        // Rounding alone must move nothing.
        let is_better = added < saved * (1.0 - 1e-6);
        for &piece in bundle {
            self.settle(&[piece], if is_better { bin } else { self.homes[piece] });
        }
        is_better
    }

    /// For a bundle that is in none, with the strain that it would add.
    fn best_bin(&mut self, bundle: &[usize]) -> (usize, f64) {
        let mut bins: Vec<_> = self.bins.iter().map(|bin| bin.cost).zip(0..).collect();
        if bins.len() > CANDIDATES {
            self.steps += bins.len() / CANDIDATES;
            bins.select_nth_unstable(CANDIDATES);
            bins.truncate(CANDIDATES);
        }
        bins.sort_unstable();
        let trials = bins.into_iter().map(|(_, bin)| {
            let added: f64 = bundle.iter().map(|&piece| self.shift(piece, bin, true)).sum();
            bundle.iter().for_each(|&piece| _ = self.shift(piece, bin, false));
            (bin, added)
        });
        trials.min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default()
    }

    fn settle(&mut self, bundle: &[usize], bin: usize) {
        for &piece in bundle {
            self.shift(piece, bin, true);
            self.homes[piece] = bin;
        }
    }

    /// Puts a piece into a bin or takes it out, with what it needs. Gives the change in strain.
    fn shift(&mut self, piece: usize, bin: usize, inwards: bool) -> f64 {
        let bin = &mut self.bins[bin];
        let before = bin.cost;
        self.steps += self.pieces[piece].needs.len();
        for &needed in &self.pieces[piece].needs {
            let demands = bin.demands.entry(needed).or_default();
            *demands = if inwards { *demands + 1 } else { *demands - 1 };
            if *demands != u32::from(inwards) {
                continue;
            }
            let Piece { rules, scans, cost, .. } = &self.pieces[needed];
            bin.cost = if inwards { bin.cost + cost } else { bin.cost - cost };
            for &index in scans {
                let (scan, held) = (&self.workload.scans[index], &mut bin.scanned[index]);
                bin.cost -= scan.cost_for(*held);
                *held = if inwards { *held + rules.len() } else { *held - rules.len() };
                bin.cost += scan.cost_for(*held);
            }
        }
        (bin.cost as f64).powi(POWER) - (before as f64).powi(POWER)
    }
}
