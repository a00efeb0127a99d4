//! What one worker lends to every flow that it tracks.

use weir_wire::Packet;

use crate::{Config, Pool};

#[derive(Debug, Default)]
pub struct Workspace {
    pub config: Config,
    pub pool: Pool,
    pub counters: Counters,
}

impl Workspace {
    pub fn new(config: Config) -> Self {
        Self { config, ..Self::default() }
    }

    /// Whether the receiver would accept the packet's checksum, as far as we are to check.
    #[inline]
    pub(crate) fn trusts(&self, packet: &Packet<'_>) -> bool {
        !self.config.checksums || packet.transport_checksum_ok() != Some(false)
    }
}

/// Declares an enum of things to count, each with a name, and a set of counters for it.
#[macro_export]
macro_rules! counters {
    ($visibility:vis $set:ident of $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $visibility enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            const ALL: &[Self] = &[$(Self::$variant,)*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }

        #[derive(Clone, Debug, Default)]
        $visibility struct $set([u64; $name::ALL.len()]);

        impl $set {
            #[inline]
            pub fn count(&mut self, what: $name) {
                self.add(what, true);
            }

            #[inline]
            pub fn add(&mut self, what: $name, amount: impl Into<u64>) {
                self.0[what as usize] += amount.into();
            }

            #[inline]
            #[allow(dead_code, reason = "not every set is read singly")]
            pub fn get(&self, what: $name) -> u64 {
                self.0[what as usize]
            }

            pub fn named(&self) -> impl Iterator<Item = (&'static str, u64)> {
                $name::ALL.iter().map(|what| what.name()).zip(self.0)
            }
        }
    };
}

counters! {
    pub Counters of Counter {
        TcpPackets = "tcp_packets",
        /// TCP packets with a payload and a good checksum, other than SYNs.
        TcpDataPackets = "tcp_data_packets",
        BadChecksum = "bad_checksum",
        /// Data packets of connections that are not followed, and that `midstream` would follow.
        NoHandshake = "no_handshake",
        /// Data packets of flows whose other end has sent nothing.
        OneWay = "one_way",
        /// Connections in which one end's packets overtook the other's SYN or SYN-ACK.
        HandshakesReordered = "handshakes_reordered",
        /// Their data packets that had been counted as one-way and without a handshake.
        EarlyData = "early_data",
        /// Outside the window, acknowledging the impossible, or with an old time stamp.
        SegmentsRefused = "segments_refused",
        /// Times that the capture missed more than a window of a connection.
        Resynchronised = "resynchronised",
        ResetsRefused = "resets_refused",
        SegmentsPastDepth = "segments_past_depth",
        SegmentsPastHoleLimit = "segments_past_hole_limit",
        UrgentBytesPastLimit = "urgent_bytes_past_limit",
        OverlapsDisagreeing = "overlaps_disagreeing",
        Fragments = "fragments",
        /// Cut by the snap length, or making a datagram too long.
        FragmentsRefused = "fragments_refused",
        FragmentOverlapsDisagreeing = "fragment_overlaps_disagreeing",
        Defragmented = "defragmented",
    }
}
