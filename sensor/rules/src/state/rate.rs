//! `threshold`, `detection_filter` and `suppress`.

use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{fields, number};
use crate::{AddressSet, Cause};

/// What matches are counted by, beside the rule.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Track {
    Source,
    Destination,
    /// `by_both`: the two addresses, in either order.
    Pair,
    Rule,
    Flow,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Rate {
    pub track: Track,
    /// At least 1.
    pub count: u32,
    pub seconds: u32,
}

impl Rate {
    pub(crate) fn parse(argument: &str) -> Result<Self, Cause> {
        Self::from_fields("detection_filter", argument, fields(argument))
    }

    fn from_fields<'a>(
        keyword: &'static str,
        argument: &str,
        fields: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, Cause> {
        let wrong =
            || Cause::argument(keyword, "track, a count above 0 and seconds, once each", argument);
        let (mut track, mut count, mut seconds) = (None, None, None);
        for (name, value) in fields {
            match name.to_ascii_lowercase().as_str() {
                "track" if track.is_none() => track = Some(Track::parse(keyword, value)?),
                "count" if count.is_none() => count = Some(number(keyword, value)?),
                "seconds" if seconds.is_none() => seconds = Some(number(keyword, value)?),
                _ => return Err(wrong()),
            }
        }
        match (track, count, seconds) {
            (Some(track), Some(count @ 1..), Some(seconds)) => Ok(Self { track, count, seconds }),
            _ => Err(wrong()),
        }
    }
}

impl Track {
    fn parse(keyword: &'static str, text: &str) -> Result<Self, Cause> {
        Ok(match text.to_ascii_lowercase().as_str() {
            "by_src" => Self::Source,
            "by_dst" => Self::Destination,
            "by_both" => Self::Pair,
            "by_rule" => Self::Rule,
            "by_flow" => Self::Flow,
            _ => {
                return Err(Cause::argument(
                    keyword,
                    "by_src, by_dst, by_both, by_rule or by_flow",
                    text,
                ));
            }
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ThresholdKind {
    /// The first `count` matches of a period alert.
    Limit,
    /// Every `count`th match within a period alerts.
    Threshold,
    /// The `count`th match of a period alerts, and no other.
    Both,
    /// The `count`th match of a flow alerts, then the one at `multiplier` times that, and so on.
    /// Counting begins anew after `seconds` without a match.
    Backoff { multiplier: u16 },
}

/// The collector is not told when a flow ends, so it remembers a `backoff` for this long.
const BACKOFF_SECONDS: &str = "3600";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Threshold {
    pub kind: ThresholdKind,
    pub rate: Rate,
}

impl Threshold {
    pub(crate) fn parse(argument: &str) -> Result<Self, Cause> {
        Self::from_fields(argument, fields(argument).collect())
    }

    pub(crate) fn passes_all(&self) -> bool {
        self.kind == ThresholdKind::Threshold && self.rate.count == 1
    }

    pub(crate) fn from_fields(
        argument: &str,
        mut fields: Vec<(&str, &str)>,
    ) -> Result<Self, Cause> {
        let at = fields.iter().position(|(name, _)| name.eq_ignore_ascii_case("type"));
        let kind = match at.map(|at| fields.remove(at).1.to_ascii_lowercase()).as_deref() {
            Some("limit") => ThresholdKind::Limit,
            Some("threshold") => ThresholdKind::Threshold,
            Some("both") => ThresholdKind::Both,
            Some("backoff") => return Self::backoff(argument, fields),
            _ => {
                return Err(Cause::argument(
                    "threshold",
                    "`type limit`, threshold, both or backoff",
                    argument,
                ));
            }
        };
        Ok(Self { kind, rate: Rate::from_fields("threshold", argument, fields.into_iter())? })
    }

    fn backoff(argument: &str, mut fields: Vec<(&str, &str)>) -> Result<Self, Cause> {
        let expected = "`track by_flow`, a count above 0 and a multiplier above 1, without seconds";
        let at = fields.iter().position(|(name, _)| name.eq_ignore_ascii_case("multiplier"));
        let multiplier = at.and_then(|at| fields.remove(at).1.parse().ok());
        fields.push(("seconds", BACKOFF_SECONDS));
        match (multiplier, Rate::from_fields("threshold", argument, fields.into_iter())) {
            (Some(multiplier @ 2..), Ok(rate @ Rate { track: Track::Flow, .. })) => {
                Ok(Self { kind: ThresholdKind::Backoff { multiplier }, rate })
            }
            _ => Err(Cause::argument("threshold", expected, argument)),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SuppressTrack {
    Source,
    Destination,
    Either,
}

/// A `suppress` line. One without addresses holds the set of all.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Suppress {
    pub track: SuppressTrack,
    pub addresses: Arc<AddressSet>,
}

impl Suppress {
    pub fn applies(&self, source: IpAddr, destination: IpAddr) -> bool {
        (self.track != SuppressTrack::Destination && self.addresses.contains(source))
            || (self.track != SuppressTrack::Source && self.addresses.contains(destination))
    }
}
