//! `app-layer-protocol`.

use weir_app::{App, Protocol};
use weir_wire::Direction;

use crate::cause::{Cause, Result};
use crate::scope::Protocols;
use crate::syntax::{fields, negation, unquoted};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Verdict {
    #[default]
    Unknown,
    Failed,
    Known(Protocol),
}

impl Verdict {
    #[inline(always)]
    fn of(protocol: Option<Protocol>, has_failed: bool) -> Self {
        protocol.map_or(if has_failed { Self::Failed } else { Self::Unknown }, Self::Known)
    }
}

/// What recognition has found out about a flow.
#[derive(Clone, Copy, Default)]
pub struct Spoken {
    by_direction: [Verdict; 2],
    latest: Verdict,
    /// Before STARTTLS, CONNECT or an upgrade.
    original: Verdict,
}

impl Spoken {
    #[inline]
    pub fn of(app: &App) -> Self {
        let of = |way| Verdict::of(app.protocol_of(way), app.failed_in(way));
        Self {
            by_direction: [of(Direction::ToServer), of(Direction::ToClient)],
            latest: Verdict::of(app.protocol(), app.failed()),
            original: Verdict::of(app.original_protocol(), false),
        }
    }
}

/// Whose protocol is meant.
#[derive(Clone, Copy)]
enum Mode {
    Sender,
    One(Direction),
    Either,
    Final,
    Original,
}

pub struct Speaks {
    protocols: Protocols,
    failed: bool,
    unknown: bool,
    negated: bool,
    mode: Mode,
}

impl Speaks {
    /// `tls`, `!http|tls,either` or `http1,original,exact`.
    pub fn parse(argument: &str) -> Result<Self> {
        let mut fields = fields(unquoted(argument));
        let (negated, names) = negation(fields.next().unwrap_or_default());
        let (mut mode, mut is_exact) = (Mode::Sender, false);
        for field in fields {
            match field {
                "direction" => mode = Mode::Sender,
                "to_server" => mode = Mode::One(Direction::ToServer),
                "to_client" => mode = Mode::One(Direction::ToClient),
                "either" => mode = Mode::Either,
                "final" => mode = Mode::Final,
                "original" => mode = Mode::Original,
                "exact" => is_exact = true,
                _ => {
                    return Err(Cause::expected(
                        "a direction, either, final, original or exact",
                        field,
                    ));
                }
            }
        }
        let (mut named, mut failed, mut unknown) = (Vec::new(), false, false);
        for name in names.split('|').map(str::trim) {
            match (name, Protocol::from_name(name)) {
                ("failed", _) => failed = true,
                ("unknown", _) if !negated => unknown = true,
                (_, Some(protocol)) => named.push(protocol),
                (_, None) => return Err(Cause::UnknownProtocol(name.to_owned())),
            }
        }
        let is_meant =
            |&it: &Protocol| named.iter().any(|&name| name == it || !is_exact && name.covers(it));
        let protocols = Protocols::of(Protocol::ALL.iter().copied().filter(is_meant));
        Ok(Self { protocols, failed, unknown, negated, mode })
    }

    pub fn holds(&self, spoken: &Spoken, direction: Direction) -> bool {
        let holds = |verdict| match verdict {
            Verdict::Unknown => self.unknown,
            Verdict::Failed => self.failed != self.negated,
            Verdict::Known(protocol) => self.protocols.contains(protocol) != self.negated,
        };
        match self.mode {
            Mode::Sender => holds(spoken.by_direction[direction.index()]),
            Mode::One(direction) => holds(spoken.by_direction[direction.index()]),
            Mode::Either => spoken.by_direction.into_iter().any(holds),
            Mode::Final => holds(spoken.latest),
            Mode::Original => holds(spoken.original),
        }
    }
}
