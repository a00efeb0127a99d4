//! The payload keywords of one buffer, as a flat program that moves a cursor and can backtrack.

pub mod asn1;
pub mod base64;
pub mod ber;
pub mod bytes;
pub mod content;
pub mod entropy;
pub mod length;
pub mod pcre;
pub mod regex;
pub mod variable;

use weir_app::Value;

use self::asn1::Asn1;
use self::base64::Base64Decode;
use self::ber::Ber;
use self::bytes::{ByteExtract, ByteJump, ByteMath, ByteTest};
use self::content::Content;
use self::entropy::Entropy;
use self::length::{IsDataAt, Size};
use self::pcre::Pcre;
use self::regex::MatchSpace;
use self::variable::Values;
use crate::lists::{DatasetTest, Lookups};
use crate::marks::Taken;

/// The most occurrences that one rule may try in one buffer.
const STEP_LIMIT: u32 = 3000;

pub enum Op {
    Content(Content),
    Pcre(Box<Pcre>),
    ByteTest(Box<ByteTest>),
    ByteJump(Box<ByteJump>),
    ByteExtract(Box<ByteExtract>),
    ByteMath(Box<ByteMath>),
    IsDataAt(IsDataAt),
    Size(Size),
    Base64(Box<Base64Decode>),
    Ber(Ber),
    Asn1(Box<Asn1>),
    Entropy(Box<Entropy>),
    /// The rule also matches without the buffer. With it, only if `or_else` leaves that to the rest.
    Absent {
        or_else: bool,
    },
    Dataset(Box<DatasetTest>),
    /// Notes the buffer, or what follows the cursor, for `weir rules why`.
    Witness {
        relative: bool,
    },
}

impl Op {
    /// Whether the outcome depends on where the keyword before left the cursor.
    pub fn is_relative(&self) -> bool {
        match self {
            Self::Content(content) => content.is_relative(),
            Self::Pcre(pcre) => pcre.relative,
            Self::ByteTest(test) => test.field.relative,
            Self::ByteJump(jump) => jump.field.relative,
            Self::ByteExtract(extract) => extract.field.relative,
            Self::ByteMath(math) => math.field.relative,
            Self::IsDataAt(at) => at.relative,
            Self::Size(size) => size.relative,
            Self::Base64(decode) => decode.relative,
            Self::Ber(_) => true,
            Self::Asn1(test) => test.relative,
            Self::Dataset(_) | Self::Entropy(_) | Self::Absent { .. } => false,
            Self::Witness { .. } => false,
        }
    }

    /// Whether it reads nothing but the bytes and the rule's variables, and writes only those variables.
    pub fn is_pure(&self) -> bool {
        match self {
            Self::Pcre(pcre) => !pcre.has_captures(),
            Self::Base64(decode) => decode.ops.iter().all(Self::is_pure),
            Self::Dataset(_) | Self::Entropy(_) | Self::Witness { .. } => false,
            _ => true,
        }
    }

    pub fn allow_absence(ops: &[Self]) -> bool {
        ops.iter().any(|op| matches!(op, Self::Absent { .. }))
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Content(content) => content.bytes.len(),
                Self::Pcre(pcre) => size_of::<Pcre>() + pcre.regex.pattern().len(),
                Self::ByteTest(_)
                | Self::ByteJump(_)
                | Self::ByteExtract(_)
                | Self::ByteMath(_) => size_of::<ByteMath>(),
                Self::Dataset(_) => size_of::<DatasetTest>(),
                Self::Base64(decode) => decode.ops.iter().map(Self::memory).sum(),
                Self::Asn1(_) | Self::Entropy(_) => size_of::<Entropy>(),
                Self::Absent { .. } => 0,
                Self::IsDataAt(_) | Self::Size(_) | Self::Ber(_) => 0,
                Self::Witness { .. } => 0,
            }
    }

    pub fn moves_cursor(&self) -> bool {
        match self {
            Self::Content(content) => !content.negated,
            Self::Pcre(pcre) => !pcre.negated,
            Self::Dataset(_) => false,
            Self::Asn1(_) | Self::Entropy(_) | Self::Absent { .. } => false,
            Self::ByteJump(_) | Self::ByteExtract(_) | Self::ByteMath(_) | Self::Ber(_) => true,
            Self::ByteTest(_) | Self::IsDataAt(_) | Self::Size(_) | Self::Base64(_) => false,
            Self::Witness { .. } => false,
        }
    }
}

/// A whole buffer, or a window onto a body.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub bytes: &'a [u8],
    /// How much of the body lies before `bytes`.
    pub base: usize,
    /// Nothing follows `bytes`.
    pub complete: bool,
}

impl<'a> Block<'a> {
    pub fn whole(bytes: &'a [u8]) -> Self {
        Self { bytes, base: 0, complete: true }
    }
}

impl<'a> From<Value<'a>> for Block<'a> {
    fn from(Value { bytes, offset, complete }: Value<'a>) -> Self {
        Self { bytes, base: offset as usize, complete }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Match,
    /// A later occurrence of an earlier pattern might still match.
    Retry,
    Never,
}

/// Runs programs. One per worker.
#[derive(Default)]
pub struct Machine {
    /// Kept from one buffer of a rule to the next.
    values: Values,
    steps: u32,
    space: MatchSpace,
    decoded: Vec<u8>,
    /// Made for the first rule that captures.
    space_for_groups: Option<MatchSpace>,
    /// What the current rule has captured or measured. It counts once the whole rule has matched.
    pub taken: Vec<Taken>,
    pub lookups: Lookups,
    /// By the latest [`Op::Witness`].
    pub seen: Vec<u8>,
    /// How often a program was given up at the step limit or at PCRE's.
    pub limits_reached: u64,
}

impl Machine {
    pub fn matches(&mut self, ops: &[Op], block: Block) -> bool {
        self.steps = 0;
        self.lookups.begin_run();
        let matches = self.run(ops, block, 0) == Outcome::Match;
        if !matches {
            self.lookups.undo_run();
        }
        matches
    }

    /// Whether the current rule has set a variable.
    pub fn has_values(&self) -> bool {
        self.values.in_use()
    }

    /// After a match: whether the buffer's other values are to be tried too, for the collector.
    pub fn wants_more_values(&mut self) -> bool {
        let is_cut_short = self.lookups.is_undecided() && self.lookups.is_full();
        self.limits_reached += u64::from(is_cut_short);
        self.lookups.is_undecided() && !is_cut_short
    }

    fn run(&mut self, mut ops: &[Op], block: Block, mut cursor: usize) -> Outcome {
        let bytes = block.bytes;
        while let Some((op, rest)) = ops.split_first() {
            let stay = |holds: bool| holds.then_some(cursor);
            let next = match op {
                Op::Content(content) if content.negated => {
                    stay(content.find(block, content.window(block, cursor, &self.values)).is_none())
                }
                Op::Content(content) => return self.try_content(content, rest, block, cursor),
                Op::Pcre(pcre) if pcre.negated => match self.search(pcre, bytes, cursor, 0) {
                    Ok(found) => stay(found.is_none()),
                    Err(outcome) => return outcome,
                },
                Op::Pcre(pcre) => return self.try_pcre(pcre, rest, block, cursor),
                Op::ByteTest(test) => stay(test.holds(bytes, cursor, &self.values)),
                Op::ByteJump(jump) => jump.target(bytes, cursor, &self.values),
                Op::ByteExtract(extract) => extract.store(bytes, cursor, &mut self.values),
                Op::ByteMath(math) => math.store(bytes, cursor, &mut self.values),
                Op::IsDataAt(at) => stay(at.holds(bytes, cursor, &self.values)),
                Op::Size(size) => stay(size.holds(block, cursor)),
                Op::Base64(decode) => stay(self.matches_decoded(decode, bytes, cursor)),
                Op::Dataset(test) if self.lookups.holds(test, bytes) => Some(cursor),
                Op::Dataset(_) => return Outcome::Never,
                Op::Ber(ber) => ber.target(bytes, cursor),
                Op::Asn1(test) => stay(test.holds(bytes, cursor)),
                Op::Entropy(test) => stay(self.has_entropy(test, bytes)),
                Op::Absent { or_else } => stay(*or_else),
                Op::Witness { relative } => {
                    self.seen = bytes[if *relative { cursor } else { 0 }..].to_vec();
                    Some(cursor)
                }
            };
            let Some(next) = next else { return Outcome::Retry };
            (ops, cursor) = (rest, next);
        }
        Outcome::Match
    }

    fn try_content(&mut self, content: &Content, rest: &[Op], block: Block, at: usize) -> Outcome {
        let mut window = content.window(block, at, &self.values);
        while let Some(start) = content.find(block, window.clone()) {
            if let Some(outcome) = self.continue_at(rest, block, start + content.bytes.len()) {
                return outcome;
            }
            window.start = start + 1;
        }
        if content.is_open_ended() && !self.values.in_use() {
            Outcome::Never
        } else {
            Outcome::Retry
        }
    }

    fn try_pcre(&mut self, pcre: &Pcre, rest: &[Op], block: Block, at: usize) -> Outcome {
        let mut skip = 0;
        loop {
            let (start, end) = match self.search(pcre, block.bytes, at, skip) {
                Ok(Some(found)) => found,
                Ok(None) => return Outcome::Retry,
                Err(outcome) => return outcome,
            };
            let origin = if pcre.relative { at } else { 0 };
            if let Some(outcome) = self.continue_at(rest, block, origin + end) {
                if outcome == Outcome::Match && pcre.has_captures() {
                    self.capture(pcre, &block.bytes[origin..], skip);
                }
                return outcome;
            }
            skip = start.max(skip) + 1;
        }
    }

    /// Runs what follows an occurrence. `None` asks for the next occurrence.
    fn continue_at(&mut self, rest: &[Op], block: Block, cursor: usize) -> Option<Outcome> {
        match self.run(rest, block, cursor) {
            Outcome::Retry if reads_cursor(rest) => {
                self.steps += 1;
                self.limits_reached += u64::from(self.steps == STEP_LIMIT);
                (self.steps >= STEP_LIMIT).then_some(Outcome::Never)
            }
            // Only another extracted value could change what does not read the cursor.
            Outcome::Retry if !self.values.in_use() => Some(Outcome::Never),
            outcome => Some(outcome),
        }
    }

    fn search(
        &mut self,
        pcre: &Pcre,
        bytes: &[u8],
        cursor: usize,
        skip: usize,
    ) -> Result<Option<(usize, usize)>, Outcome> {
        let subject = if pcre.relative { &bytes[cursor..] } else { bytes };
        pcre.regex.find(subject, skip, &mut self.space).map_err(|_| {
            self.limits_reached += 1;
            Outcome::Never
        })
    }

    #[cold]
    fn capture(&mut self, pcre: &Pcre, subject: &[u8], skip: usize) {
        let space = &mut self.space_for_groups;
        let space = space.get_or_insert_with(|| MatchSpace::for_groups(pcre::MOST_GROUPS));
        pcre.capture(&pcre.regex.groups(subject, skip, space), &mut self.taken);
    }

    #[inline(never)]
    fn has_entropy(&mut self, test: &Entropy, bytes: &[u8]) -> bool {
        let entropy = test.measure(bytes);
        self.taken.extend(entropy.map(|entropy| Taken::Entropy(test.name.clone(), entropy)));
        entropy.is_some()
    }

    fn matches_decoded(&mut self, decode: &Base64Decode, bytes: &[u8], cursor: usize) -> bool {
        let mut decoded = std::mem::take(&mut self.decoded);
        decode.decode(bytes, cursor, &mut decoded);
        let matched = !decoded.is_empty()
            && self.run(&decode.ops, Block::whole(&decoded), 0) == Outcome::Match;
        self.decoded = decoded;
        matched
    }

    /// Call before each rule.
    pub fn forget_values(&mut self) {
        self.values.clear();
        self.taken.clear();
        self.lookups.begin_rule();
    }
}

/// Whether `ops` look at the cursor before one of them sets it anew.
fn reads_cursor(ops: &[Op]) -> bool {
    ops.iter().find(|op| op.is_relative() || op.moves_cursor()).is_some_and(Op::is_relative)
}
