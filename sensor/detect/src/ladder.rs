//! A rule taken apart for `weir rules why`: one rung for each thing that it asks, each with all
//! before it. The rungs are signatures like any other, so they see just what the rule sees.

use std::sync::Arc;

use weir_app::FieldId;
use weir_rules::{Action, Dialect, Keyword, Rule, RuleId, RuleSet, State};
use weir_wire::Direction::ToServer;

use crate::cause::Result;
use crate::check::{Check, Source, View};
use crate::parse::{Parser, Parts};
use crate::program::Op;
use crate::program::content::Content;
use crate::scope::Scope;
use crate::signature::{Kind, Signature};

/// The generator of the rungs' ids.
const GID: u32 = u32::MAX;
/// These test nothing, and a rung must have no effect.
const EFFECTS: [&str; 5] =
    ["filestore", "bypass", "config", Keyword::PASS_SCOPE, Keyword::TRANSACTIONAL];
const PLACING: [&str; 6] = ["offset", "depth", "distance", "within", "startswith", "endswith"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Every packet passes it.
    Packet,
    Transport,
    Addresses,
    Ports,
    Protocol,
    Direction,
    Keyword {
        /// The positions in [`Rule::keywords`] of a test with its buffer and modifiers.
        span: std::ops::Range<usize>,
        /// What it reads, if that is bytes.
        buffer: Option<String>,
        /// It reads on from the match before it.
        is_relative: bool,
    },
    Flowbit(usize),
    Flowint(usize),
}

/// What a hit of a rung says about a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Passed,
    /// The same, but in a stream.
    PassedInStream,
    /// The steps before it passed, and the hit's payload is what this one was shown.
    Saw,
    /// Its content is there, if the place does not matter.
    Elsewhere,
    /// Its content is there, if case does not matter.
    InOtherCase,
}

const SIGNS: [Sign; 5] = {
    use Sign::*;
    [Passed, PassedInStream, Saw, Elsewhere, InOtherCase]
};

impl Sign {
    /// The step that a hit speaks of, unless it is an ordinary rule's.
    pub fn of(id: RuleId) -> Option<(usize, Self)> {
        let sid = id.sid as usize;
        (id.gid == GID).then(|| (sid / SIGNS.len(), SIGNS[sid % SIGNS.len()]))
    }
}

pub(crate) struct Ladder<'a, 'b> {
    parser: &'a mut Parser<'b>,
    /// The rule, with no effect and no state.
    plain: Rule,
    whole: Parts,
    pub steps: Vec<Step>,
    pub rungs: Vec<Parts>,
}

impl<'a, 'b> Ladder<'a, 'b> {
    pub fn of(rule: &Rule, parser: &'a mut Parser<'b>) -> Result<Self> {
        let whole = parser.parse(rule, false)?;
        let mut plain = rule.clone();
        (plain.state, plain.action, plain.noalert) = (Arc::default(), Action::Alert, false);
        let mut ladder = Self { parser, plain, whole, steps: Vec::new(), rungs: Vec::new() };
        ladder.add_header()?;
        ladder.add_keywords()?;
        ladder.add_state(&rule.state)?;
        Ok(ladder)
    }

    fn id(&self, sign: Sign) -> RuleId {
        RuleId { gid: GID, sid: (self.steps.len() * SIGNS.len() + sign as usize) as u32 }
    }

    fn add_header(&mut self) -> Result<()> {
        let mut any = RuleSet::parse("alert ip any any -> any any (sid:1;)").rules()[0].clone();
        let everywhere = any.source.clone();
        let first = self.whole.1.as_ref().filter(|_| self.is_transactional());
        let direction = Scope::clone(&first.unwrap_or(&self.whole.0).scope);
        let protocol = direction.either_way();
        let ports = protocol.of_any_application();
        let mut addresses = ports.clone();
        addresses.source.ports = everywhere.ports.clone();
        addresses.destination.ports = everywhere.ports.clone();
        let mut transport = addresses.clone();
        (transport.source, transport.destination) = (everywhere.clone(), everywhere);
        for (step, scope) in [
            (Step::Packet, Scope::of(&any)?),
            (Step::Transport, transport),
            (Step::Addresses, addresses),
            (Step::Ports, ports),
            (Step::Protocol, protocol),
            (Step::Direction, direction),
        ] {
            let scope = Arc::new(scope);
            // A flow's protocol may show only at its end, when there is no packet.
            for (sign, kind) in [(Sign::Passed, Kind::Packet), (Sign::PassedInStream, Kind::Stream)]
            {
                any.id = self.id(sign);
                let (rung, _) = self.parser.parse(&any, false)?;
                self.rungs.push((Signature { scope: scope.clone(), kind, ..rung }, None));
            }
            self.steps.push(step);
        }
        Ok(())
    }

    fn is_transactional(&self) -> bool {
        self.plain.keywords().any(|keyword| keyword.name == Keyword::TRANSACTIONAL)
    }

    /// These keywords, tested where and when the whole rule is.
    fn rung(&mut self, sign: Sign, keywords: &[Keyword]) -> Result<Parts> {
        let tests = keywords.iter().copied().filter(|keyword| !EFFECTS.contains(&keyword.name));
        let mut rule = self.plain.with_keywords(tests.clone());
        rule.id = self.id(sign);
        let (whole, request) = (&self.whole.0, &self.whole.1);
        if let (true, Some(request)) = (self.is_transactional(), request) {
            let arrow = Keyword { name: Keyword::TRANSACTIONAL, argument: "" };
            if let Ok(both) = self.parser.parse(&rule.with_keywords(tests.chain([arrow])), false) {
                return Ok(both);
            }
            let (half, _) = self.parser.parse(&rule, false)?;
            let asks = half.checks.iter().all(|check| check.has_direction(ToServer));
            let scope = if asks { request } else { whole }.scope.clone();
            return Ok((Signature { scope, ..half }, None));
        }
        let (part, companion) = self.parser.parse(&rule, false)?;
        let kind = if whole.kind == Kind::Transaction { part.kind } else { whole.kind };
        let companion = companion.zip(request.as_ref());
        let companion = companion.map(|(own, its)| Signature { scope: its.scope.clone(), ..own });
        Ok((Signature { scope: whole.scope.clone(), kind, ..part }, companion))
    }

    fn add_keywords(&mut self) -> Result<()> {
        let rule = self.plain.clone();
        let keywords: Vec<_> = rule.keywords().collect();
        let mut start = 0;
        for end in 1..=keywords.len() {
            if keywords.get(end).is_some_and(|next| modifies(next.name, rule.dialect)) {
                continue;
            }
            // A sticky buffer does not compile without the test behind it.
            let Ok(rung) = self.rung(Sign::Passed, &keywords[..end]) else { continue };
            self.rungs.push(rung);
            self.add_hints(&keywords[..start], &keywords[start..end]);
            let (buffer, is_relative) = self.add_witness(&keywords[..end], start)?.unzip();
            let is_relative = is_relative.unwrap_or(false);
            self.steps.push(Step::Keyword { span: start..end, buffer, is_relative });
            start = end;
        }
        Ok(())
    }

    fn add_hints(&mut self, before: &[Keyword], own: &[Keyword]) {
        let is_wanted =
            |keyword: &Keyword| keyword.name == "content" && keyword.argument.starts_with('"');
        if !own.iter().any(is_wanted) {
            return;
        }
        let unplaced = own.iter().copied().filter(|keyword| !PLACING.contains(&keyword.name));
        let caseless = own.iter().copied().chain([Keyword { name: "nocase", argument: "" }]);
        let variants: [(_, Vec<_>); 2] =
            [(Sign::Elsewhere, unplaced.collect()), (Sign::InOtherCase, caseless.collect())];
        for (sign, variant) in variants {
            if let Ok(rung) = self.rung(sign, &[before, &variant].concat()) {
                self.rungs.push(rung);
            }
        }
    }

    /// The keywords from `start` on give way to one that reports their buffer. Returns its name,
    /// and whether they are relative.
    fn add_witness(
        &mut self,
        keywords: &[Keyword],
        start: usize,
    ) -> Result<Option<(String, bool)>> {
        let (mut before, earlier_part) = self.rung(Sign::Saw, &keywords[..start])?;
        let (mut after, later_part) = self.rung(Sign::Saw, keywords)?;
        if self.is_transactional() {
            (before, after) = changed_half((before, earlier_part), (after, later_part));
        }
        let is_old = |check: &&Check| before.checks.iter().any(|old| shape(old) == shape(check));
        let (view, is_relative) = match after.checks.iter().find(|check| !is_old(check)) {
            Some(Check::Buffer { view, ops }) => {
                (view.clone(), ops.last().is_some_and(Op::is_relative))
            }
            None if after.payload_bounds() != before.payload_bounds() => {
                (View::of(Source::Payload).into(), false)
            }
            _ => return Ok(None),
        };
        let name = match view.source {
            Source::Payload => "the payload",
            Source::Header(_) => "the header",
            Source::App(buffer) | Source::Part(buffer, _) => buffer.spec().name,
        };
        let witness = Op::Witness { relative: is_relative };
        let mut checks = before.checks.into_vec();
        let earlier = checks.iter_mut().rev().find_map(|check| match check {
            Check::Buffer { view: own, ops } if *own == view => Some(ops),
            _ => None,
        });
        match earlier {
            Some(ops) => *ops = std::mem::take(ops).into_iter().chain([witness]).collect(),
            None => checks.push(Check::Buffer { view, ops: [witness].into() }),
        }
        let mut extras = before.extras.unwrap_or_default();
        extras.is_witness = true;
        let (checks, extras) = (checks.into(), Some(extras));
        let established = before.established;
        self.rungs.push((Signature { checks, extras, established, reports: true, ..after }, None));
        Ok(Some((name.to_owned(), is_relative)))
    }

    fn add_state(&mut self, state: &State) -> Result<()> {
        let bits = state.flowbits.iter().enumerate().filter(|(_, bit)| bit.op.is_test());
        let numbers = state.flowints.iter().enumerate().filter(|(_, number)| number.op.is_test());
        let steps =
            bits.map(|(at, _)| Step::Flowbit(at)).chain(numbers.map(|(at, _)| Step::Flowint(at)));
        let rule = self.plain.clone();
        let keywords: Vec<_> = rule.keywords().collect();
        for step in steps {
            let tests = Arc::make_mut(&mut self.plain.state);
            match step {
                Step::Flowbit(at) => tests.flowbits.push(state.flowbits[at].clone()),
                Step::Flowint(at) => tests.flowints.push(state.flowints[at].clone()),
                _ => {}
            }
            let rung = self.rung(Sign::Passed, &keywords)?;
            self.rungs.push(rung);
            self.steps.push(step);
        }
        Ok(())
    }
}

/// Of two rungs of a `=>` rule, the request or the response, whichever the later one adds to.
fn changed_half(before: Parts, after: Parts) -> (Signature, Signature) {
    let halves = |(one, other): Parts| [Some(one), other].into_iter().flatten();
    let size = |half: &Signature| -> usize {
        half.checks.iter().filter_map(shape).map(|(_, size)| size).sum()
    };
    let mut earlier: Vec<_> = halves(before).collect();
    let mut later: Vec<_> = halves(after).collect();
    let is_old = |half: &Signature| {
        earlier.iter().any(|old| old.scope == half.scope && size(old) == size(half))
    };
    let after = later.swap_remove(later.iter().position(|half| !is_old(half)).unwrap_or(0));
    let same = earlier.iter().position(|old| old.scope == after.scope);
    let mut before = earlier.swap_remove(same.unwrap_or(0));
    let is_kept = |check: &Check| same.is_some() && shape(check).is_some();
    before.checks = before.checks.into_iter().filter(is_kept).collect();
    before.extras = None;
    (before, after)
}

fn modifies(name: &str, dialect: Dialect) -> bool {
    Content::is_modifier(name)
        || name == "rawbytes"
        || dialect == Dialect::Suricata && FieldId::from_modifier(name).is_some()
}

/// Equal for a check to which nothing was added.
fn shape(check: &Check) -> Option<(&View, usize)> {
    let Check::Buffer { view, ops } = check else { return None };
    let is_anchored = |op: &Op| matches!(op, Op::Content(content) if content.ends_with);
    Some((view, ops.iter().map(|op| op.memory() + usize::from(is_anchored(op))).sum()))
}
