//! Naming a protocol from the first bytes of one direction.
//!
//! Protocols with a distinctive opening are found on any port. The others need their usual port too.

use serde::{Deserialize, Serialize};
use weir_wire::Direction;

use crate::cut::starts_nocase;
use crate::protocols::{self, LIST};
use crate::{Config, Protocol};

/// No probe needs more of a stream.
pub(crate) const ENOUGH: usize = 64;
/// With fewer bytes than these from a client and a server, a stream is not given up.
pub(crate) const LEAST: [usize; 2] = [17, 8];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum Recognition {
    #[default]
    Undecided,
    Known(Protocol),
    Failed,
    /// Undecided, and the bytes that are held back may be a PROXY header.
    InProxyHeader,
}

/// The start of a stream, or a datagram.
#[derive(Clone, Copy)]
pub(crate) struct Sample<'a> {
    pub bytes: &'a [u8],
    pub direction: Direction,
    pub is_datagram: bool,
    /// The server's.
    pub port: u16,
    /// `port` is one of those of the protocol that is asked.
    pub on_port: bool,
    /// Client and server are a guess, and the probe may answer [`Fit::Backwards`].
    pub may_be_backwards: bool,
}

/// What a probe makes of a sample.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    No,
    /// More of the stream may still show it.
    TooShort,
    /// Other protocols begin like this too, so it counts only once the other direction has spoken.
    Consistent,
    /// It names nothing, but will do in a flow whose other direction has named the protocol.
    IfKnown,
    /// Plausible, given that it is on the protocol's port.
    ByPort,
    /// Distinctive on any port.
    ByContent,
    /// Distinctive, and it says that it travels in the other direction.
    Backwards,
}

impl Fit {
    pub fn by_content(fits: bool) -> Self {
        if fits { Self::ByContent } else { Self::No }
    }

    pub fn if_known(fits: bool) -> Self {
        Self::No.or_if_known(fits)
    }

    pub fn or_if_known(self, fits: bool) -> Self {
        if self == Self::No && fits { Self::IfKnown } else { self }
    }
}

impl Sample<'_> {
    pub fn is_request(&self) -> bool {
        self.direction == Direction::ToServer
    }

    /// In any case.
    pub fn starts_with(&self, prefixes: &[&[u8]]) -> bool {
        prefixes.iter().any(|prefix| starts_nocase(self.bytes, prefix))
    }

    pub fn by_port(&self, is_plausible: bool) -> Fit {
        if self.on_port && is_plausible { Fit::ByPort } else { Fit::No }
    }

    /// Whether a flow that speaks `known` takes these bytes, whatever else they look like.
    pub fn continues(&self, known: Protocol) -> bool {
        !self.bytes.is_empty() && (known.descriptor().probe)(self) == Fit::IfKnown
    }

    /// For bytes that name no protocol by themselves, in a flow that speaks `known`: the protocol
    /// that they are consistent with, `known` if possible.
    pub fn resemblance(&self, known: Protocol) -> Option<Protocol> {
        if self.continues(known) {
            return Some(known);
        }
        let all = LIST.iter().map(|descriptor| Protocol::with_id(descriptor.id));
        let mut candidates = [known].into_iter().chain(all);
        candidates.find(|protocol| (protocol.descriptor().probe)(self) == Fit::Consistent)
    }

    /// Also says whether the bytes belong to the opposite direction.
    #[inline(never)]
    pub fn recognise(self, config: &Config) -> (Recognition, bool) {
        match self.is_datagram {
            true => self.recognise_as::<true>(config),
            false => self.recognise_as::<false>(config),
        }
    }

    /// With a constant transport, the usual ports become part of the code.
    #[inline(always)]
    fn recognise_as<const IS_DATAGRAM: bool>(mut self, config: &Config) -> (Recognition, bool) {
        // A datagram has less in it that is distinctive, so there the port counts for more.
        let best = if IS_DATAGRAM { Fit::ByPort } else { Fit::ByContent };
        let mut second_best = None;
        let mut is_short = self.bytes.len() < LEAST[self.direction.index()];
        let found = protocols::find_map(
            #[inline(always)]
            |descriptor| {
                self.on_port = config.has_port(descriptor, IS_DATAGRAM, self.port)?;
                let known = Recognition::Known(Protocol::with_id(descriptor.id));
                match (descriptor.probe)(&self) {
                    Fit::No | Fit::Consistent | Fit::IfKnown => {}
                    Fit::TooShort => is_short = self.bytes.len() < ENOUGH,
                    Fit::Backwards => return Some((known, true)),
                    fit if fit == best => return Some((known, false)),
                    _ => second_best = second_best.or(Some(known)),
                }
                None
            },
        );
        let may_wait = is_short && !IS_DATAGRAM;
        let otherwise = if may_wait { Recognition::Undecided } else { Recognition::Failed };
        found.unwrap_or((second_best.unwrap_or(otherwise), false))
    }
}
