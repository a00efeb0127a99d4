//! A captured frame, before decoding.

use crate::Time;

/// The most bytes of a frame that weir takes from an interface.
pub(crate) const SNAP_LENGTH: usize = 256 << 10;

/// A `LINKTYPE_` number of the capture formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize, serde::Serialize)]
pub struct LinkType(pub u16);

impl LinkType {
    pub const NULL: Self = Self(0);
    pub const ETHERNET: Self = Self(1);
    pub const PPP: Self = Self(9);
    /// Raw IP as most systems number it in memory; it has leaked into files.
    pub const RAW_12: Self = Self(12);
    /// Raw IP as OpenBSD numbers it.
    pub const RAW_14: Self = Self(14);
    pub const PPP_HDLC: Self = Self(50);
    pub const PPPOE: Self = Self(51);
    pub const RAW: Self = Self(101);
    pub const CISCO_HDLC: Self = Self(104);
    pub const WIFI: Self = Self(105);
    pub const LOOP: Self = Self(108);
    pub const LINUX_COOKED: Self = Self(113);
    pub const PFLOG: Self = Self(117);
    pub const WIFI_PRISM: Self = Self(119);
    pub const WIFI_RADIOTAP: Self = Self(127);
    pub const WIFI_AVS: Self = Self(163);
    pub const PPI: Self = Self(192);
    pub const IPV4: Self = Self(228);
    pub const IPV6: Self = Self(229);
    pub const NFLOG: Self = Self(239);
    pub const LINUX_COOKED_2: Self = Self(276);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub time: Time,
    pub link: LinkType,
    pub data: &'a [u8],
    /// The length before the snap length cut it.
    pub wire_len: u32,
}

impl<'a> Frame<'a> {
    /// An Ethernet frame that was captured whole.
    #[inline]
    pub fn ethernet(time: Time, data: &'a [u8]) -> Self {
        Self { time, link: LinkType::ETHERNET, data, wire_len: data.len() as u32 }
    }

    /// How many bytes the snap length cut off.
    #[inline]
    pub fn missing(&self) -> usize {
        (self.wire_len as usize).saturating_sub(self.data.len())
    }
}

/// A frame that outlives the buffer that it was read into.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnedFrame {
    pub time: Time,
    pub link: LinkType,
    pub data: Vec<u8>,
    pub wire_len: u32,
}

impl OwnedFrame {
    pub fn frame(&self) -> Frame<'_> {
        Frame { time: self.time, link: self.link, data: &self.data, wire_len: self.wire_len }
    }
}

impl From<Frame<'_>> for OwnedFrame {
    fn from(Frame { time, link, data, wire_len }: Frame<'_>) -> Self {
        Self { time, link, data: data.to_vec(), wire_len }
    }
}
