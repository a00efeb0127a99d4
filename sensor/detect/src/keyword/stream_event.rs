//! `stream-event` and `tcp.session`: what following a TCP connection shows about a packet.

use weir_flow::{Findings, StreamEvent};
use weir_wire::protocol;

use crate::Subject;
use crate::cause::{Cause, Result};
use crate::signature::Signature;
use crate::syntax::{fields, one_of, unquoted};

#[derive(Clone, Copy)]
pub enum Phase {
    Setup,
    /// From the end of the handshake on, as in `flow:established`.
    Established,
    Closing,
}

pub enum TcpTest {
    Event(StreamEvent),
    /// Any of them.
    Phases(Vec<Phase>),
}

impl TcpTest {
    /// By the name that `stream-event` takes, which `engine-event` puts behind `stream.`.
    pub fn event(name: &str) -> Result<Self> {
        let name = unquoted(name);
        match name.strip_prefix("stream.").unwrap_or(name) {
            "wrong_thread" => Err(Cause::NeverMatches("weir keeps each flow on one thread")),
            "3whs_ack_data_inject" => Err(Cause::NeverMatches("only an inline sensor raises it")),
            own => StreamEvent::from_name(own)
                .map(Self::Event)
                .ok_or_else(|| Cause::Unsupported(format!("the event `{name}`"))),
        }
    }

    pub fn phases(argument: &str) -> Result<Self> {
        const EXPECTED: &str = "setup, established or closing";
        const PHASES: &[(&str, Phase)] = &[
            ("setup", Phase::Setup),
            ("established", Phase::Established),
            ("closing", Phase::Closing),
        ];
        let phases = fields(unquoted(argument)).map(|name| one_of(name, EXPECTED, PHASES));
        let phases: Vec<_> = phases.collect::<Result<_>>()?;
        if phases.is_empty() {
            Err(Cause::expected(EXPECTED, argument))
        } else {
            Ok(Self::Phases(phases))
        }
    }

    fn holds(&self, subject: &Subject, findings: Findings) -> bool {
        let is_in = |phase: &Phase| match phase {
            Phase::Setup => !subject.established,
            Phase::Established => subject.established,
            Phase::Closing => findings.is_closing,
        };
        match self {
            Self::Event(event) => findings.has(*event),
            Self::Phases(phases) => {
                subject.protocol == protocol::TCP
                    && subject.direction.is_some()
                    && phases.iter().any(is_in)
            }
        }
    }
}

impl Signature {
    #[inline]
    pub fn tcp_tests(&self) -> &[TcpTest] {
        self.extras.as_ref().map_or(&[], |extras| &extras.tcp_tests)
    }

    /// One without which it cannot match.
    pub fn stream_event(&self) -> Option<StreamEvent> {
        self.tcp_tests().iter().find_map(|test| match test {
            TcpTest::Event(event) => Some(*event),
            TcpTest::Phases(_) => None,
        })
    }

    #[inline]
    pub fn admits_segment(&self, subject: &Subject, findings: Findings) -> bool {
        self.tcp_tests().iter().all(|test| test.holds(subject, findings))
    }
}
