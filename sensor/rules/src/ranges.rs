//! Sets of addresses and ports, as sorted ranges.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde::{Deserialize, Serialize};

use crate::Cause;
use crate::error::excerpt;

trait Bound: Copy + Ord {
    const MIN: Self;
    const MAX: Self;
    fn next(self) -> Option<Self>;
    fn previous(self) -> Option<Self>;
}

macro_rules! bound {
    ($($integer:ty),*) => {$(
        impl Bound for $integer {
            const MIN: Self = 0;
            const MAX: Self = <$integer>::MAX;
            fn next(self) -> Option<Self> { self.checked_add(1) }
            fn previous(self) -> Option<Self> { self.checked_sub(1) }
        }
    )*};
}
bound!(u16, u32, u128);

/// Sorts and joins inclusive ranges, so that equal sets have equal lists.
fn normalised<T: Bound>(mut ranges: Vec<(T, T)>) -> Box<[(T, T)]> {
    ranges.sort_unstable();
    ranges.dedup_by(|later, earlier| {
        let touches = earlier.1.next().is_none_or(|next| later.0 <= next);
        if touches {
            earlier.1 = earlier.1.max(later.1);
        }
        touches
    });
    ranges.into()
}

fn gaps<T: Bound>(ranges: &[(T, T)]) -> Box<[(T, T)]> {
    let mut gaps = Vec::with_capacity(ranges.len() + 1);
    let mut from = Some(T::MIN);
    for &(low, high) in ranges {
        gaps.extend(from.zip(low.previous()));
        from = high.next();
    }
    gaps.extend(from.map(|from| (from, T::MAX)));
    gaps.into()
}

#[inline]
fn holds<T: Bound>(ranges: &[(T, T)], value: T) -> bool {
    ranges
        .get(ranges.partition_point(|range| range.1 < value))
        .is_some_and(|range| range.0 <= value)
}

/// What the list syntax of headers needs from a set.
pub(crate) trait Set: Clone + Default + Eq + std::hash::Hash {
    fn parse_item(text: &str) -> Result<Self, Cause>;
    fn union(sets: &[Self]) -> Self;
    fn complement(&self) -> Self;

    /// What negating it picks from.
    fn universe(&self) -> Self {
        Self::default().complement()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PortSet(Box<[(u16, u16)]>);

impl PortSet {
    #[inline]
    pub fn contains(&self, port: u16) -> bool {
        holds(&self.0, port)
    }

    pub fn is_any(&self) -> bool {
        *self.0 == [(0, u16::MAX)]
    }

    /// Inclusive, sorted and disjoint.
    pub fn ranges(&self) -> &[(u16, u16)] {
        &self.0
    }
}

impl Set for PortSet {
    fn parse_item(text: &str) -> Result<Self, Cause> {
        let bound = |text: &str, open| {
            if text.trim().is_empty() { Some(open) } else { text.trim().parse().ok() }
        };
        let range = match text.split_once(':') {
            Some((low, high)) => bound(low, 0).zip(bound(high, u16::MAX)),
            None => text.parse().ok().map(|port| (port, port)),
        };
        let range =
            range.filter(|(low, high)| low <= high).ok_or_else(|| Cause::Port(excerpt(text)))?;
        Ok(Self([range].into()))
    }

    fn union(sets: &[Self]) -> Self {
        Self(normalised(sets.iter().flat_map(|set| &set.0).copied().collect()))
    }

    fn complement(&self) -> Self {
        Self(gaps(&self.0))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AddressSet {
    v4: Box<[(u32, u32)]>,
    v6: Box<[(u128, u128)]>,
}

impl AddressSet {
    #[inline]
    pub fn contains(&self, address: IpAddr) -> bool {
        match address {
            IpAddr::V4(address) => holds(&self.v4, address.to_bits()),
            IpAddr::V6(address) => holds(&self.v6, address.to_bits()),
        }
    }

    pub fn is_any(&self) -> bool {
        *self.v4 == [(0, u32::MAX)] && *self.v6 == [(0, u128::MAX)]
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        Self::union(&[self.complement(), other.complement()]).complement() != Self::default()
    }

    /// Inclusive, sorted and disjoint.
    pub fn v4(&self) -> &[(u32, u32)] {
        &self.v4
    }

    /// Inclusive, sorted and disjoint.
    pub fn v6(&self) -> &[(u128, u128)] {
        &self.v6
    }
}

fn address_range(text: &str) -> Option<(IpAddr, IpAddr)> {
    if let Some((low, high)) = text.split_once('-') {
        return low.trim().parse().ok().zip(high.trim().parse().ok());
    }
    let Some((address, length)) = text.split_once('/') else {
        return text.parse().ok().map(|address| (address, address));
    };
    Some(match address.parse().ok()? {
        IpAddr::V4(address) => {
            let hosts = match length.parse::<Ipv4Addr>() {
                Ok(mask) => {
                    Some(!mask.to_bits()).filter(|hosts| hosts & hosts.wrapping_add(1) == 0)?
                }
                Err(_) => u32::MAX
                    .checked_shr(length.parse().ok().filter(|&bits| bits <= 32)?)
                    .unwrap_or(0),
            };
            let hosts = Ipv4Addr::from_bits(hosts);
            ((address & !hosts).into(), (address | hosts).into())
        }
        IpAddr::V6(address) => {
            let hosts = u128::MAX
                .checked_shr(length.parse().ok().filter(|&bits| bits <= 128)?)
                .unwrap_or(0);
            let hosts = Ipv6Addr::from_bits(hosts);
            ((address & !hosts).into(), (address | hosts).into())
        }
    })
}

impl Set for AddressSet {
    fn parse_item(text: &str) -> Result<Self, Cause> {
        match address_range(text) {
            Some((IpAddr::V4(low), IpAddr::V4(high))) if low <= high => {
                Ok(Self { v4: [(low.to_bits(), high.to_bits())].into(), ..Self::default() })
            }
            Some((IpAddr::V6(low), IpAddr::V6(high))) if low <= high => {
                Ok(Self { v6: [(low.to_bits(), high.to_bits())].into(), ..Self::default() })
            }
            _ => Err(Cause::Address(excerpt(text))),
        }
    }

    fn union(sets: &[Self]) -> Self {
        Self {
            v4: normalised(sets.iter().flat_map(|set| &set.v4).copied().collect()),
            v6: normalised(sets.iter().flat_map(|set| &set.v6).copied().collect()),
        }
    }

    fn complement(&self) -> Self {
        Self { v4: gaps(&self.v4), v6: gaps(&self.v6) }
    }

    /// As in Suricata, `!10.0.0.0/8` is the rest of IPv4, and holds no IPv6 address.
    fn universe(&self) -> Self {
        fn whole<T: Bound>(ranges: &[(T, T)]) -> Box<[(T, T)]> {
            if ranges.is_empty() { Box::default() } else { gaps(&[]) }
        }
        Self { v4: whole(&self.v4), v6: whole(&self.v6) }
    }
}
