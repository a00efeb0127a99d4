//! A rule, compiled.

use std::sync::Arc;

use weir_app::FieldId;
use weir_rules::{RuleId, Tag};
use weir_wire::Direction;

use crate::check::Check;
use crate::keyword::control::Controls;
use crate::keyword::file::Filestore;
use crate::keyword::flow::{FlowFacts, FlowTest};
use crate::keyword::header::HeaderTest;
use crate::keyword::state::StateOps;
use crate::keyword::stream_event::TcpTest;
use crate::lists::{AddressTest, Lists};
use crate::program::Op;
use crate::scope::Scope;
use crate::syntax::Comparison;
use crate::{Marks, Subject};

/// When a rule is evaluated, and on what.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Its header alone: once in each direction of a flow.
    Addresses,
    /// `app-layer-protocol` alone: when a direction's protocol becomes known.
    Recognition,
    Packet,
    /// The stream, and those packets that are not part of it.
    Stream,
    /// The stream, and every packet.
    PacketAndStream,
    OnlyStream,
    Transaction,
}

impl Kind {
    pub fn reads_stream(self) -> bool {
        matches!(self, Self::Stream | Self::PacketAndStream | Self::OnlyStream)
    }
}

pub struct Signature {
    pub id: RuleId,
    pub kind: Kind,
    pub pass: bool,
    /// As a `pass` rule, it silences the whole flow even when it matches a single packet.
    pub judges_flow: bool,
    /// Its matches become hits.
    pub reports: bool,
    pub needs_flow: bool,
    pub established: Option<bool>,
    pub scope: Arc<Scope>,
    pub checks: Box<[Check]>,
    pub extras: Option<Box<Extras>>,
}

/// What few rules have.
#[derive(Default)]
pub struct Extras {
    pub payload_size: Vec<Comparison>,
    pub header_tests: Vec<HeaderTest>,
    pub flow_tests: Vec<FlowTest>,
    pub tcp_tests: Vec<TcpTest>,
    pub address_tests: Vec<AddressTest>,
    pub state: Option<StateOps>,
    pub tags: Vec<Tag>,
    pub filestore: Option<Filestore>,
    pub stores_document: bool,
    /// It is matched against each file on its own.
    pub is_per_file: bool,
    /// Its matches report what its [`Op::Witness`] saw.
    pub is_witness: bool,
    pub frame: Option<FieldId>,
    /// Its payload keywords count from the start of the stream.
    pub reads_whole_stream: bool,
    pub controls: Controls,
}

impl Extras {
    pub fn is_empty(&self) -> bool {
        self.payload_size.is_empty()
            && self.header_tests.is_empty()
            && self.flow_tests.is_empty()
            && self.tcp_tests.is_empty()
            && self.address_tests.is_empty()
            && self.state.is_none()
            && self.tags.is_empty()
            && self.filestore.is_none()
            && !self.stores_document
            && !self.is_per_file
            && self.frame.is_none()
            && !self.reads_whole_stream
            && self.controls.is_empty()
    }
}

impl Signature {
    pub fn state(&self) -> Option<&StateOps> {
        self.extras.as_ref()?.state.as_ref()
    }

    pub fn flow_tests(&self) -> &[FlowTest] {
        self.extras.as_ref().map_or(&[], |extras| &extras.flow_tests)
    }

    /// The directions in which it matches only while [`Subject::silent`].
    pub fn needs_silence(&self) -> [bool; 2] {
        let tests = self.flow_tests();
        Direction::BOTH.map(|way| tests.iter().any(|test| test.most_sent(way) < Subject::SILENCE))
    }

    pub fn reads_whole_stream(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.reads_whole_stream)
    }

    pub fn frame(&self) -> Option<FieldId> {
        self.extras.as_ref()?.frame
    }

    /// The least and the greatest payload that `dsize` allows.
    pub fn payload_bounds(&self) -> (u64, u64) {
        let sizes =
            self.extras.iter().flat_map(|extras| &extras.payload_size).map(Comparison::bounds);
        sizes.fold((0, u64::MAX), |(low, high), size| (low.max(size.0), high.min(size.1)))
    }

    /// Whether it can start a `tag` in the middle of a flow whose payload no rule sees.
    pub fn tags_without_payload(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| !extras.tags.is_empty())
            && !matches!(self.kind, Kind::Addresses | Kind::Transaction)
            && self.payload_bounds().0 == 0
            && self.checks.iter().all(|check| check.payload_ops().is_none())
    }

    pub fn memory(&self) -> usize {
        let programs = self.checks.iter().map(|check| match check {
            Check::Buffer { ops, .. } => ops.iter().map(Op::memory).sum(),
            Check::Fact(fact) => size_of_val(&**fact),
        });
        let extras = self.extras.as_deref().map_or(0, size_of_val);
        size_of::<Self>() + size_of_val(&*self.checks) + programs.sum::<usize>() + extras
    }

    /// Everything but its scope and its checks.
    pub fn admits(
        &self,
        subject: &Subject,
        marks: &Marks,
        facts: &FlowFacts,
        lists: &Lists,
    ) -> bool {
        if self.needs_flow && subject.direction.is_none()
            || self.established == Some(!subject.established)
        {
            return false;
        }
        let Some(extras) = &self.extras else { return true };
        // `dsize` sees nothing of a payload that is no longer inspected, not even its size.
        let size = subject
            .packet
            .map(|packet| packet.payload.len())
            .filter(|&size| size == subject.payload.len());
        extras.payload_size.iter().all(|wanted| size.is_some_and(|size| wanted.holds(size as u64)))
            && extras.state.as_ref().is_none_or(|state| state.hold(marks))
            && extras.header_tests.iter().all(|test| {
                subject.packet.is_some_and(|packet| test.holds(packet, subject.payload))
            })
            && extras.flow_tests.iter().all(|test| test.holds(subject, marks, facts))
            && extras.address_tests.iter().all(|test| test.holds(subject, lists))
    }
}
