//! `content` and the modifiers that place it.

use std::ops::Range;

use weir_matcher::Needle;

use super::Block;
use super::variable::{Names, Operand, Values};
use crate::cause::{Cause, Result};
use crate::rarity;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Anywhere,
    /// `offset` and `depth` count from the start of the buffer.
    Start,
    /// `distance` and `within` count from the cursor.
    Cursor,
}

pub struct Content {
    pub bytes: Box<[u8]>,
    pub negated: bool,
    pub nocase: bool,
    pub ends_with: bool,
    /// The rule's writer chose it for the prefilter.
    pub fast_pattern: bool,
    origin: Origin,
    /// The indices of the bytes that the search looks for first.
    rarest: [u8; 2],
    skip: Operand,
    span: Option<Operand>,
}

impl Content {
    pub fn new(bytes: Vec<u8>, negated: bool) -> Result<Self> {
        let rarest_but = |taken: Option<u8>| {
            let others = bytes.iter().zip(0..=u8::MAX).filter(|&(_, index)| Some(index) != taken);
            others.max_by_key(|&(&byte, _)| rarity::of_byte(byte)).map(|(_, index)| index)
        };
        let first = rarest_but(None).ok_or(Cause::Misplaced("an empty content says nothing"))?;
        let rarest = [first, rarest_but(Some(first)).unwrap_or(first)];
        Ok(Self {
            bytes: bytes.into(),
            negated,
            nocase: false,
            ends_with: false,
            fast_pattern: false,
            origin: Origin::Anywhere,
            rarest,
            skip: Operand::Fixed(0),
            span: None,
        })
    }

    pub fn is_modifier(name: &str) -> bool {
        matches!(
            name,
            "nocase" | "offset" | "depth" | "distance" | "within" | "startswith" | "endswith"
        ) || name.starts_with("fast_pattern")
    }

    pub fn modify(&mut self, name: &str, argument: &str, names: &Names) -> Result<()> {
        match name {
            "nocase" => self.nocase = true,
            "endswith" => self.ends_with = true,
            // Which part of it serves the prefilter changes no result, and is chosen by rarity.
            "fast_pattern" | "fast_pattern_offset" | "fast_pattern_length" => {
                self.fast_pattern = true;
            }
            "startswith" => {
                self.count_from(Origin::Start)?;
                self.span = Some(Operand::Fixed(self.bytes.len().try_into().unwrap_or(i32::MAX)));
            }
            "offset" | "distance" => {
                self.count_from(if name == "offset" { Origin::Start } else { Origin::Cursor })?;
                self.skip = names.operand(argument)?;
                if name == "offset" && self.skip.fixed().is_some_and(i32::is_negative) {
                    return Err(Cause::expected("a number from 0 up", argument));
                }
            }
            "depth" | "within" => {
                self.count_from(if name == "depth" { Origin::Start } else { Origin::Cursor })?;
                let span: Operand = names.operand(argument)?;
                match span.fixed().map(i64::from) {
                    Some(span) if span < self.bytes.len() as i64 => {
                        return Err(Cause::ShorterThanContent(span, self.bytes.len()));
                    }
                    _ => self.span = Some(span),
                }
            }
            _ => return Err(Cause::UnknownKeyword(name.to_owned())),
        }
        Ok(())
    }

    fn count_from(&mut self, origin: Origin) -> Result<()> {
        if ![Origin::Anywhere, origin].contains(&self.origin) {
            return Err(Cause::AbsoluteAndRelative);
        }
        self.origin = origin;
        Ok(())
    }

    pub fn is_relative(&self) -> bool {
        self.origin == Origin::Cursor
    }

    pub fn has_depth_or_offset(&self) -> bool {
        self.origin == Origin::Start
    }

    /// If it is not found, it will not be found from a later cursor either.
    pub(super) fn is_open_ended(&self) -> bool {
        !self.is_relative() || self.span.is_none()
    }

    /// The first and last position at which it can start, given those of the cursor.
    pub fn starts(&self, cursor: (usize, Option<usize>)) -> (usize, Option<usize>) {
        let Some(skip) = self.skip.fixed() else { return (0, None) };
        let (first, last) = if self.is_relative() { cursor } else { (0, Some(0)) };
        let slack = self.span.and_then(Operand::fixed).map(|span| span as usize - self.bytes.len());
        let shift = |position: usize| position.saturating_add_signed(skip as isize);
        (shift(first), last.zip(slack).map(|(last, slack)| shift(last + slack)))
    }

    /// The part of the block that must hold the whole content.
    pub(super) fn window(&self, block: Block, cursor: usize, values: &Values) -> Range<usize> {
        // A cursor that has not moved is at the start of the body, not of this window.
        let origin =
            if self.is_relative() && cursor > 0 { cursor as i64 } else { -(block.base as i64) };
        let start = origin + self.skip.get(values);
        let length = block.bytes.len() as i64;
        let end = self.span.map_or(length, |span| start + span.get(values));
        start.max(0) as usize..end.clamp(0, length) as usize
    }

    /// Where it first starts in `window`.
    #[inline]
    pub(super) fn find(&self, block: Block, window: Range<usize>) -> Option<usize> {
        let haystack = block.bytes.get(window.clone())?;
        let last = haystack.len().checked_sub(self.bytes.len())?;
        let needle = Needle { bytes: &self.bytes, nocase: self.nocase, rarest: self.rarest };
        let found = if self.ends_with {
            (window.end == block.bytes.len() && needle.is_at(haystack, last)).then_some(last)
        } else {
            needle.find(haystack)
        };
        found.map(|start| window.start + start)
    }
}
