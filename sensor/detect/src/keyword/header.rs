//! Keywords that test the headers of one packet.

use weir_app::argument;
use weir_wire::{Packet, protocol};

use crate::cause::{Cause, Result};
use crate::keyword::decoding::DecodingTest;
use crate::syntax::{Comparison, fields, negation, number, one_of, unquoted};

type Read = fn(&Packet) -> Option<u32>;

/// Each keyword that compares a number, with where the number is.
const NUMBERS: &[(&[&str], Read)] = &[
    (&["ttl"], |packet| Some(packet.ip.ttl().into())),
    (&["id"], |packet| Some(packet.ip.id()?.into())),
    (&["tos"], |packet| (!packet.ip.is_v6()).then(|| packet.ip.tos().into())),
    (&["fragoffset"], fragment_offset),
    (&["seq", "tcp.seq"], |packet| Some(packet.tcp()?.seq())),
    (&["ack", "tcp.ack"], |packet| Some(packet.tcp()?.ack())),
    (&["window", "tcp.window"], |packet| Some(packet.tcp()?.window().into())),
    (&["tcp.mss"], |packet| Some(packet.tcp()?.mss()?.into())),
    (&["tcp.wscale"], |packet| Some(packet.tcp()?.window_scale()?.into())),
    (&["itype"], |packet| Some(packet.icmp()?.kind().into())),
    (&["icode"], |packet| Some(packet.icmp()?.code().into())),
    (&["icmp_id"], |packet| Some(packet.icmp()?.id_and_seq()?.0.into())),
    (&["icmp_seq"], |packet| Some(packet.icmp()?.id_and_seq()?.1.into())),
    (&["icmpv6.mtu"], |packet| packet.icmp().filter(|icmp| icmp.is_v6())?.mtu()),
];

/// As Suricata has it: in units of eight bytes for IPv4, and in bytes for IPv6.
fn fragment_offset(packet: &Packet) -> Option<u32> {
    let bytes = packet.ip.fragment().map(|fragment| u32::from(fragment.offset));
    if packet.ip.is_v6() { bytes } else { Some(bytes.unwrap_or(0) / 8) }
}

type Verify = fn(&Packet) -> Option<bool>;

const CHECKSUMS: &[(&str, Verify)] = &[
    ("ipv4-csum", |packet| packet.ip.checksum_ok()),
    ("tcpv4-csum", |packet| transport_checksum(packet, false, protocol::TCP)),
    ("tcpv6-csum", |packet| transport_checksum(packet, true, protocol::TCP)),
    ("udpv4-csum", |packet| transport_checksum(packet, false, protocol::UDP)),
    ("udpv6-csum", |packet| transport_checksum(packet, true, protocol::UDP)),
    ("icmpv4-csum", |packet| transport_checksum(packet, false, protocol::ICMP)),
    ("icmpv6-csum", |packet| transport_checksum(packet, true, protocol::ICMPV6)),
];

fn transport_checksum(packet: &Packet, v6: bool, protocol: u8) -> Option<bool> {
    (packet.ip.is_v6() == v6 && packet.ip.protocol() == protocol)
        .then(|| packet.transport_checksum_ok())?
}

const TCP_FLAGS: &[(char, u8)] = &[
    ('F', 1),
    ('S', 2),
    ('R', 4),
    ('P', 8),
    ('A', 16),
    ('U', 32),
    ('E', 64),
    ('2', 64),
    ('C', 128),
    ('1', 128),
    ('0', 0),
];
const IP_FLAGS: &[(char, u8)] = &[('M', 1), ('D', 2), ('R', 4)];
const IP_OPTIONS: &[(&str, Option<u8>)] = &[
    ("eol", Some(0)),
    ("nop", Some(1)),
    ("rr", Some(7)),
    ("ts", Some(68)),
    ("sec", Some(130)),
    ("lsrr", Some(131)),
    ("lsrre", Some(132)),
    ("esec", Some(133)),
    ("satid", Some(136)),
    ("ssrr", Some(137)),
    ("any", None),
];

pub enum HeaderTest {
    Number(Read, Comparison),
    TcpFlags(Flags),
    IpFlags(Flags),
    /// `None` is any option.
    IpOption(Option<u8>),
    SameIp,
    Decoding(DecodingTest),
    Checksum {
        verify: Verify,
        valid: bool,
    },
    /// A call to this ONC RPC program, version and procedure.
    Rpc([Option<u32>; 3]),
}

impl HeaderTest {
    /// `None` if `name` is none of these keywords.
    pub fn parse(name: &str, argument: &str) -> Result<Option<Self>> {
        if let Some(&(_, read)) = NUMBERS.iter().find(|(names, _)| names.contains(&name)) {
            let value = |text: &str| match text.trim().strip_prefix(['x', 'X']) {
                Some(hex) => argument::number(&format!("0x{hex}")),
                None => argument::number(text),
            };
            return Ok(Some(Self::Number(read, Comparison::parse_with(argument, value)?)));
        }
        if let Some(&(_, verify)) = CHECKSUMS.iter().find(|(keyword, _)| *keyword == name) {
            let valid = one_of(
                unquoted(argument),
                "valid or invalid",
                &[("valid", true), ("invalid", false)],
            )?;
            return Ok(Some(Self::Checksum { verify, valid }));
        }
        Ok(Some(match name {
            "flags" | "tcp.flags" => Self::TcpFlags(Flags::parse(argument, TCP_FLAGS)?),
            "fragbits" => Self::IpFlags(Flags::parse(argument, IP_FLAGS)?),
            "ipopts" => Self::IpOption(one_of(argument, "the name of an IP option", IP_OPTIONS)?),
            "sameip" => Self::SameIp,
            "rpc" => {
                let mut wanted = [None; 3];
                for (slot, field) in wanted.iter_mut().zip(fields(argument)) {
                    *slot = (field != "*").then(|| number(field)).transpose()?;
                }
                Self::Rpc(wanted)
            }
            _ => return Ok(DecodingTest::parse(name, argument)?.map(Self::Decoding)),
        }))
    }

    /// `payload` is the packet's, or nothing if that is no longer inspected.
    pub fn holds(&self, packet: &Packet, payload: &[u8]) -> bool {
        match self {
            Self::Number(read, comparison) => {
                read(packet).is_some_and(|value| comparison.holds(value))
            }
            Self::TcpFlags(flags) => packet.tcp().is_some_and(|tcp| flags.hold(tcp.flags())),
            Self::IpFlags(flags) => packet.ip.flags().is_some_and(|set| flags.hold(set)),
            Self::IpOption(wanted) => {
                packet.ip.options().any(|(kind, _)| wanted.is_none_or(|wanted| wanted == kind))
            }
            Self::Decoding(test) => test.holds(packet.events, packet.vlans),
            Self::SameIp => packet.ip.src() == packet.ip.dst(),
            Self::Checksum { verify, valid } => verify(packet) == Some(*valid),
            Self::Rpc(wanted) => rpc_call(packet, payload).is_some_and(|call| {
                wanted
                    .iter()
                    .zip(call)
                    .all(|(wanted, found)| wanted.is_none_or(|wanted| wanted == found))
            }),
        }
    }
}

fn rpc_call(packet: &Packet, payload: &[u8]) -> Option<[u32; 3]> {
    let record_mark = if packet.tcp().is_some() { 4 } else { packet.udp().map(|_| 0)? };
    let (words, _) = payload.get(record_mark..)?.as_chunks();
    let [_, kind, _, program, version, procedure] = words.first_chunk()?.map(u32::from_be_bytes);
    (kind == 0).then_some([program, version, procedure])
}

#[derive(Clone, Copy)]
enum Quantifier {
    Exactly,
    AtLeast,
    Any,
    NotAll,
}

/// `SA`, `S+`, `*SF`, `!R` or `S,12`, where the flags after the comma are ignored.
pub struct Flags {
    wanted: u8,
    ignored: u8,
    quantifier: Quantifier,
}

impl Flags {
    fn parse(argument: &str, letters: &[(char, u8)]) -> Result<Self> {
        let (wanted, ignored) = argument.split_once(',').unwrap_or((argument, ""));
        let quantifier = match wanted.chars().find(|c| "+*!".contains(*c)) {
            None => Quantifier::Exactly,
            Some('+') => Quantifier::AtLeast,
            Some('*') => Quantifier::Any,
            Some(_) => Quantifier::NotAll,
        };
        let bits = |text: &str| {
            text.chars().filter(|c| !"+*! ".contains(*c)).try_fold(0, |bits, c| {
                let row = letters.iter().find(|(letter, _)| letter.eq_ignore_ascii_case(&c));
                row.map(|(_, bit)| bits | bit)
                    .ok_or_else(|| Cause::expected("flag letters", argument))
            })
        };
        if wanted.trim().is_empty() {
            return Err(Cause::expected("flag letters", argument));
        }
        Ok(Self { wanted: bits(wanted)?, ignored: bits(ignored)?, quantifier })
    }

    fn hold(&self, flags: u8) -> bool {
        let flags = flags & !self.ignored;
        match self.quantifier {
            Quantifier::Exactly => flags == self.wanted,
            Quantifier::AtLeast => flags & self.wanted == self.wanted,
            Quantifier::Any => flags & self.wanted != 0,
            Quantifier::NotAll => flags & self.wanted != self.wanted,
        }
    }
}

/// The buffers that hold a part of the packet's headers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum HeaderBuffer {
    Ipv4,
    Ipv6,
    Tcp,
    Udp,
    Icmpv4,
    Icmpv6,
    Source,
    Destination,
}

impl HeaderBuffer {
    pub fn from_name(name: &str) -> Option<Self> {
        Some(match name {
            "ipv4.hdr" => Self::Ipv4,
            "ipv6.hdr" => Self::Ipv6,
            "tcp.hdr" => Self::Tcp,
            "udp.hdr" => Self::Udp,
            "icmpv4.hdr" => Self::Icmpv4,
            "icmpv6.hdr" => Self::Icmpv6,
            "ip.src" => Self::Source,
            "ip.dst" => Self::Destination,
            _ => return None,
        })
    }

    /// The addresses are known at a flush too, which has no packet.
    pub fn address_in(self, subject: &crate::Subject) -> Option<std::net::IpAddr> {
        match self {
            Self::Source => Some(subject.src),
            Self::Destination => Some(subject.dst),
            _ => None,
        }
    }

    pub fn of<'a>(self, packet: &Packet<'a>) -> Option<&'a [u8]> {
        let addresses = packet.ip.addresses();
        match self {
            Self::Ipv4 | Self::Ipv6 => {
                (packet.ip.is_v6() == (self == Self::Ipv6)).then(|| packet.ip.header())
            }
            Self::Tcp => Some(packet.tcp()?.header()),
            Self::Udp => Some(packet.udp()?.header()),
            Self::Icmpv4 | Self::Icmpv6 => {
                Some(packet.icmp().filter(|icmp| icmp.is_v6() == (self == Self::Icmpv6))?.header())
            }
            Self::Source => Some(&addresses[..addresses.len() / 2]),
            Self::Destination => Some(&addresses[addresses.len() / 2..]),
        }
    }
}

/// The argument of `ip_proto`: a number or name, after `!`, `<` or `>`.
pub fn ip_protocols(argument: &str) -> Result<Comparison> {
    const NAMES: &[(&str, u64)] = &[
        ("hopopt", 0),
        ("ip", 0),
        ("icmp", 1),
        ("igmp", 2),
        ("ggp", 3),
        ("ipencap", 4),
        ("tcp", 6),
        ("egp", 8),
        ("igp", 9),
        ("udp", 17),
        ("dccp", 33),
        ("ipv6", 41),
        ("rsvp", 46),
        ("gre", 47),
        ("esp", 50),
        ("ah", 51),
        ("ipv6-icmp", 58),
        ("icmpv6", 58),
        ("eigrp", 88),
        ("ospf", 89),
        ("ipip", 94),
        ("pim", 103),
        ("vrrp", 112),
        ("l2tp", 115),
        ("sctp", 132),
        ("udplite", 136),
    ];
    let named = |text: &str| argument::one_of(negation(text).1, "an IP protocol", NAMES);
    Ok(Comparison::parse_with(argument, |text| argument::number(text).or_else(|_| named(text)))?)
}
