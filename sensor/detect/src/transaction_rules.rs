//! The rules on application transactions, grouped by protocol, direction and buffer.

use std::ops::Range;

use hashbrown::HashMap;
use weir_app::{Protocol, Transaction};
use weir_matcher::Builder;
use weir_wire::Direction;

use crate::ScanGroup;
use crate::check::{Check, Source, Timing, View};
use crate::keyword::fact::FactTest;
use crate::prefilter::clue::{self, Choice};
use crate::prefilter::{self, Prefilter};
use crate::profile::Profiler;
use crate::program::{Block, Machine, Op};
use crate::signature::{Kind, Signature};
use crate::transform::Transformer;

/// What makes a rule a candidate.
enum Trigger<'a> {
    Fresh(&'a View, &'a [Op], Option<Choice<'a>>),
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
        let choices = views.map(|(view, ops)| (view, ops, choose(view, ops)));
        match (
            choices.max_by_key(|(.., choice)| choice.map(|choice| choice.worth)),
            &signature.checks[0],
        ) {
            (Some((view, ops, choice)), _) => Self::Fresh(view, ops, choice),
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
    let Trigger::Fresh(view, ops, _) = Trigger::of(signature) else { return None };
    Some((view, ops))
}

pub fn typical_length(view: &View) -> usize {
    view.source.buffer().map_or(1024, |buffer| buffer.spec().typical_length)
}

struct Group {
    view: View,
    /// `None` for downloads, which share one.
    prefilter: Option<Prefilter>,
    unfiltered: Vec<u32>,
}

/// A rule with its clue.
type Member<'a> = (Option<Choice<'a>>, u32);

fn prefilter<'a>(
    members: impl IntoIterator<Item = &'a Member<'a>>,
    typical_length: usize,
    builder: &Builder,
) -> Result<Prefilter, weir_matcher::Error> {
    let clues = members.into_iter().filter_map(|&(clue, rule)| Some((clue?, rule)));
    Prefilter::new(&clues.collect::<Vec<_>>(), typical_length, builder)
}

impl Group {
    fn new(
        (view, direction): (&View, Direction),
        members: &[Member],
        builder: &Builder,
    ) -> Result<Self, weir_matcher::Error> {
        let own = || prefilter(members, typical_length(view), builder);
        let unfiltered = members.iter().filter(|(clue, _)| clue.is_none()).map(|&(_, rule)| rule);
        Ok(Self {
            view: view.clone(),
            prefilter: (!view.is_download(direction)).then(own).transpose()?,
            unfiltered: unfiltered.collect(),
        })
    }
}

/// The rules for one direction of one protocol.
#[derive(Default)]
struct Table {
    groups: Vec<(u32, Timing)>,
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
    /// For all [downloads](View::is_download), so that a body is searched once.
    downloads: Prefilter,
    tables: Vec<[Table; 2]>,
    /// By rule: whatever it waits for will make it a candidate again.
    recurs: Vec<bool>,
}

impl TransactionRules {
    pub fn new(signatures: &[Signature], builder: &Builder) -> Result<Self, weir_matcher::Error> {
        let tables = Protocol::ALL.iter().map(|_| Default::default()).collect();
        let (downloads, recurs) = (Prefilter::of_guards(&[]), vec![false; signatures.len()]);
        let mut rules = Self { groups: Vec::new(), downloads, tables, recurs };
        let mut members: HashMap<(&View, Direction), Vec<_>> = HashMap::new();
        for (signature, index) in
            signatures.iter().zip(0..).filter(|(signature, _)| signature.kind == Kind::Transaction)
        {
            let trigger = Trigger::of(signature);
            rules.recurs[index as usize] =
                !matches!(trigger, Trigger::Fresh(view, ..) if !view.changes());
            for direction in Direction::BOTH
                .into_iter()
                .filter(|&direction| signature.scope.has_direction(direction))
            {
                let tables = rules.tables_for(direction, |app| signature.scope.has_app(app));
                match trigger {
                    Trigger::Fresh(view, _, clue) => {
                        members.entry((view, direction)).or_default().push((clue, index))
                    }
                    Trigger::Event => tables.for_each(|table| table.on_event.push(index)),
                    Trigger::Visit => tables.for_each(|table| table.on_visit.push(index)),
                }
            }
        }
        let downloads = || members.iter().filter(|((view, way), _)| view.is_download(*way));
        let length = downloads().map(|((view, _), _)| typical_length(view)).max().unwrap_or(0);
        rules.downloads = prefilter(downloads().flat_map(|(_, own)| own), length, builder)?;
        for ((view, direction), members) in members {
            let is_raw = matches!(view.source, Source::Payload);
            let timing = if is_raw { Timing::ALWAYS } else { view.timing(direction) };
            let mut numbers = HashMap::new();
            let apps = view.source.buffer().map_or(Protocol::ALL, |buffer| buffer.protocols());
            for &app in apps {
                let applies = |&(_, rule): &Member| signatures[rule as usize].scope.has_app(app);
                if !members.iter().any(applies) {
                    continue;
                }
                // Every protocol has raw bytes, but few of the rules on those are about it.
                let own: Vec<_> =
                    members.iter().copied().filter(|it| is_raw && applies(it)).collect();
                let (key, next): (Vec<_>, _) =
                    (own.iter().map(|&(_, rule)| rule).collect(), rules.groups.len() as u32);
                let number = *numbers.entry(key).or_insert(next);
                if number == next {
                    let members = if is_raw { &own } else { &members };
                    rules.groups.push(Group::new((view, direction), members, builder)?);
                }
                rules.tables[app.index()][direction.index()].groups.push((number, timing));
            }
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
        let mut download = None;
        for &(number, _) in table.groups.iter().filter(|(_, timing)| timing.is_fresh(transaction)) {
            let group = &self.groups[number as usize];
            let prefilter = group.prefilter.as_ref().unwrap_or(&self.downloads);
            let (start, mut is_present) = (profiler.now(), false);
            if matches!(group.view.source, Source::Payload) {
                is_present = !raw.is_empty();
                rules.extend_from_slice(in_raw.of(number, |rules| {
                    raw.iter()
                        .for_each(|bytes| prefilter.scan(Block::whole(bytes), scratch, rules));
                }));
            } else {
                group.view.any_in(transaction, transformer, |block| {
                    let identity = Some((std::ptr::from_ref(block.bytes), block.base));
                    if group.prefilter.is_some()
                        || std::mem::replace(&mut download, identity) != identity
                    {
                        prefilter.scan(block, scratch, rules);
                    }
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
        let prefilters = self.groups.iter().flat_map(|group| &group.prefilter);
        self.recurs.len()
            + size_of_val(&*self.groups)
            + prefilters.chain([&self.downloads]).map(Prefilter::memory).sum::<usize>()
    }
}
