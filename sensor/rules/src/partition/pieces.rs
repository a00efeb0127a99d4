//! Gathers rules that are alike into pieces, so that the search for shards has few things to move.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::{Workload, runs_everywhere};
use crate::RuleSet;
use crate::dependencies::Dependencies;

/// No piece of several rules is more than one part in so many of all the work, or of four for each shard.
const FINENESS: u64 = 256;
/// Steps in all for following dependencies. Beyond them, the cost of silent copies is overlooked.
const MOST_STEPS: usize = 2_000_000;

/// Rules that are in the same scan groups and use the same variables. They alert in one shard.
#[derive(Default)]
pub struct Piece {
    pub rules: Vec<usize>,
    pub scans: Vec<usize>,
    /// Of verifying its rules.
    pub cost: u64,
    /// That, and its even share of its scan groups.
    weight: u64,
    /// The pieces that a shard must run for its sake, itself included.
    pub needs: Vec<usize>,
    pub runs_everywhere: bool,
}

pub fn cut(
    set: &RuleSet,
    workload: &Workload,
    dependencies: &Dependencies,
    shards: usize,
) -> (Vec<Piece>, Vec<usize>) {
    let mut scans_of = vec![Vec::new(); set.rules().len()];
    for (index, scan) in workload.scans.iter().enumerate() {
        scan.rules.iter().for_each(|&rule| scans_of[rule].push(index));
    }
    let share = |&scan: &usize| workload.scans[scan].cost / workload.scans[scan].rules.len() as u64;
    let heaviest = workload.total() / FINENESS.max(4 * shards as u64);

    let (mut pieces, mut open) = (Vec::<Piece>::new(), HashMap::new());
    let mut piece_of = Vec::with_capacity(scans_of.len());
    for (index, (rule, scans)) in set.rules().iter().zip(&scans_of).enumerate() {
        let (cost, runs_everywhere) = (workload.rules[index], runs_everywhere(rule));
        let weight = cost + scans.iter().map(share).sum::<u64>();
        let likeness =
            (scans, dependencies.variables(index), dependencies.is_writer(index), runs_everywhere);
        let at = open.entry(likeness).or_insert(pieces.len());
        if pieces.get(*at).is_none_or(|piece| piece.weight + weight > heaviest) {
            *at = pieces.len();
            pieces.push(Piece { scans: scans.clone(), runs_everywhere, ..Piece::default() });
        }
        let piece = &mut pieces[*at];
        piece.rules.push(index);
        (piece.cost, piece.weight) = (piece.cost + cost, piece.weight + weight);
        piece_of.push(*at);
    }

    let mut steps = 0;
    for (index, Piece { rules, needs, .. }) in pieces.iter_mut().enumerate() {
        needs.push(index);
        if steps < MOST_STEPS && !dependencies.variables(rules[0]).is_empty() {
            let mut visited = dependencies.nothing_visited();
            dependencies.visit_writers(rules[0], &mut visited, |rule| needs.push(piece_of[rule]));
            steps += needs.len() + visited.variables() / 64;
            needs.sort_unstable();
            needs.dedup();
        }
    }
    (pieces, piece_of)
}

/// The sets of pieces that are worth moving as one, since a shard saves little until all of them have left it.
pub struct Bundles {
    /// Each piece is in one: with the rest of its scan groups or, if it is in none, of its family.
    pub natural: Vec<Vec<usize>>,
    /// Families, their parts by scan group, and single pieces.
    pub finer: Vec<Vec<usize>>,
}

impl Bundles {
    pub fn of(pieces: &[Piece], piece_of: &[usize], dependencies: &Dependencies) -> Self {
        // The first rule of a piece stands for it: all of them are in one family, or each is alone.
        let mut family_of = vec![0; pieces.len()];
        for family in dependencies.families() {
            family.iter().for_each(|&rule| family_of[piece_of[rule]] = family[0]);
        }
        let scans = |piece: usize| &pieces[piece].scans;
        let natural = gather(pieces, |at| (scans(at), scans(at).is_empty().then(|| family_of[at])));
        let mut finer = gather(pieces, |piece| family_of[piece]);
        finer.extend(gather(pieces, |piece| (family_of[piece], scans(piece))));
        finer.retain(|bundle| bundle.len() > 1);
        finer.extend(gather(pieces, |piece| piece));
        Self { natural, finer }
    }
}

/// The heaviest first.
fn gather<K: Ord>(pieces: &[Piece], key: impl Fn(usize) -> K) -> Vec<Vec<usize>> {
    let mut bundles: BTreeMap<K, Vec<usize>> = BTreeMap::new();
    (0..pieces.len()).for_each(|piece| bundles.entry(key(piece)).or_default().push(piece));
    let mut bundles: Vec<_> = bundles.into_values().collect();
    bundles.sort_by_cached_key(|bundle| {
        Reverse(bundle.iter().map(|&piece| pieces[piece].weight).sum::<u64>())
    });
    bundles
}
