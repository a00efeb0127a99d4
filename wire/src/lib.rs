//! Frame decoding, flow identity, placement, the link format and capture files.

pub mod build;
pub mod capture;
mod checksum;
pub mod clock;
mod decode;
mod direction;
mod frame;
mod identity;
pub mod link;
mod place;
mod time;
pub mod trim;
pub mod udp;

pub use capture::Config;
pub use clock::Skew;
pub use decode::{
    Arp, Carried, Contents, DecodeEvent, DecodeEvents, Fragment, Icmp, Ip, MAX_TUNNEL_DEPTH,
    Malformed, Packet, Quoted, Sctp, Tcp, Transport, Tunnel, TunnelConfig, Tunnels, Udp, Vlans,
    defragmented_header, port, protocol,
};
pub use direction::Direction;
pub use frame::{Frame, LinkType, OwnedFrame};
pub use identity::{Endpoints, FlowKey, fold};
pub use place::{BUCKETS, Piece, Placed, Placement, Placer, PlacerCounters, Run};
pub use time::Time;
