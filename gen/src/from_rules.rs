//! Traffic built from rules: for each, a flow that should fire it and flows that just should not.
//!
//! This reads rules on its own and shares no code with the detector, so that it can put the detector to the test.

mod arguments;
mod buffer;
mod bytes;
mod demands;
mod http;
mod messages;
mod near_miss;
mod pattern;
mod solve;
mod stage;
mod test;

use std::collections::HashMap;
use std::net::SocketAddr;

use rand::{Rng, SeedableRng};
use weir_rules::{Action, BitOp, Rule, RuleId, RuleSet, ThresholdKind};
use weir_wire::Direction;

use crate::Random;
use crate::flow::{Ends, Script};
use buffer::{App, Buffer};
use demands::Demands;
use pattern::Atoms;
use stage::Step;

/// How many rules may stand before one in a chain of flowbits, and how many setters of a bit are tried.
const CHAIN: usize = 4;
const MOST_REPEATS: u32 = 1000;

/// Why a rule got no flow.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Obstacle {
    #[error("no traffic is built for the protocol {0}")]
    Protocol(String),
    #[error("no traffic is built for the keyword {0}, or not with this argument")]
    Keyword(String),
    #[error("no message was found that passes all its tests")]
    NoSolution,
    #[error("no rule that sets its flowbit or xbit fits into the same flow")]
    NoSetter,
    #[error("its threshold needs more than {MOST_REPEATS} matches")]
    Threshold,
}

#[derive(Debug, Default)]
pub struct Coverage {
    /// Rules that got a flow which should fire them.
    pub covered: usize,
    pub near_misses: usize,
    pub missed: Vec<(RuleId, Obstacle)>,
    /// One for each near miss.
    pub flaws: Vec<NearMiss>,
}

#[derive(Debug, Clone, Copy)]
pub struct NearMiss {
    pub rule: RuleId,
    pub client: SocketAddr,
    pub server: SocketAddr,
    pub flaw: Flaw,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    /// By its position in [`Rule::keywords`].
    Keyword(usize),
    NoSetter,
    OneMatchTooFew,
}

pub fn scripts(set: &RuleSet, near_misses: usize, seed: u64) -> (Vec<Script>, Coverage) {
    let mut builder = Builder::new(set, seed);
    let (mut scripts, mut coverage) = (Vec::new(), Coverage::default());
    for rule in set.rules() {
        match builder.hit(rule) {
            Ok((steps, script)) => {
                let mut misses = Vec::new();
                for ((script, Ends { client, server }), flaw) in
                    (0..near_misses).filter_map(|_| builder.near_miss(&steps))
                {
                    misses.push(script);
                    coverage.flaws.push(NearMiss { rule: rule.id, client, server, flaw });
                }
                coverage.covered += 1;
                coverage.near_misses += misses.len();
                scripts.extend([script].into_iter().chain(misses));
            }
            Err(obstacle) => coverage.missed.push((rule.id, obstacle)),
        }
    }
    (scripts, coverage)
}

/// A packet for each rule that alerts on one packet, every time.
pub fn lone_packets(set: &RuleSet, seed: u64) -> Script {
    let mut builder = Builder::new(set, seed);
    let plain = |rule: &&Rule| {
        !rule.noalert && rule.action != Action::Pass && *rule.state == weir_rules::State::default()
    };
    let rules = set
        .rules()
        .iter()
        .filter(plain)
        .filter(|rule| matches!(&*rule.protocol, "udp" | "dns" | "icmp"));
    rules
        .filter_map(|rule| builder.hit(rule).ok())
        .filter(|(_, script)| script.len() == 1)
        .flat_map(|(_, script)| script)
        .collect()
}

/// A flowbit, or if true an xbit.
type Bit<'a> = (bool, &'a str);

/// The bits on which the rule does `op`. Of alternatives, the first stands for all.
fn bits(rule: &Rule, op: BitOp) -> impl Iterator<Item = Bit<'_>> {
    let flowbits = rule
        .state
        .flowbits
        .iter()
        .filter(move |bit| bit.op == op)
        .flat_map(|bit| bit.names.first());
    let xbits =
        rule.state.xbits.iter().filter(move |bit| bit.op == op).map(|bit| (true, &*bit.name));
    flowbits.map(|name| (false, &**name)).chain(xbits)
}

/// How many matches make one alert.
fn repeats(rule: &Rule) -> u32 {
    let threshold = rule.state.threshold.filter(|threshold| threshold.kind != ThresholdKind::Limit);
    let filtered = rule.state.detection_filter.map_or(0, |rate| rate.count);
    filtered.saturating_add(threshold.map_or(1, |threshold| threshold.rate.count))
}

struct Builder<'a> {
    setters: HashMap<Bit<'a>, Vec<&'a Rule>>,
    atoms: Atoms,
    seed: u64,
    random: Random,
    flows: u32,
}

impl<'a> Builder<'a> {
    fn new(set: &'a RuleSet, seed: u64) -> Self {
        let mut setters = HashMap::<_, Vec<_>>::new();
        for rule in set.rules() {
            bits(rule, BitOp::Set).for_each(|bit| setters.entry(bit).or_default().push(rule));
        }
        Self {
            setters,
            atoms: Atoms::default(),
            seed,
            random: Random::seed_from_u64(seed),
            flows: 0,
        }
    }

    fn hit(&mut self, rule: &'a Rule) -> Result<(Vec<Step<'a>>, Script), Obstacle> {
        // What a rule's messages hold does not depend on the rules before it.
        self.random = Random::seed_from_u64(self.seed ^ u64::from(rule.id.sid));
        if repeats(rule) > MOST_REPEATS {
            return Err(Obstacle::Threshold);
        }
        let steps = self.steps(rule, &mut (CHAIN * CHAIN), CHAIN)?;
        let times =
            steps.iter().map(|step| repeats(step.rule)).max().unwrap_or(1).min(MOST_REPEATS);
        let (script, _) = self.script(&steps, times).ok_or(Obstacle::NoSolution)?;
        Ok((steps, script))
    }

    /// The rule's own step comes last, after those of the setters that it needs.
    fn steps(
        &mut self,
        rule: &'a Rule,
        tries: &mut usize,
        depth: usize,
    ) -> Result<Vec<Step<'a>>, Obstacle> {
        let mut demands = Demands::of(rule, &mut self.atoms, &mut self.random)?;
        if self.random.random_ratio(1, 4) {
            near_miss::change_case(&mut demands, &mut self.random);
        }
        let mut steps = vec![self.step(rule, demands).ok_or(Obstacle::NoSolution)?];
        for bit in bits(rule, BitOp::IsSet) {
            let setters = self.setters.get(&bit).filter(|_| depth > 0).cloned().unwrap_or_default();
            let longer =
                setters.into_iter().filter(|setter| setter.id != rule.id).find_map(|setter| {
                    *tries = tries.checked_sub(1)?;
                    let mut longer = steps.clone();
                    let own = longer.pop();
                    longer
                        .extend(self.steps(setter, tries, depth - 1).ok()?.into_iter().chain(own));
                    stage::ends(&longer, 0, &mut self.random).map(|_| longer)
                });
            steps = longer.ok_or(Obstacle::NoSetter)?;
        }
        Ok(steps)
    }

    fn step(&mut self, rule: &'a Rule, mut demands: Demands) -> Option<Step<'a>> {
        if demands.app.is_none() && demands.buffers.contains_key(&Buffer::File) {
            let mails = rule.destination.ports.contains(25) && !rule.destination.ports.contains(80);
            demands.app = Some(if mails { App::Smtp } else { App::Http });
        }
        let from_service = !rule.source.ports.is_any()
            && rule.destination.ports.is_any()
            && rule.protocol.starts_with("tcp");
        let downloads =
            demands.app == Some(App::Http) && demands.buffers.contains_key(&Buffer::File);
        let direction = demands.direction.unwrap_or(if from_service || downloads {
            Direction::ToClient
        } else {
            Direction::ToServer
        });
        let bytes = messages::message(&demands, direction, &mut self.random)?;
        Some(Step { rule, demands, direction, bytes })
    }

    fn script(&mut self, steps: &[Step<'_>], times: u32) -> Option<(Script, Ends)> {
        self.flows += 1;
        let mut ends = stage::ends(steps, self.flows, &mut self.random)?;
        let (mut script, first) = (Script::new(), ends);
        for _ in 0..times {
            script.extend(stage::play(steps, ends, &mut self.random)?);
            ends = stage::next_flow(ends, steps);
        }
        Some((script, first))
    }

    /// One match too few, no setter, or one test just failed.
    fn near_miss(&mut self, steps: &[Step<'a>]) -> Option<((Script, Ends), Flaw)> {
        let (own, setters) = steps.split_last()?;
        let times = repeats(own.rule);
        if times > 1 {
            return Some((self.script(steps, times - 1)?, Flaw::OneMatchTooFew));
        }
        if !setters.is_empty() && self.random.random() {
            return Some((self.script(std::slice::from_ref(own), 1)?, Flaw::NoSetter));
        }
        let (missed, keyword) = (0..3).find_map(|_| {
            let (demands, keyword) = near_miss::near_miss(&own.demands, &mut self.random)?;
            Some((self.step(own.rule, demands)?, keyword))
        })?;
        Some((self.script(&[setters, &[missed]].concat(), 1)?, Flaw::Keyword(keyword)))
    }
}
