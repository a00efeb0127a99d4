//! Why a header could not be decoded.

macro_rules! reasons {
    ($($variant:ident = $name:literal,)*) => {
        /// Each reason has a name, for its counter.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, thiserror::Error)]
        #[error("{}", self.name())]
        pub enum Malformed {
            $($variant,)*
        }

        impl Malformed {
            /// In the order of `reason as usize`.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

reasons! {
    NotIp = "not_ip",
    UnknownLinkType = "unknown_link_type",
    LinkTruncated = "link_truncated",
    TooManyTags = "too_many_tags",
    IpVersion = "ip_version",
    Ipv4Truncated = "ipv4_truncated",
    Ipv4HeaderLength = "ipv4_header_length",
    Ipv4TotalLength = "ipv4_total_length",
    Ipv6Truncated = "ipv6_truncated",
    Ipv6ExtensionTruncated = "ipv6_extension_truncated",
    DatagramTooLong = "datagram_too_long",
    TcpTruncated = "tcp_truncated",
    TcpHeaderLength = "tcp_header_length",
    UdpTruncated = "udp_truncated",
    UdpLength = "udp_length",
    IcmpTruncated = "icmp_truncated",
    SctpTruncated = "sctp_truncated",
    TunnelTruncated = "tunnel_truncated",
    TunnelTooDeep = "tunnel_too_deep",
    WifiManagement = "wifi_management",
    WifiEncrypted = "wifi_encrypted",
    WifiChecksum = "wifi_checksum",
    WifiAggregate = "wifi_aggregate",
}

impl Malformed {
    /// Nothing is wrong or missing: it is just something other than IP.
    pub fn is_other_protocol(self) -> bool {
        matches!(self, Self::NotIp | Self::WifiManagement | Self::WifiEncrypted)
    }
}
