//! What can be odd about a packet's headers, by the names that `decode-event` uses.

use std::ops::BitOr;

macro_rules! events {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum DecodeEvent {
            $($variant,)*
        }

        impl DecodeEvent {
            pub const ALL: &[(&str, Self)] = &[$(($name, Self::$variant),)*];
        }
    };
}

events! {
    Ipv4TooSmall = "ipv4.pkt_too_small",
    Ipv4HeaderLength = "ipv4.hlen_too_small",
    Ipv4TotalLength = "ipv4.iplen_smaller_than_hlen",
    Ipv4Truncated = "ipv4.trunc_pkt",
    Ipv4Version = "ipv4.wrong_ip_version",
    Ipv4OptionInvalid = "ipv4.opt_invalid",
    Ipv4OptionLength = "ipv4.opt_invalid_len",
    Ipv4OptionMalformed = "ipv4.opt_malformed",
    Ipv4OptionPadding = "ipv4.opt_pad_required",
    Ipv4OptionEnd = "ipv4.opt_eol_required",
    Ipv4OptionDuplicate = "ipv4.opt_duplicate",
    Ipv4OptionUnknown = "ipv4.opt_unknown",
    Ipv4WithIcmpv6 = "ipv4.icmpv6",
    Ipv4FragmentTooLarge = "ipv4.frag_pkt_too_large",
    Ipv4FragmentOverlap = "ipv4.frag_overlap",
    Ipv6TooSmall = "ipv6.pkt_too_small",
    Ipv6Truncated = "ipv6.trunc_pkt",
    Ipv6Version = "ipv6.wrong_ip_version",
    Ipv6ExtensionTruncated = "ipv6.trunc_exthdr",
    Ipv6SecondFragmentHeader = "ipv6.exthdr_dupl_fh",
    Ipv6UselessFragmentHeader = "ipv6.exthdr_useless_fh",
    Ipv6SecondRouting = "ipv6.exthdr_dupl_rh",
    Ipv6SecondHopByHop = "ipv6.exthdr_dupl_hh",
    Ipv6ThirdDestination = "ipv6.exthdr_dupl_dh",
    Ipv6SecondAuthentication = "ipv6.exthdr_dupl_ah",
    Ipv6OptionLength = "ipv6.exthdr_invalid_optlen",
    Ipv6AuthenticationReserved = "ipv6.exthdr_ah_res_not_null",
    Ipv6HopByHopUnknown = "ipv6.hopopts_unknown_opt",
    Ipv6HopByHopOnlyPadding = "ipv6.hopopts_only_padding",
    Ipv6DestinationUnknown = "ipv6.dstopts_unknown_opt",
    Ipv6DestinationOnlyPadding = "ipv6.dstopts_only_padding",
    Ipv6RoutingType0 = "ipv6.rh_type_0",
    Ipv6EmptyPadding = "ipv6.zero_len_padn",
    Ipv6FragmentReserved = "ipv6.fh_non_zero_reserved_field",
    Ipv6DataAfterNone = "ipv6.data_after_none_header",
    Ipv6UnknownNextHeader = "ipv6.unknown_next_header",
    Ipv6WithIcmpv4 = "ipv6.icmpv4",
    Ipv6FragmentTooLarge = "ipv6.frag_pkt_too_large",
    Ipv6FragmentOverlap = "ipv6.frag_overlap",
    Ipv6FragmentLength = "ipv6.frag_invalid_length",
    Ipv4InIpv6TooSmall = "ipv6.ipv4_in_ipv6_too_small",
    Ipv4InIpv6Version = "ipv6.ipv4_in_ipv6_wrong_version",
    Ipv6InIpv6TooSmall = "ipv6.ipv6_in_ipv6_too_small",
    Ipv6InIpv6Version = "ipv6.ipv6_in_ipv6_wrong_version",
    Icmpv4TooSmall = "icmpv4.pkt_too_small",
    Icmpv4Type = "icmpv4.unknown_type",
    Icmpv4Code = "icmpv4.unknown_code",
    Icmpv4Truncated = "icmpv4.ipv4_trunc_pkt",
    Icmpv4QuoteVersion = "icmpv4.ipv4_unknown_ver",
    Icmpv4QuoteAddress = "icmpv4.ipv4_emb_addr_mismatch",
    Icmpv6TooSmall = "icmpv6.pkt_too_small",
    Icmpv6Type = "icmpv6.unknown_type",
    Icmpv6Code = "icmpv6.unknown_code",
    Icmpv6Truncated = "icmpv6.ipv6_trunc_pkt",
    Icmpv6QuoteVersion = "icmpv6.ipv6_unknown_version",
    Icmpv6ListenerHopLimit = "icmpv6.mld_message_with_invalid_hl",
    Icmpv6Unassigned = "icmpv6.unassigned_type",
    Icmpv6Experimental = "icmpv6.experimentation_type",
    TcpTooSmall = "tcp.pkt_too_small",
    TcpHeaderTruncated = "tcp.hlen_too_small",
    TcpHeaderLength = "tcp.invalid_optlen",
    TcpOptionLength = "tcp.opt_invalid_len",
    TcpOptionDuplicate = "tcp.opt_duplicate",
    TcpWindowScale = "tcp.opt_wscale_over_max",
    UdpTruncated = "udp.pkt_too_small",
    UdpTooSmall = "udp.hlen_too_small",
    UdpLength = "udp.len_invalid",
    SctpTooSmall = "sctp.pkt_too_small",
    EspTooSmall = "esp.pkt_too_small",
    CookedTooSmall = "sll.pkt_too_small",
    Cooked2TooSmall = "sll2.pkt_too_small",
    RawVersion = "ipraw.invalid_ip_version",
    NullTooSmall = "ltnull.pkt_too_small",
    NullFamily = "ltnull.unsupported_type",
    HdlcTooSmall = "chdlc.pkt_too_small",
    EthernetTooSmall = "ethernet.pkt_too_small",
    EthernetUnknownType = "ethernet.unknown_ethertype",
    VlanTooSmall = "vlan.header_too_small",
    VlanUnknownType = "vlan.unknown_type",
    VlanTooMany = "vlan.too_many_layers",
    VnTagTooSmall = "vntag.header_too_small",
    VnTagUnknownType = "vntag.unknown_type",
    BackboneBridgeTooSmall = "ieee8021ah.header_too_small",
    FabricPathTooSmall = "dce.pkt_too_small",
    NshTooSmall = "nsh.header_too_small",
    MplsHeaderTooSmall = "mpls.header_too_small",
    MplsTooSmall = "mpls.pkt_too_small",
    MplsRouterAlert = "mpls.bad_label_router_alert",
    MplsImplicitNull = "mpls.bad_label_implicit_null",
    MplsReservedLabel = "mpls.bad_label_reserved",
    MplsUnknownPayload = "mpls.unknown_payload_type",
    PppTooSmall = "ppp.pkt_too_small",
    PppUncompressedTooSmall = "ppp.vju_pkt_too_small",
    PppIpv4TooSmall = "ppp.ip4_pkt_too_small",
    PppIpv6TooSmall = "ppp.ip6_pkt_too_small",
    PppUnknownProtocol = "ppp.wrong_type",
    PppUnsupportedProtocol = "ppp.unsup_proto",
    PppoeTooSmall = "pppoe.pkt_too_small",
    PppoeCode = "pppoe.wrong_code",
    PppoeTags = "pppoe.malformed_tags",
    ArpTooSmall = "arp.pkt_too_small",
    ArpHardware = "arp.unsupported_hardware",
    ArpProtocol = "arp.unsupported_protocol",
    ArpHardwareSize = "arp.invalid_hardware_size",
    ArpProtocolSize = "arp.invalid_protocol_size",
    ArpOpcode = "arp.unsupported_opcode",
    GreTooSmall = "gre.pkt_too_small",
    GreVersion = "gre.wrong_version",
    Gre0Recursion = "gre.version0_recur",
    Gre0Flags = "gre.version0_flags",
    Gre0Truncated = "gre.version0_hdr_too_big",
    Gre0SourceRoute = "gre.version0_malformed_sre_hdr",
    Gre1Checksum = "gre.version1_chksum",
    Gre1Routing = "gre.version1_route",
    Gre1StrictRoute = "gre.version1_ssr",
    Gre1Recursion = "gre.version1_recur",
    Gre1Flags = "gre.version1_flags",
    Gre1NoKey = "gre.version1_no_key",
    Gre1Protocol = "gre.version1_wrong_protocol",
    Gre1SourceRoute = "gre.version1_malformed_sre_hdr",
    Gre1Truncated = "gre.version1_hdr_too_big",
    ErspanTooSmall = "erspan.header_too_small",
    ErspanVersion = "erspan.unsupported_version",
    ErspanTooManyVlans = "erspan.too_many_vlan_layers",
    TooManyLayers = "too_many_layers",
    CaptureTruncated = "afpacket.trunc_pkt",
}

/// A set of events. `u128` would double a packet's alignment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DecodeEvents([u64; 2]);

const _: () = assert!(DecodeEvent::ALL.len() <= 8 * size_of::<DecodeEvents>());

impl DecodeEvents {
    pub const NONE: Self = Self([0; 2]);

    #[inline]
    pub fn has(self, event: DecodeEvent) -> bool {
        self.0[event as usize / 64] >> (event as usize % 64) & 1 == 1
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        DecodeEvent::ALL.iter().filter(move |(_, event)| self.has(*event)).map(|&(name, _)| name)
    }

    pub fn add(&mut self, event: DecodeEvent) {
        self.0[event as usize / 64] |= 1 << (event as usize % 64);
    }

    pub(super) fn add_if(&mut self, holds: bool, event: DecodeEvent) {
        self.extend(holds.then_some(event));
    }
}

impl Extend<DecodeEvent> for DecodeEvents {
    fn extend<I: IntoIterator<Item = DecodeEvent>>(&mut self, events: I) {
        events.into_iter().for_each(|event| self.add(event));
    }
}

impl BitOr for DecodeEvents {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self([self.0[0] | other.0[0], self.0[1] | other.0[1]])
    }
}
