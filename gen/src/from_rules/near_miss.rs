//! Changes one demand so that traffic built for it only just misses the rule.

use rand::Rng;
use rand::seq::IndexedRandom;

use super::buffer::Buffer;
use super::demands::Demands;
use super::test::{Content, Test};
use crate::Random;

/// Also gives the position in the rule of the keyword that is missed.
pub fn near_miss(demands: &Demands, random: &mut Random) -> Option<(Demands, usize)> {
    let places = demands
        .buffers
        .iter()
        .flat_map(|(&buffer, tests)| (0..tests.len()).map(move |index| (buffer, index)));
    let &(buffer, index) = places.collect::<Vec<_>>().choose(random)?;
    let mut missed = demands.clone();
    match &mut missed.buffers.get_mut(&buffer)?[index] {
        Test::Content(content) => miss(content, random),
        Test::Regex { negated, .. } | Test::DataAt { negated, .. } => *negated = !*negated,
        Test::Compare { comparison, .. } => comparison.negated = !comparison.negated,
        Test::Jump(jump) => jump.post_offset += 1,
        Test::Length(range) => {
            let beyond = range.end().checked_add(1).or(range.start().checked_sub(1))?;
            *range = beyond..=beyond;
        }
    }
    Some((missed, *demands.origins.get(&buffer)?.get(index)?))
}

fn miss(content: &mut Content, random: &mut Random) {
    let length = content.bytes.len();
    let letters: Vec<_> =
        (0..length).filter(|&at| content.bytes[at].is_ascii_alphabetic()).collect();
    match (random.random_range(0..4), content.depth, content.within) {
        _ if content.negated => content.negated = false,
        (0 | 1, Some(depth), _) => {
            (content.offset, content.depth) =
                ((content.offset + depth + 1).saturating_sub(length), Some(length))
        }
        (0 | 1, _, Some(within)) => {
            content.distance =
                Some(content.distance.unwrap_or(0) + within as i64 + 1 - length as i64);
            content.within = Some(length);
        }
        (0, ..) if content.ends => content.bytes.push(b'x'),
        (2, ..)
            if !content.nocase
                && let Some(&at) = letters.choose(random) =>
        {
            content.bytes[at] ^= 0x20
        }
        _ => {
            let byte = &mut content.bytes[letters.choose(random).copied().unwrap_or(length - 1)];
            *byte = if byte.eq_ignore_ascii_case(&b'q') { b'z' } else { b'q' };
        }
    }
}

/// Respells the caseless contents, which must make no difference.
pub fn change_case(demands: &mut Demands, random: &mut Random) {
    let free_text = |buffer| {
        matches!(
            buffer,
            Buffer::Uri | Buffer::Query | Buffer::File | Buffer::RequestBody | Buffer::ServerName
        )
    };
    for test in demands
        .buffers
        .iter_mut()
        .filter(|(buffer, _)| free_text(**buffer))
        .flat_map(|(_, tests)| tests)
    {
        if let Test::Content(Content { nocase: true, bytes, .. }) = test {
            bytes
                .iter_mut()
                .filter(|byte| byte.is_ascii_alphabetic() && random.random())
                .for_each(|byte| *byte ^= 0x20);
        }
    }
}
