//! One rule.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::lists::List;
use crate::{AddressSet, Capture, CaptureScope, Cause, Class, Dialect, PortSet, State};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RuleId {
    pub gid: u32,
    pub sid: u32,
}

impl RuleId {
    /// The rule with this sid in the default group.
    pub const fn sid(sid: u32) -> Self {
        Self { gid: 1, sid }
    }
}

impl fmt::Display for RuleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.gid, self.sid)
    }
}

/// weir is passive, so `Drop` and `Reject` alert.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Action {
    Alert,
    Pass,
    Drop,
    Reject,
}

/// The side that `target` names as the victim.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Target {
    Source,
    Destination,
}

/// One side of a header. Within a rule set, equal sets are the same allocation.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Endpoint {
    pub addresses: Arc<AddressSet>,
    pub ports: Arc<PortSet>,
}

impl Endpoint {
    pub fn contains(&self, address: IpAddr, port: u16) -> bool {
        self.ports.contains(port) && self.addresses.contains(address)
    }
}

/// A detection keyword as written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Keyword<'a> {
    /// In lower case.
    pub name: &'a str,
    /// Trimmed, with its quotes and escapes; empty if there is none.
    pub argument: &'a str,
}

/// What a header says beyond the fields of a [`Rule`] follows its keywords, under these names.
impl Keyword<'_> {
    /// The arrow is `=>`.
    pub const TRANSACTIONAL: &'static str = "=>";
    /// The argument is what follows the protocol, as in `http1:request_line`.
    pub const HOOK: &'static str = "(hook)";
    /// The argument is that of `pass:flow` or `pass:packet`.
    pub const PASS_SCOPE: &'static str = "(scope)";
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rule {
    pub id: RuleId,
    pub rev: u32,
    pub file: Arc<str>,
    pub line: u32,
    pub dialect: Dialect,
    pub action: Action,
    /// The header's protocol in lower case, not checked against any list.
    pub protocol: Arc<str>,
    pub source: Endpoint,
    pub destination: Endpoint,
    /// The addresses of either side were written with a `!`, perhaps within a variable.
    pub negates_addresses: bool,
    /// The arrow is `<>`.
    pub bidirectional: bool,
    pub msg: Box<str>,
    pub class: Option<Arc<Class>>,
    pub target: Option<Target>,
    /// From `noalert`, `flowbits:noalert` and the like.
    pub noalert: bool,
    /// Includes what threshold.config says about this rule.
    pub state: Arc<State>,
    pub(crate) priority: Option<u8>,
    /// A line `name` or `name:argument` for each: one allocation instead of dozens.
    pub(crate) keywords: Box<str>,
    /// A line `scheme,id` for each.
    pub(crate) references: Arc<str>,
    /// `key value` pairs between commas.
    pub(crate) metadata: Arc<str>,
    /// One for each keyword that names a list, in their order.
    pub(crate) lists: Option<Arc<[List]>>,
}

impl Rule {
    /// The detection keywords in order: every option that is not a field of `Rule` or `State`.
    pub fn keywords(&self) -> impl Iterator<Item = Keyword<'_>> + Clone {
        let mut start = 0;
        memchr::memchr_iter(b'\n', self.keywords.as_bytes()).map(move |end| {
            let line = &self.keywords[std::mem::replace(&mut start, end + 1)..end];
            match line.bytes().position(|byte| byte == b':') {
                Some(colon) => Keyword { name: &line[..colon], argument: &line[colon + 1..] },
                None => Keyword { name: line, argument: "" },
            }
        })
    }

    /// The same rule with other detection keywords. It keeps its lists, in their order.
    pub fn with_keywords<'a>(&self, keywords: impl IntoIterator<Item = Keyword<'a>>) -> Self {
        let line = |Keyword { name, argument }| match argument {
            "" => format!("{name}\n"),
            _ => format!("{name}:{argument}\n"),
        };
        Self { keywords: keywords.into_iter().map(line).collect(), ..self.clone() }
    }

    /// Whether it has `filestore`.
    pub fn stores_files(&self) -> bool {
        self.keywords()
            .any(|keyword| matches!(keyword.name, "filestore" | "tls_store" | "tls.store"))
    }

    /// Whether it captures or measures something that outlasts its match, and that records show.
    pub fn stores_values(&self) -> bool {
        self.keywords().any(|Keyword { name, argument }| match name {
            "entropy" => true,
            "pcre" => Capture::all_in(argument).iter().any(|it| it.scope != CaptureScope::Alert),
            _ => false,
        })
    }

    /// The keyword by which it changes how a flow is inspected or logged, if it has one.
    pub fn control(&self) -> Option<&'static str> {
        let is_named = |name| ["bypass", "config"].into_iter().find(|&control| control == name);
        self.keywords().find_map(|keyword| is_named(keyword.name))
    }

    /// Refuses an effect on the sensor that depends on a test which only the collector can make.
    pub(crate) fn check_one_way(&self) -> Result<(), Cause> {
        if self.state.xbits.iter().any(|bit| bit.op.is_test())
            && let Some(effect) = self.control().or(self.stores_values().then_some("a variable"))
        {
            return Err(Cause::NeedsCollector(effect, "the test of xbits or hostbits"));
        }
        self.state.check_one_way(self.action)
    }

    /// The kind and name of each flowbit `traffic/id/NAME` or `traffic/label/NAME` that it writes.
    pub fn traffic_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let written = self.state.flowbits.iter().filter(|bit| !bit.op.is_test());
        let labels = written
            .flat_map(|bit| &bit.names)
            .filter_map(|name| name.strip_prefix("traffic/")?.split_once('/'));
        labels.filter(|(kind, _)| matches!(*kind, "id" | "label"))
    }

    /// From `priority`, else from the class; 1 is the most severe.
    pub fn priority(&self) -> u8 {
        self.priority
            .or(self.class.as_ref().map(|class| class.priority))
            .unwrap_or(Class::DEFAULT_PRIORITY)
    }

    /// (scheme, id) of each `reference`; see [`RuleSet::reference_url`](crate::RuleSet::reference_url).
    pub fn references(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = self.references.split_terminator('\n').filter_map(|line| line.split_once(','));
        pairs.map(|(scheme, id)| (scheme.trim(), id.trim()))
    }

    /// (key, value) of each `metadata` entry. Keys may repeat.
    pub fn metadata(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = self.metadata.split(',').filter_map(|pair| pair.trim().split_once([' ', '\t']));
        pairs.map(|(key, value)| (key, value.trim()))
    }
}
