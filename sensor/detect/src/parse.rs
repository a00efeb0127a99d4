//! From a rule's keywords to its [`Signature`].

mod buffers;
mod parts;

use std::sync::Arc;

use hashbrown::HashSet;
use weir_app::Event;
use weir_rules::{Action, BitOp, CaptureScope, Dialect, Keyword, Rule};
use weir_wire::{Direction, protocol};

use self::buffers::Buffers;
use self::parts::Part;
use crate::cause::{Cause, Result};
use crate::check::{Check, Source, View};
use crate::keyword::control::Controls;
use crate::keyword::fact::FactTest;
use crate::keyword::file::{self, FileTest, Filestore, StoreScope};
use crate::keyword::flow::{FlowOptions, FlowTest};
use crate::keyword::frame;
use crate::keyword::header::{HeaderTest, ip_protocols};
use crate::keyword::progress::ProgressTest;
use crate::keyword::speaks::Speaks;
use crate::keyword::state::StateOps;
use crate::keyword::stream_event::TcpTest;
use crate::lists::{self, AddressTest};
use crate::program::Op;
use crate::scope::{Protocols, Scope};
use crate::signature::{Extras, Kind, Signature};
use crate::syntax::{Comparison, fields, one_of, unquoted};
use crate::{Config, vocabulary};

/// A rule's progress is counted in a byte, and its program recurses once per pattern.
const MOST_KEYWORDS: usize = 250;

/// Compiles rules, sharing what they have in common.
pub struct Parser<'a> {
    config: &'a Config,
    scopes: HashSet<Arc<Scope>>,
    views: HashSet<Arc<View>>,
}

/// Some rules need a second signature: see [`Part`].
pub type Parts = (Signature, Option<Signature>);

impl<'a> Parser<'a> {
    pub fn new(config: &'a Config) -> Self {
        Self { config, scopes: HashSet::new(), views: HashSet::new() }
    }

    /// A `silent` rule is evaluated only for what it does to flows.
    pub fn parse(&mut self, rule: &Rule, silent: bool) -> Result<Parts> {
        let (signature, companion) = self.parse_part(rule, silent, Part::Main)?;
        let companion = companion.map(|part| self.parse_part(rule, silent, part)).transpose()?;
        Ok((signature, companion.map(|(signature, _)| signature)))
    }

    /// Also gives the part that it leaves to another signature.
    fn parse_part(
        &mut self,
        rule: &Rule,
        silent: bool,
        part: Part,
    ) -> Result<(Signature, Option<Part>)> {
        let (controls, facts) = Controls::of(&rule.state);
        let mut draft = Draft {
            part,
            companion: None,
            is_transactional: false,
            rule,
            scope: Scope::of(rule)?,
            flow: FlowOptions::default(),
            buffers: Buffers::new(rule, self.config.pcre_match_limit),
            facts,
            extras: Extras {
                controls,
                state: StateOps::new(&rule.state),
                tags: if silent { Vec::new() } else { rule.state.tags.clone() },
                ..Extras::default()
            },
        };
        for (count, keyword) in rule.keywords().enumerate() {
            if count == MOST_KEYWORDS {
                return Err(Cause::TooMany(MOST_KEYWORDS, "keywords"));
            }
            draft.add(keyword).map_err(|cause| cause.within(keyword.name))?;
        }
        lists::check_one_way(rule)?;
        let mut checks = draft.take_checks()?;
        for check in &mut checks {
            if let Check::Buffer { view, .. } = check {
                *view = self.views.get_or_insert_with(view, Arc::clone).clone();
            }
        }
        let kind = draft.kind(&checks);
        let writes_xbits = rule.state.xbits.iter().any(|bit| !bit.op.is_test());
        if kind != Kind::Transaction && !draft.extras.controls.bits.is_empty() {
            return Err(Cause::Misplaced("`config` and `track tx` need a rule on transactions"));
        }
        let (silent, pass) = match part {
            Part::Request => (true, false),
            _ => (silent, rule.action == Action::Pass),
        };
        let signature = Signature {
            id: rule.id,
            kind,
            pass,
            judges_flow: kind == Kind::Recognition || checks.is_empty() && !draft.tests_packets(),
            reports: !silent
                && (writes_xbits || lists::writes_dataset(rule) || !rule.noalert && !pass),
            needs_flow: draft.needs_flow(),
            established: draft.flow.established,
            scope: self
                .scopes
                .get_or_insert_with(&draft.scope, |scope| Arc::new(scope.clone()))
                .clone(),
            checks: checks.into(),
            extras: (!draft.extras.is_empty()).then(|| Box::new(draft.extras)),
        };
        Ok((signature, draft.companion))
    }
}

struct Draft<'a> {
    rule: &'a Rule,
    part: Part,
    companion: Option<Part>,
    is_transactional: bool,
    scope: Scope,
    flow: FlowOptions,
    buffers: Buffers<'a>,
    facts: Vec<FactTest>,
    extras: Extras,
}

impl Draft<'_> {
    fn add(&mut self, keyword @ Keyword { name, argument }: Keyword) -> Result<()> {
        match name {
            "filestore" => self.store_files(Filestore::parse(argument)?)?,
            "tls_store" | "tls.store" => {
                self.extras.stores_document = true;
                self.facts.extend(FactTest::parse(name, argument)?);
            }
            "filemd5" | "filesha1" | "filesha256" => {
                self.facts.push(FactTest::File(FileTest::parse(keyword, self.rule)?));
                self.extras.is_per_file = true;
            }
            "file.magic" | "filemagic" => {
                file::check_database()?;
                self.buffers.add(name, argument)?;
            }
            "iprep" | "geoip" => {
                self.extras.address_tests.push(AddressTest::parse(keyword, self.rule)?)
            }
            "flow" => self.flow.add(argument)?,
            "dsize" => {
                self.extras.payload_size.push(argument.parse()?);
                // "Not this size" still asks for a payload.
                self.extras
                    .payload_size
                    .extend(argument.starts_with('!').then(|| Comparison::between(1, u64::MAX)));
            }
            "flow.age" => self.extras.flow_tests.push(FlowTest::Age(argument.parse()?)),
            "stream_size" => self.extras.flow_tests.push(FlowTest::stream_size(argument)?),
            "flow.pkts"
            | "flow.pkts_toserver"
            | "flow.pkts_toclient"
            | "flow.bytes"
            | "flow.bytes_toserver"
            | "flow.bytes_toclient" => {
                self.extras.flow_tests.push(FlowTest::total(name, argument)?)
            }
            "flow.elephant" => self.extras.flow_tests.push(FlowTest::elephant(argument)?),
            "flowvar" | "pktvar" => {
                let scope =
                    if name == "flowvar" { CaptureScope::Flow } else { CaptureScope::Packet };
                self.extras.flow_tests.push(FlowTest::variable(scope, argument)?);
            }
            "bypass" => self.extras.controls.bypass = true,
            "config" => self.extras.controls.configure(argument)?,
            Keyword::PASS_SCOPE => self.extras.controls.passes_flow = Some(argument == "flow"),
            Keyword::TRANSACTIONAL => self.is_transactional = true,
            Keyword::HOOK if self.scope.apps.is_none() => {
                let hooks = [("flow_start", true), ("all", false)];
                let is_start = one_of(argument, "flow_start or all", &hooks)?;
                let test = if is_start { FlowTest::FirstInDirection } else { FlowTest::AnyPacket };
                self.extras.flow_tests.push(test);
            }
            Keyword::HOOK | "app-layer-state" => self
                .facts
                .push(FactTest::Progress(ProgressTest::parse(argument, &self.rule.protocol)?)),
            "frame" if frame::whole_stream(argument, self.rule).is_some() => {
                self.scope.keep_apps(Protocols::of(frame::whole_stream(argument, self.rule)))?;
                (self.extras.reads_whole_stream, self.flow.only_stream) = (true, true);
                self.buffers.add("pkt_data", "")?;
            }
            "app-layer-protocol" => {
                self.extras.flow_tests.push(FlowTest::Speaks(Speaks::parse(argument)?))
            }
            "app-layer-event" => match Event::from_name(unquoted(argument)) {
                Some(event) if event.protocol().is_some() => {
                    self.facts.push(FactTest::Event(event))
                }
                Some(event) => self.extras.flow_tests.push(FlowTest::Event(event)),
                None => return Err(Cause::Unsupported(format!("the event `{argument}`"))),
            },
            "stream-event" => self.extras.tcp_tests.push(TcpTest::event(argument)?),
            "tcp.session" => self.extras.tcp_tests.push(TcpTest::phases(argument)?),
            "engine-event" if unquoted(argument).starts_with("stream.") => {
                self.extras.tcp_tests.push(TcpTest::event(&unquoted(argument)["stream.".len()..])?);
            }
            "ip_proto" => self.scope.keep_ip_protocols(ip_protocols(argument)?)?,
            "l3_proto" => {
                let families = [("ipv4", false), ("ip4", false), ("ipv6", true), ("ip6", true)];
                self.scope.keep_family(one_of(argument, "ipv4 or ipv6", &families)?)?;
            }
            "requires" => vocabulary::check_required(argument)?,
            "service" => self.scope.set_services(fields(argument)),
            // Neither changes what matches: the prefilter is chosen for every rule, and payloads
            // are always raw.
            "prefilter" | "rawbytes" => {}
            _ if self.buffers.add(name, argument)? => {}
            _ => match HeaderTest::parse(name, argument)? {
                Some(test) => self.extras.header_tests.push(test),
                None => self.facts.push(
                    FactTest::parse(name, argument)?
                        .ok_or_else(|| Cause::UnknownKeyword(name.to_owned()))?,
                ),
            },
        }
        Ok(())
    }

    fn store_files(&mut self, store: Filestore) -> Result<()> {
        self.extras.filestore = Some(store);
        match store.scope {
            StoreScope::File => {
                self.extras.is_per_file = true;
                self.facts.push(FactTest::File(FileTest::Exists));
                self.scope.keep_directions(|direction| store.covers(direction))?;
            }
            StoreScope::Transaction => self.facts.push(FactTest::File(FileTest::Possible)),
            StoreScope::Flow => {}
        }
        Ok(())
    }

    /// Puts the checks in order, and narrows the scope to where they can all be made.
    fn take_checks(&mut self) -> Result<Vec<Check>> {
        self.extras.flow_tests.extend(self.flow.reassembled.map(FlowTest::Reassembled));
        let direction = self.flow.direction;
        self.scope.keep_directions(|other| direction.is_none_or(|only| only == other))?;
        // Snort 3 lets a rule on a response test its request too.
        let sees_request =
            self.rule.dialect == Dialect::Snort3 && direction == Some(Direction::ToClient);

        let mut checks = self.buffers.take_checks()?;
        checks.extend(self.facts.drain(..).map(|fact| Check::Fact(Box::new(fact))));
        self.keep_part(&mut checks)?;
        for check in &checks {
            match check {
                Check::Fact(fact) => {
                    self.scope.keep_apps(Protocols::of(fact.protocols()))?;
                    self.scope.keep_directions(|direction| fact.has_direction(direction))?;
                }
                Check::Buffer { view, .. } => {
                    let Some(buffer) = view.source.buffer() else { continue };
                    self.extras.frame =
                        self.extras.frame.or(buffer.spec().is_frame.then_some(buffer));
                    self.scope.keep_apps(Protocols::of(buffer.protocols().iter().copied()))?;
                    self.scope.keep_directions(|direction| {
                        sees_request || check.has_direction(direction)
                    })?;
                }
            }
        }
        // A value must be extracted before it is used, so such rules keep their written order.
        if !self.buffers.extracts_values() {
            checks.sort_by_key(Check::order);
        }
        Ok(checks)
    }

    fn needs_flow(&self) -> bool {
        let tests_marks = self.rule.state.flowbits.iter().any(|bit| bit.op.is_test())
            || !self.rule.state.flowints.is_empty();
        tests_marks || self.flow.tests_state && !self.flow.no_stream
    }

    /// It has a keyword whose answer may differ from packet to packet.
    fn tests_packets(&self) -> bool {
        let state = &self.rule.state;
        self.flow.tests_state
            || !self.extras.payload_size.is_empty()
            || !self.extras.header_tests.is_empty()
            || !self.extras.flow_tests.is_empty()
            || !self.extras.tcp_tests.is_empty()
            || self.extras.address_tests.iter().any(AddressTest::is_per_packet)
            || state.flowbits.iter().any(|bit| bit.op.is_test())
            || !state.flowints.is_empty()
    }

    fn kind(&self, checks: &[Check]) -> Kind {
        if checks.iter().any(Check::needs_transaction) {
            return Kind::Transaction;
        }
        let reads_header = checks.iter().any(|check| matches!(check, Check::Buffer { view, .. } if matches!(view.source, Source::Header(_))));
        let tests_header = reads_header
            || self.extras.tcp_tests.iter().any(|test| matches!(test, TcpTest::Event(_)))
            || !self.extras.header_tests.is_empty()
            || !self.extras.payload_size.is_empty();
        match checks.iter().find_map(Check::payload_ops) {
            Some(ops) if self.scope.has_ip_protocol(protocol::TCP) => {
                self.payload_kind(ops, tests_header)
            }
            None if !tests_header && self.scope.apps.is_none() => self.flow_kind(),
            _ => Kind::Packet,
        }
    }

    fn payload_kind(&self, ops: &[Op], tests_header: bool) -> Kind {
        let flow_tests = &self.extras.flow_tests;
        let wants_packet = tests_header
            || self.flow.no_stream
            || &*self.rule.protocol == "tcp-pkt"
            || flow_tests.iter().any(FlowTest::is_of_packet);
        let is_placed = ops
            .iter()
            .any(|op| matches!(op, Op::Content(content) if content.has_depth_or_offset()))
            || flow_tests.iter().any(|test| matches!(test, FlowTest::StreamSize(..)));
        match (&*self.rule.protocol == "tcp-stream", wants_packet) {
            _ if self.flow.only_stream => Kind::OnlyStream,
            (true, true) => Kind::PacketAndStream,
            (false, true) => Kind::Packet,
            (false, false) if is_placed => Kind::PacketAndStream,
            (_, false) => Kind::Stream,
        }
    }

    fn flow_kind(&self) -> Kind {
        let tests = &self.extras.flow_tests;
        let only_sets = self.rule.state.flowbits.iter().all(|bit| bit.op == BitOp::Set);
        if !tests.is_empty()
            && self.extras.tcp_tests.is_empty()
            && tests.iter().all(|test| matches!(test, FlowTest::Speaks { .. }))
        {
            Kind::Recognition
        } else if only_sets
            && !self.tests_packets()
            && self.flow.direction.is_none()
            && !self.rule.negates_addresses
        {
            Kind::Addresses
        } else {
            Kind::Packet
        }
    }
}
