//! A rule set, compiled.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hashbrown::{HashMap, HashSet};
use weir_app::{App, Protocol};
use weir_matcher::Builder;
use weir_rules::{Action, AddressSet, Role, Rule, RuleId, RuleSet, RuleSetHash, Shard, Skipped};
use weir_wire::Direction;

use crate::class::Classifier;
use crate::commit::Commit;
use crate::keyword::control::request_matched;
use crate::keyword::flow::FlowTest;
use crate::labels::Labels;
use crate::ladder::{Ladder, Step};
use crate::lists::Lists;
use crate::marks::Name;
use crate::packet_rules::{PacketRules, Route};
use crate::parse::{Parser, Parts};
use crate::scratch::Tools;
use crate::signature::{Kind, Signature};
use crate::transaction_rules::TransactionRules;
use crate::{
    Cause, Class, Config, Marks, Match, MatchedOn, RouteHint, ScanGroup, Scratch, Subject,
};

#[derive(Debug, thiserror::Error)]
#[error("cannot compile the rules' patterns: {0}")]
pub struct CompileError(#[from] weir_matcher::Error);

/// The rules that [`Detector::scan`] could not rule out.
#[derive(Debug, Default)]
pub struct Candidates(Vec<u32>);

pub struct Detector {
    compiled: Arc<CompiledRules>,
    pub(crate) lists: Arc<Lists>,
    hash: RuleSetHash,
}

impl Deref for Detector {
    type Target = CompiledRules;

    fn deref(&self) -> &CompiledRules {
        &self.compiled
    }
}

/// What detectors share whose rule sets differ only in their lists.
pub struct CompiledRules {
    /// Tells it from all others of this process.
    pub(crate) serial: u64,
    /// In the order of evaluation.
    pub(crate) signatures: Vec<Signature>,
    /// Summed once: a sensor's every report asks for it, on the thread that takes packets.
    signatures_memory: usize,
    pub(crate) index_of: HashMap<RuleId, u32>,
    /// The second signature of each rule that has two.
    companion_of: HashMap<RuleId, u32>,
    pub(crate) asks_protocols: bool,
    reads_flows: bool,
    meters_flows: bool,
    pub(crate) packet_rules: PacketRules,
    pub(crate) transaction_rules: TransactionRules,
    pub(crate) classifier: Classifier,
    /// The flowbits and flowints that its rules write.
    written: HashSet<Name>,
    home_net: AddressSet,
    pub(crate) labels: Labels,
    hash_without_lists: Option<RuleSetHash>,
    loaded: usize,
    audits_tcp: bool,
    tags_without_payload: bool,
    pub(crate) examines_headers: bool,
    file_needs: weir_files::Needs,
    wanted_frames: Vec<Protocol>,
    skipped: Vec<Skipped>,
}

/// Whether `rule` can be evaluated, and if not, why.
pub fn check(rule: &Rule) -> Result<(), Cause> {
    Parser::new(&Config::default()).parse(rule, false).map(drop)
}

impl Detector {
    /// Compiles the rules of `shard`, or all of them.
    pub fn compile(
        rules: &RuleSet,
        shard: Option<&Shard>,
        config: &Config,
    ) -> Result<Self, CompileError> {
        Self::compile_before(rules, shard, config, Vec::new())
    }

    /// All of `rules`, and behind them the rungs of a ladder for `rule`, whose hits are
    /// [`Sign`](crate::Sign)s about the steps. There are none for a rule that is skipped.
    pub fn with_ladder(
        rules: &RuleSet,
        rule: &Rule,
        config: &Config,
    ) -> Result<(Self, Vec<Step>), CompileError> {
        let mut parser = Parser::new(config);
        let ladder = Ladder::of(rule, &mut parser).map(|ladder| (ladder.steps, ladder.rungs));
        let (steps, rungs) = ladder.unwrap_or_default();
        Ok((Self::compile_before(rules, None, config, rungs)?, steps))
    }

    fn compile_before(
        rules: &RuleSet,
        shard: Option<&Shard>,
        config: &Config,
        last: Vec<Parts>,
    ) -> Result<Self, CompileError> {
        static SERIAL: AtomicU64 = AtomicU64::new(1);
        let roles = (0..).map(|index| shard.map_or(Role::Alert, |shard| shard.role(index)));
        let mut present: Vec<_> =
            rules.rules().iter().zip(roles).filter(|(_, role)| *role != Role::Absent).collect();
        present.sort_by_cached_key(|(rule, _)| rank(rule));

        let mut parser = Parser::new(config);
        let (mut signatures, mut skipped) = (Vec::with_capacity(present.len()), Vec::new());
        let (mut written, mut loaded, mut companion_of) = (HashSet::new(), 0, HashMap::new());
        let mut add = |(signature, companion): Parts, written: &mut HashSet<Name>| {
            if let Some(companion) = companion {
                companion_of.insert(signature.id, signatures.len() as u32);
                written.insert(request_matched(signature.id));
                signatures.push(companion);
            }
            signatures.push(signature);
        };
        for (rule, role) in present {
            match parser.parse(rule, role == Role::Silent) {
                Ok(parts) => {
                    add(parts, &mut written);
                    written.extend(written_by(rule));
                    loaded += usize::from(role == Role::Alert);
                }
                Err(cause) if role == Role::Alert => skipped.push(Skipped::of(rule, cause)),
                Err(_) => {}
            }
        }
        last.into_iter().for_each(|parts| add(parts, &mut written));
        skipped.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));

        let builder = Builder::new(config.matcher)
            .among_others()
            .instructions(config.simd)
            .cache(config.cache_dir.as_deref());
        let mut seen = HashSet::new();
        let scopes = signatures
            .iter()
            .map(|signature| &signature.scope)
            .filter(|scope| seen.insert(Arc::as_ptr(scope)));
        let flow_tests = || signatures.iter().flat_map(Signature::flow_tests);
        let compiled = CompiledRules {
            companion_of,
            asks_protocols: flow_tests().any(|test| matches!(test, FlowTest::Speaks(_))),
            reads_flows: flow_tests().any(FlowTest::needs_totals)
                || signatures.iter().any(Signature::reads_whole_stream),
            meters_flows: flow_tests().any(|test| matches!(test, FlowTest::Elephant(_))),
            serial: SERIAL.fetch_add(1, Ordering::Relaxed),
            classifier: Classifier::new(scopes.map(|scope| &**scope)),
            examines_headers: signatures.iter().any(|signature| signature.decode_event().is_some()),
            index_of: signatures.iter().map(|signature| signature.id).zip(0..).collect(),
            packet_rules: PacketRules::new(&signatures, &builder)?,
            transaction_rules: TransactionRules::new(&signatures, &builder)?,
            audits_tcp: signatures.iter().any(|signature| !signature.tcp_tests().is_empty()),
            signatures_memory: signatures.iter().map(Signature::memory).sum(),
            tags_without_payload: signatures.iter().any(Signature::tags_without_payload),
            signatures,
            written,
            labels: Labels::of(rules),
            home_net: rules.home_net().clone(),
            hash_without_lists: rules.hash_without_lists(),
            loaded,
            file_needs: crate::keyword::file::needs(rules),
            wanted_frames: crate::keyword::frame::wanted(rules),
            skipped,
        };
        Ok(Self::joining(Arc::new(compiled), rules))
    }

    /// The same shard under the same config with the lists of `rules`, if nothing else in them differs.
    pub fn with_lists_of(&self, rules: &RuleSet) -> Option<Self> {
        let is_alike = self.hash_without_lists? == rules.hash_without_lists()?;
        is_alike.then(|| Self::joining(self.compiled.clone(), rules))
    }

    fn joining(compiled: Arc<CompiledRules>, rules: &RuleSet) -> Self {
        Self { compiled, lists: Arc::new(Lists::of(rules)), hash: rules.hash() }
    }

    /// How many rules alert here.
    pub fn loaded(&self) -> usize {
        self.loaded
    }

    /// Whether any rule asks what an audit finds in a TCP segment.
    #[inline]
    pub fn audits_tcp(&self) -> bool {
        self.audits_tcp
    }

    /// Whether a rule that reads only headers can start a `tag`, which logs whole packets.
    pub fn tags_without_payload(&self) -> bool {
        self.tags_without_payload
    }

    /// The signature of `rule` that is matched against transactions in `direction`.
    pub(crate) fn on_transactions(&self, rule: RuleId, direction: Direction) -> Option<u32> {
        [&self.companion_of, &self.index_of].into_iter().find_map(|table| {
            table.get(&rule).copied().filter(|&index| {
                let signature = &self.signatures[index as usize];
                signature.kind == Kind::Transaction && signature.scope.has_direction(direction)
            })
        })
    }

    /// Whether [`Scratch::note_flow`] must precede each subject of a flow.
    #[inline]
    pub fn reads_flows(&self) -> bool {
        self.reads_flows
    }

    /// Whether [`Marks::meter`] must, too.
    pub fn meters_flows(&self) -> bool {
        self.meters_flows
    }

    /// What the rules of all shards need to know about files.
    pub fn file_needs(&self) -> weir_files::Needs {
        self.file_needs
    }

    /// The protocols whose frames are read by the rules of any shard.
    pub fn wanted_frames(&self) -> &[Protocol] {
        &self.wanted_frames
    }

    /// The rules that would alert here, but cannot be evaluated.
    pub fn skipped(&self) -> &[Skipped] {
        &self.skipped
    }

    pub fn rule_set_hash(&self) -> RuleSetHash {
        self.hash
    }

    pub fn is_home(&self, address: IpAddr) -> bool {
        self.home_net.contains(address)
    }

    /// An estimate, in bytes.
    pub fn memory(&self) -> usize {
        let tables = self.index_of.allocation_size() + self.classifier.memory() + self.lists.memory;
        let prefilters = self.packet_rules.memory() + self.transaction_rules.memory();
        self.signatures_memory + tables + prefilters
    }

    /// Of a packet without a flow, give the source as the client.
    pub fn classify(&self, client: IpAddr, server: IpAddr) -> Class {
        self.classifier.classify(client, server)
    }

    /// Drops from `marks` what this detector will not keep up to date. Call it for every flow that
    /// comes from under another detector: a stale copy would spoil a later [`Marks::merge`].
    pub fn adopt(&self, marks: &mut Marks) {
        let signature = |id| self.index_of.get(&id).map(|&index| &self.signatures[index as usize]);
        let tags = |id| {
            signature(id)
                .and_then(|signature| signature.extras.as_ref())
                .is_some_and(|extras| !extras.tags.is_empty())
        };
        if !self.meters_flows {
            marks.drop_meters();
        }
        marks.retain(|name| self.written.contains(&name), |id| signature(id).is_some(), tags);
    }

    /// [`Self::scan`] and [`Self::commit`] in one.
    pub fn inspect(
        &self,
        scratch: &mut Scratch,
        subject: &Subject,
        marks: &mut Marks,
        app: Option<&mut App>,
        matches: &mut Vec<Match>,
    ) {
        self.commit(scratch, subject, None, marks, app, matches);
    }

    /// The prefilter for the subject's payload and stream. It is pure, so any thread may run it,
    /// at any time before the commit.
    pub fn scan(&self, scratch: &mut Scratch, subject: &Subject, candidates: &mut Candidates) {
        self.scan_into(scratch, (subject, &mut RouteHint::default()), Some(&mut candidates.0));
    }

    /// Without `candidates`, they go to the queue of the tools.
    #[inline(always)]
    fn scan_into(
        &self,
        scratch: &mut Scratch,
        (subject, hint): (&Subject, &mut RouteHint),
        candidates: Option<&mut Vec<u32>>,
    ) {
        let route = scratch.routes.get(self, subject, hint);
        let Tools { profiler, prefilter, queue, .. } = &mut scratch.tools;
        let candidates = candidates.unwrap_or(queue);
        candidates.clear();
        let has_bytes = || !subject.payload.is_empty() || subject.stream_due;
        let start = profiler.now().filter(|_| has_bytes());
        self.packet_rules.scan(route, subject, prefilter, candidates);
        profiler.count_scan(start, || ScanGroup::of_subject(subject));
    }

    /// Whether the rules that apply to `subject` all need something new to match: bytes, an event, a
    /// flow's first packet or its protocol. That holds for the other subjects of its flow and
    /// direction too, while `established` and `app` stay the same. See also [`Self::rests_on`].
    pub fn needs_news(
        &self,
        scratch: &mut Scratch,
        subject: &Subject,
        hint: &mut RouteHint,
    ) -> bool {
        self.needs_news_on(scratch.routes.get(self, subject, hint))
    }

    pub(crate) fn needs_news_on(&self, route: &Route) -> bool {
        let sees_all = self.audits_tcp || self.examines_headers || self.meters_flows;
        !(sees_all || route.has_rules_on_every_packet())
    }

    /// Whether `marks` give a subject without news nothing to do either.
    #[inline]
    pub fn rests_on(&self, marks: &Marks) -> bool {
        marks.is_empty()
            || !(marks.is_tagging()
                || marks.has_variables()
                || self.packet_rules.is_restless(marks.bits()))
    }

    /// Verifies the candidates, scanning first if there are none, and appends the matches. A flow's
    /// subjects must come in order. For a packet without a flow, pass fresh `marks` and a fresh `hint`.
    /// After the packet, `visit` gets to show the rules the transactions of `app`.
    #[inline(always)]
    pub fn commit_visiting(
        &self,
        scratch: &mut Scratch,
        (subject, hint): (&Subject, &mut RouteHint),
        candidates: Option<&Candidates>,
        (marks, app): (&mut Marks, Option<&mut App>),
        matches: &mut Vec<Match>,
        visit: impl FnOnce(&mut App, &mut Commit),
    ) {
        scratch.tools.profiler.begin_inspection();
        let began = scratch.tools.profiler.now();
        match candidates {
            Some(candidates) => scratch.tools.queue.clone_from(&candidates.0),
            None => self.scan_into(scratch, (subject, hint), None),
        }
        let tools = (&mut scratch.tools, began);
        let mut commit = Commit::new(self, tools, subject, marks, app.as_deref(), matches);
        commit.inspect_packet();
        if let Some(app) = app {
            visit(app, &mut commit);
        }
        commit.finish();
    }

    /// The same for a caller that wants no logs of `app`'s transactions.
    pub fn commit(
        &self,
        scratch: &mut Scratch,
        subject: &Subject,
        candidates: Option<&Candidates>,
        marks: &mut Marks,
        app: Option<&mut App>,
        matches: &mut Vec<Match>,
    ) {
        let hinted = (subject, &mut RouteHint::default());
        self.commit_visiting(scratch, hinted, candidates, (marks, app), matches, |app, commit| {
            app.visit(subject.heading(), &mut Default::default(), |changed| commit.visit(changed));
        });
        for Match { on, .. } in matches {
            if let MatchedOn::Visit { id, members, .. } = on {
                let eve = serde_json::from_str(members).unwrap_or_default();
                *on = MatchedOn::Transaction { id: *id, eve };
            }
        }
    }
}

fn written_by(rule: &Rule) -> impl Iterator<Item = Name> {
    let bits =
        rule.state.flowbits.iter().filter(|bit| !bit.op.is_test()).flat_map(|bit| &bit.names);
    let numbers =
        rule.state.flowints.iter().filter(|number| !number.op.is_test()).map(|number| &number.name);
    bits.chain(numbers).map(|name| Name::of(name))
}

/// Rules run in Suricata's order: by action, then writers of flow state before its readers, then
/// by priority. Nothing in it depends on another rule.
fn rank(rule: &Rule) -> impl Ord + use<> {
    fn urgency(is_test: impl Iterator<Item = bool>) -> Reverse<u8> {
        let (reads, writes) =
            is_test.fold((false, false), |(reads, writes), test| (reads || test, writes || !test));
        Reverse(if writes { 3 - u8::from(reads) } else { u8::from(reads) })
    }
    let action = [Action::Pass, Action::Drop, Action::Reject]
        .iter()
        .position(|&action| action == rule.action);
    let bits = urgency(rule.state.flowbits.iter().map(|bit| bit.op.is_test()));
    let numbers = urgency(rule.state.flowints.iter().map(|number| number.op.is_test()));
    let reads_texts = rule.keywords().any(|keyword| matches!(keyword.name, "flowvar" | "pktvar"));
    let texts = [reads_texts.then_some(true), rule.stores_values().then_some(false)];
    let texts = urgency(texts.into_iter().flatten());
    (action.unwrap_or(3), bits, numbers, texts, rule.priority(), rule.id.sid, rule.id.gid)
}
