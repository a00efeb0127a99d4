//! The rules on application transactions, grouped by protocol, direction and buffer.

use std::ops::Range;

use hashbrown::HashMap;
use weir_app::{Protocol, Transaction};
use weir_matcher::Builder;
use weir_wire::Direction;

use crate::ScanGroup;
use crate::check::{Check, Source, View};
use crate::keyword::fact::FactTest;
use crate::prefilter::clue::{self, Choice};
use crate::prefilter::{self, Prefilter};
use crate::profile::Profiler;
use crate::program::{Block, Machine, Op};
use crate::signature::{Kind, Signature};
use crate::transform::Transformer;

/// What makes a rule a candidate.
enum Trigger<'a> {
    Fresh(&'a View, Option<Choice<'a>>),
    Event,
    Visit,
}

impl<'a> Trigger<'a> {
    /// A buffer that changes must be checked at every visit, so nothing after it can be the trigger.
    fn of(signature: &'a Signature) -> Self {
        let views = signature.checks.iter().filter_map(|check| match check {
            Check::Buffer { view, ops } if !matches!(view.source, Source::Header(_)) => {
                Some((view, ops))
            }
            _ => None,
        });
        let mut is_fixed = true;
        let views = views.take_while(|(view, _)| std::mem::replace(&mut is_fixed, !view.changes()));
        // Nor can one whose absence will do.
        let views = views.filter(|(_, ops)| !Op::allow_absence(ops));
        let choices = views.map(|(view, ops)| (view, choose(view, ops)));
        match (
            choices.max_by_key(|(_, choice)| choice.map(|choice| choice.worth)),
            &signature.checks[0],
        ) {
            (Some((view, choice)), _) => Self::Fresh(view, choice),
            (None, Check::Fact(fact))
                if signature.checks.len() == 1 && matches!(**fact, FactTest::Event(_)) =>
            {
                Self::Event
            }
            (None, _) => Self::Visit,
        }
    }
}

fn choose<'a>(view: &View, ops: &'a [Op]) -> Option<Choice<'a>> {
    let mut choice = clue::choose(ops, (0, u64::MAX), typical_length(view))?;
    if view.source.buffer().is_some_and(|buffer| buffer.spec().has_few_values) {
        choice.worth = choice.worth.min(2);
    }
    Some(choice)
}

/// The buffer whose prefilter makes `signature` a candidate, and its program there.
pub fn searched_by(signature: &Signature) -> Option<(&View, &[Op])> {
    let Trigger::Fresh(trigger, _) = Trigger::of(signature) else { return None };
    signature.checks.iter().find_map(|check| match check {
        Check::Buffer { view, ops } if std::ptr::eq(view, trigger) => Some((view, &**ops)),
        _ => None,
    })
}

pub fn typical_length(view: &View) -> usize {
    view.source.buffer().map_or(1024, |buffer| buffer.spec().typical_length)
}

struct Group {
    view: View,
    prefilter: Prefilter,
    unfiltered: Vec<u32>,
}

/// The rules for one direction of one protocol.
#[derive(Default)]
struct Table {
    groups: Vec<u32>,
    on_event: Vec<u32>,
    on_visit: Vec<u32>,
}

/// What each group and program has found in the raw bytes of the current subject. All its transactions share
/// those, and one chunk can hold thousands of pipelined requests.
#[derive(Default)]
pub struct RawFindings {
    groups: Vec<(u32, Range<usize>)>,
    rules: Vec<u32>,
    /// By the program's address.
    verdicts: HashMap<usize, bool>,
}

impl RawFindings {
    #[inline]
    pub fn clear(&mut self) {
        self.groups.clear();
        self.rules.clear();
        self.verdicts.clear();
    }

    /// Whether `ops` match one of the `raw` runs.
    pub fn matches(&mut self, machine: &mut Machine, ops: &[Op], raw: &[&[u8]]) -> bool {
        let is_repeatable = !machine.has_values() && ops.iter().all(Op::is_pure);
        let program = ops.as_ptr().addr();
        if let Some(&known) = self.verdicts.get(&program).filter(|_| is_repeatable) {
            return known;
        }
        let matches =
            raw.iter().any(|bytes| !bytes.is_empty() && machine.matches(ops, Block::whole(bytes)));
        // After a match, the rule's later checks need the values that it has set.
        if is_repeatable && !(matches && machine.has_values()) {
            self.verdicts.insert(program, matches);
        }
        matches
    }

    fn of(&mut self, group: u32, scan: impl FnOnce(&mut Vec<u32>)) -> &[u32] {
        let known = self.groups.iter().position(|&(known, _)| known == group);
        let index = known.unwrap_or_else(|| {
            let start = self.rules.len();
            scan(&mut self.rules);
            self.groups.push((group, start..self.rules.len()));
            self.groups.len() - 1
        });
        &self.rules[self.groups[index].1.clone()]
    }
}

pub struct TransactionRules {
    groups: Vec<Group>,
    tables: Vec<[Table; 2]>,
    /// By rule: whatever it waits for will make it a candidate again.
    recurs: Vec<bool>,
}

impl TransactionRules {
    pub fn new(signatures: &[Signature], builder: &Builder) -> Result<Self, weir_matcher::Error> {
        let tables = Protocol::ALL.iter().map(|_| Default::default()).collect();
        let mut rules = Self { groups: Vec::new(), tables, recurs: vec![false; signatures.len()] };
        let mut members: HashMap<(&View, Direction), Vec<_>> = HashMap::new();
        for (signature, index) in
            signatures.iter().zip(0..).filter(|(signature, _)| signature.kind == Kind::Transaction)
        {
            let trigger = Trigger::of(signature);
            rules.recurs[index as usize] =
                !matches!(trigger, Trigger::Fresh(view, _) if !view.changes());
            for direction in Direction::BOTH
                .into_iter()
                .filter(|&direction| signature.scope.has_direction(direction))
            {
                let tables = rules.tables_for(direction, |app| signature.scope.has_app(app));
                match trigger {
                    Trigger::Fresh(view, clue) => {
                        members.entry((view, direction)).or_default().push((clue, index))
                    }
                    Trigger::Event => tables.for_each(|table| table.on_event.push(index)),
                    Trigger::Visit => tables.for_each(|table| table.on_visit.push(index)),
                }
            }
        }
        for ((view, direction), members) in members {
            let number = rules.groups.len() as u32;
            let concerns = |app| {
                view.source.buffer().is_none_or(|buffer| buffer.protocols().contains(&app))
                    && members.iter().any(|&(_, rule)| signatures[rule as usize].scope.has_app(app))
            };
            rules.tables_for(direction, concerns).for_each(|table| table.groups.push(number));
            let clues: Vec<_> =
                members.iter().filter_map(|&(clue, rule)| Some((clue?, rule))).collect();
            rules.groups.push(Group {
                view: view.clone(),
                prefilter: Prefilter::new(&clues, typical_length(view), builder)?,
                unfiltered: members
                    .iter()
                    .filter(|(clue, _)| clue.is_none())
                    .map(|&(_, rule)| rule)
                    .collect(),
            });
        }
        Ok(rules)
    }

    fn tables_for(
        &mut self,
        direction: Direction,
        concerns: impl Fn(Protocol) -> bool,
    ) -> impl Iterator<Item = &mut Table> {
        let tables =
            self.tables.iter_mut().zip(Protocol::ALL).filter(move |&(_, &app)| concerns(app));
        tables.map(move |(pair, _)| &mut pair[direction.index()])
    }

    /// Appends the rules that what is new in `transaction`, or its `raw` bytes, might advance.
    pub fn scan(
        &self,
        transaction: &Transaction,
        (raw, in_raw): (&[&[u8]], &mut RawFindings),
        scratch: &mut prefilter::Scratch,
        transformer: &mut Transformer,
        profiler: &mut Profiler,
        rules: &mut Vec<u32>,
    ) {
        let table = &self.tables[transaction.protocol.index()][transaction.direction.index()];
        rules.extend_from_slice(&table.on_visit);
        if !transaction.events.is_empty() {
            rules.extend_from_slice(&table.on_event);
        }
        for &number in &table.groups {
            let group = &self.groups[number as usize];
            let (start, mut is_present) = (profiler.now(), false);
            if matches!(group.view.source, Source::Payload) {
                is_present = !raw.is_empty();
                rules.extend_from_slice(in_raw.of(number, |rules| {
                    raw.iter().for_each(|bytes| {
                        group.prefilter.scan(Block::whole(bytes), scratch, rules)
                    });
                }));
            } else if group.view.is_fresh(transaction) {
                group.view.any_in(transaction, transformer, |block| {
                    group.prefilter.scan(block, scratch, rules);
                    is_present = true;
                    false
                });
            }
            if is_present {
                rules.extend_from_slice(&group.unfiltered);
                profiler
                    .count_scan(start, || ScanGroup::of_view(&group.view, transaction.direction));
            }
        }
    }

    pub fn recurs(&self, rule: u32) -> bool {
        self.recurs[rule as usize]
    }

    pub fn memory(&self) -> usize {
        self.recurs.len()
            + self
                .groups
                .iter()
                .map(|group| size_of::<Group>() + group.prefilter.memory())
                .sum::<usize>()
    }
}
