//! Addresses in and out of a hit.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::{Endpoints, Hit, HitBatch};

impl HitBatch {
    /// The watermark of a source that will send nothing more.
    pub const FINISHED: u64 = u64::MAX;
}

impl Hit {
    /// The time that outputs show.
    pub fn stamp(&self) -> u64 {
        self.time.wrapping_add_signed(self.skew)
    }

    /// The key under which its packets are kept.
    pub fn packets_key(&self) -> u64 {
        if self.flow_id == 0 { self.time | 1 << 63 } else { self.flow_id }
    }
}

impl Endpoints {
    /// `ports` are the source's and the destination's, or ICMP's type and code.
    pub fn new(protocol: u8, src: IpAddr, dst: IpAddr, ports: Option<(u16, u16)>) -> Self {
        let ((src_high, src_low), (dst_high, dst_low)) = (halves(src), halves(dst));
        let (src_port, dst_port) = ports.unwrap_or_default();
        Self {
            protocol: protocol.into(),
            ipv6: src.is_ipv6(),
            src_high,
            src_low,
            dst_high,
            dst_low,
            src_port: src_port.into(),
            dst_port: dst_port.into(),
            portless: ports.is_none(),
        }
    }

    pub fn src(&self) -> IpAddr {
        self.address(self.src_high, self.src_low)
    }

    pub fn dst(&self) -> IpAddr {
        self.address(self.dst_high, self.dst_low)
    }

    fn address(&self, high: u64, low: u64) -> IpAddr {
        if self.ipv6 {
            Ipv6Addr::from_bits(u128::from(high) << 64 | u128::from(low)).into()
        } else {
            Ipv4Addr::from_bits(low as u32).into()
        }
    }
}

fn halves(address: IpAddr) -> (u64, u64) {
    match address {
        IpAddr::V4(v4) => (0, v4.to_bits().into()),
        IpAddr::V6(v6) => ((v6.to_bits() >> 64) as u64, v6.to_bits() as u64),
    }
}
