//! Sorts patterns into the eight buckets of a filter whose tables have a bit for each.

use crate::qgram::Member;
use crate::qgram::confirm::{Candidates, Key};
use crate::qgram::rarity::Rarity;
use crate::qgram::shape::Piece;

/// The most bytes of a piece.
pub const WIDTH: usize = 4;
pub const BUCKETS: usize = 8;

/// Makes as few filters as hold `members`, with at most `capacity` in each.
pub fn divide<T>(
    members: &[Member<'_>],
    rarity: &Rarity,
    capacity: usize,
    filter: impl Fn(&[Piece<'_>]) -> T,
) -> Vec<T> {
    let mut profile = Vec::new();
    let mut pieces: Vec<_> =
        members.iter().map(|&member| (member, choose(member, rarity, &mut profile))).collect();
    // Neighbours share a bucket, where like pieces set fewer bits, and a short one blunts the tests of all.
    pieces.sort_by_key(|&piece| (bytes_of(piece).len(), bytes_of(piece)));
    // A filter's candidates are keyed by its shortest piece, and one byte is too poor a key to share.
    let parts = pieces.chunk_by(|&a, &b| (bytes_of(a).len() == 1) == (bytes_of(b).len() == 1));
    let even =
        parts.flat_map(|part| part.chunks(part.len().div_ceil(part.len().div_ceil(capacity))));
    even.map(filter).collect()
}

/// For the pieces of one filter.
pub fn candidates(pieces: &[Piece<'_>]) -> Candidates {
    Candidates::new(Key::new(bytes_of(pieces[0]).len(), 4 * pieces.len()), pieces)
}

/// Each piece of one filter, whether its case is ignored, and the bit of its bucket.
pub fn assign<'a>(pieces: &[Piece<'a>]) -> impl Iterator<Item = (&'a [u8], bool, u8)> {
    split(pieces).into_iter().enumerate().flat_map(|(bucket, pieces)| {
        pieces
            .iter()
            .map(move |&piece @ ((_, _, nocase), _)| (bytes_of(piece), nocase, 1 << bucket))
    })
}

/// The forms in which a byte matches.
pub fn cases(byte: u8, nocase: bool) -> [u8; 2] {
    if nocase { [byte.to_ascii_lowercase(), byte.to_ascii_uppercase()] } else { [byte; 2] }
}

/// The offset of the rarest piece that is not one byte repeated, or of the first piece if the whole pattern is.
fn choose((_, bytes, nocase): Member<'_>, rarity: &Rarity, profile: &mut Vec<i32>) -> usize {
    let differ = |&[a, b]: &[u8; 2]| if nocase { !a.eq_ignore_ascii_case(&b) } else { a != b };
    let varies = |&offset: &usize| bytes[offset..][..WIDTH].array_windows().any(differ);
    rarity.profile(bytes, profile);
    let rarest = (0..profile.len()).filter(varies).max_by_key(|&offset| profile[offset]);
    rarest
        .or_else(|| (profile.len()..(bytes.len() + 1).saturating_sub(WIDTH)).find(varies))
        .unwrap_or(0)
}

fn bytes_of<'a>(((_, bytes, _), offset): Piece<'a>) -> &'a [u8] {
    &bytes[offset..bytes.len().min(offset + WIDTH)]
}

/// Splits sorted pieces into at most eight runs, each of pieces of one length.
fn split<'a, 'b>(pieces: &'a [Piece<'b>]) -> Vec<&'a [Piece<'b>]> {
    let runs = pieces.chunk_by(|&a, &b| bytes_of(a).len() == bytes_of(b).len());
    let mut shares: Vec<_> = runs.map(|run| (run, 1)).collect();
    // The share of random bytes that would pass the tables of a run spread over `count` buckets.
    let leak = |run: &[_], count: usize| {
        let tables = 2 * bytes_of(run[0]).len() as i32 - 1;
        count as f64 * (run.len() as f64 / count as f64 / 64.0).powi(tables)
    };
    for _ in shares.len()..BUCKETS {
        let gain = |&(run, count): &(_, usize)| leak(run, count) - leak(run, count + 1);
        shares
            .iter_mut()
            .max_by(|a, b| gain(a).total_cmp(&gain(b)))
            .expect("a filter is never empty")
            .1 += 1;
    }
    shares.into_iter().flat_map(|(run, count)| run.chunks(run.len().div_ceil(count))).collect()
}
