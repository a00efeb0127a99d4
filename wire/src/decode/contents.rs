//! What a frame or a tunnel holds, before it is known to be an IP packet.

use super::link::{self, Layer, ether_type};
use super::{Arp, Malformed, Packet, Vlans, wifi};
use crate::Frame;

#[derive(Clone, Copy, Debug)]
pub struct Contents<'a> {
    pub(super) layer: Result<Layer<'a>, Malformed>,
    /// Those of the tunnel, which count unless it has tags of its own.
    pub(super) vlans: Vlans,
    /// How many bytes may be absent from its end.
    pub(super) cut: usize,
    pub(super) depth: u8,
    pub(super) scope: u32,
}

impl<'a> Frame<'a> {
    /// For what [`Frame::decode`] does not give.
    pub fn contents(&self) -> Contents<'a> {
        let layer = link::first_layer(self.link, self.data);
        Contents { layer, vlans: Vlans::default(), cut: self.missing(), depth: 0, scope: 0 }
    }

    /// If this is an 802.11 aggregate of several packets, a frame for each.
    pub(crate) fn split(&self) -> Option<Vec<Vec<u8>>> {
        let aggregate = self.contents().aggregate()?;
        let headers = &self.data[..aggregate.as_ptr().addr() - self.data.as_ptr().addr()];
        let frames = wifi::subframes(aggregate).map(|subframe| [headers, subframe].concat());
        Some(frames.collect::<Vec<_>>()).filter(|frames| frames.len() > 1)
    }
}

impl<'a> Contents<'a> {
    /// The IP packet, or the first of an 802.11 aggregate.
    #[inline]
    pub fn packet(&self) -> Result<Packet<'a>, Malformed> {
        let mut vlans = Vlans::default();
        let network = link::strip_tags(self.layer?, &mut vlans)?;
        let packet = Packet::parse(network, self.cut, vlans.or(self.vlans))?;
        Ok(Packet { depth: self.depth, scope: self.scope, ..packet })
    }

    /// The EtherType past any tags. Up to 1,500 it is an 802.3 length.
    pub fn ether_type(&self) -> Option<u16> {
        self.last_layer().map(|(kind, _)| kind)
    }

    /// Those before the first header that could not be read.
    pub fn vlans(&self) -> Vlans {
        let mut vlans = Vlans::default();
        self.layer.and_then(|layer| link::past_tags(layer, &mut vlans)).ok();
        vlans.or(self.vlans)
    }

    pub fn arp(&self) -> Option<Arp<'a>> {
        Arp::parse(self.last_layer().filter(|(kind, _)| *kind == ether_type::ARP)?.1).ok()
    }

    /// The subframes of an 802.11 aggregate after its first.
    pub fn further(&self) -> impl Iterator<Item = Self> {
        let subframes = wifi::subframes(self.aggregate().unwrap_or_default()).skip(1);
        subframes.map(|subframe| Self { layer: Ok((ether_type::A_MSDU, subframe)), ..*self })
    }

    /// The same kind of contents, with the bytes of all of a tunnel's fragments.
    pub fn reassembled<'b>(&self, bytes: &'b [u8]) -> Contents<'b> {
        let Self { layer, vlans, depth, scope, .. } = *self;
        Contents { layer: layer.map(|(kind, _)| (kind, bytes)), vlans, cut: 0, depth, scope }
    }

    /// Without the link headers that have been read.
    pub fn bytes(&self) -> &'a [u8] {
        self.layer.map_or(&[], |(_, bytes)| bytes)
    }

    pub(super) fn last_layer(&self) -> Option<Layer<'a>> {
        link::past_tags(self.layer.ok()?, &mut Vlans::default()).ok()
    }

    #[inline]
    fn aggregate(&self) -> Option<&'a [u8]> {
        let (kind, bytes) = match self.layer.ok()? {
            (ether_type::WIFI, bytes) => wifi::frame(bytes, false).ok()?,
            layer => layer,
        };
        (kind == ether_type::A_MSDU).then_some(bytes)
    }
}
