//! Clues that are kept for prefilters to come. Choosing them again would read every rule once more.

use std::ops::Range;

use super::clue::{Choice, Clue};

/// Rules with their choices, in two allocations.
pub struct Kept {
    /// A choice without its bytes, its rule, and where its bytes end.
    choices: Box<[(Choice<'static>, u32, u32)]>,
    bytes: Box<[u8]>,
}

impl Kept {
    pub fn new(choices: &[(Choice, u32)]) -> Self {
        let mut bytes = Vec::new();
        let keep = |&(choice, rule): &(Choice, u32)| {
            if let Clue::At(_, own) | Clue::Within { bytes: own, .. } = choice.clue {
                bytes.extend_from_slice(own);
            }
            (with_bytes(choice, &[]), rule, bytes.len() as u32)
        };
        Self { choices: choices.iter().map(keep).collect(), bytes: bytes.into() }
    }

    pub fn get(&self, range: Range<u32>) -> impl Iterator<Item = (Choice<'_>, u32)> {
        let (earlier, own) = self.choices[..range.end as usize].split_at(range.start as usize);
        let mut start = earlier.last().map_or(0, |&(.., end)| end);
        own.iter().map(move |&(choice, rule, end)| {
            let start = std::mem::replace(&mut start, end);
            (with_bytes(choice, &self.bytes[start as usize..end as usize]), rule)
        })
    }

    pub fn memory(&self) -> usize {
        size_of_val(&*self.choices) + self.bytes.len()
    }
}

fn with_bytes<'a>(Choice { clue, worth, guard }: Choice, bytes: &'a [u8]) -> Choice<'a> {
    let clue = match clue {
        Clue::Always => Clue::Always,
        Clue::Length(length) => Clue::Length(length),
        Clue::At(place, _) => Clue::At(place, bytes),
        Clue::Within { nocase, end, .. } => Clue::Within { bytes, nocase, end },
    };
    Choice { clue, worth, guard }
}
