//! Times, addresses and protocols as Suricata spells them.

use std::io::Write;
use std::net::IpAddr;
use std::sync::LazyLock;

use chrono::{DateTime, Datelike, Local, TimeZone, Timelike};

pub fn is_icmp(protocol: u32) -> bool {
    matches!(protocol, 1 | 58)
}

/// Whether a character could move a cursor, start a line or reorder what is shown.
pub fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

pub fn number(out: &mut Vec<u8>, value: u64) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// The last `WIDTH` digits, and then `then`.
fn digits<const WIDTH: usize>(out: &mut Vec<u8>, mut value: u32, then: &[u8]) {
    let mut text = [0; WIDTH];
    for digit in text.iter_mut().rev() {
        (*digit, value) = (b'0' + (value % 10) as u8, value / 10);
    }
    out.extend_from_slice(&text);
    out.extend_from_slice(then);
}

fn local(nanos: u64) -> DateTime<Local> {
    let (seconds, nanos) = ((nanos / 1_000_000_000).cast_signed(), (nanos % 1_000_000_000) as u32);
    Local.timestamp_opt(seconds, nanos).earliest().unwrap_or_default()
}

fn time_of_day(out: &mut Vec<u8>, time: &impl Timelike) {
    digits::<2>(out, time.hour(), b":");
    digits::<2>(out, time.minute(), b":");
    digits::<2>(out, time.second(), b".");
    digits::<6>(out, time.nanosecond() / 1000, b"");
}

/// `2023-11-14T22:13:20.083864+0000`
pub fn eve_time(out: &mut Vec<u8>, nanos: u64) {
    let zoned = local(nanos);
    let (time, minutes) = (zoned.naive_local(), zoned.offset().local_minus_utc() / 60);
    digits::<4>(out, time.year().unsigned_abs(), b"-");
    digits::<2>(out, time.month(), b"-");
    digits::<2>(out, time.day(), b"T");
    time_of_day(out, &time);
    out.push(if minutes < 0 { b'-' } else { b'+' });
    digits::<4>(out, minutes.unsigned_abs() / 60 * 100 + minutes.unsigned_abs() % 60, b"");
}

/// `11/14/2023-22:13:20.083864`
pub fn fast_time(out: &mut Vec<u8>, nanos: u64) {
    let time = local(nanos).naive_local();
    digits::<2>(out, time.month(), b"/");
    digits::<2>(out, time.day(), b"/");
    digits::<4>(out, time.year().unsigned_abs(), b"-");
    time_of_day(out, &time);
}

/// IPv6 addresses are written in full.
pub fn address(out: &mut Vec<u8>, address: IpAddr) {
    match address {
        IpAddr::V4(v4) => v4.octets().into_iter().for_each(|octet| {
            number(out, octet.into());
            out.push(b'.');
        }),
        IpAddr::V6(v6) => v6.segments().into_iter().for_each(|segment| {
            write!(out, "{segment:04x}:").expect("a Vec grows");
        }),
    }
    out.pop();
}

/// By protocol number.
const PROTOCOLS: &str = "\
    HOPOPT ICMP IGMP GGP IP-in-IP ST TCP CBT EGP IGP BBN-RCC-MON NVP-II PUP ARGUS EMCON XNET \
    CHAOS UDP MUX DCN-MEAS HMP PRM XNS-IDP TRUNK-1 TRUNK-2 LEAF-1 LEAF-2 RDP IRTP ISO-TP4 NETBLT \
    MFE-NSP MERIT-INP DCCP 3PC IDPR XTP DDP IDPR-CMTP TP++ IL IPv6 SDRP IPv6-Route IPv6-Frag \
    IDRP RSVP GRE DSR BNA ESP AH I-NLSP SwIPe NARP MOBILE TLSP SKIP IPv6-ICMP IPv6-NoNxt \
    IPv6-Opts Any CFTP Any SAT-EXPAK KRYPTOLAN RVD IPPC Any SAT-MON VISA IPCU CPNX CPHB WSN PVP \
    BR-SAT-MON SUN-ND WB-MON WB-EXPAK ISO-IP VMTP SECURE-VMTP VINES TTP NSFNET-IGP DGP TCF EIGRP \
    OSPF Sprite-RPC LARP MTP AX.25 OS MICP SCC-SP ETHERIP ENCAP Any GMTP IFMP PNNI PIM ARIS SCPS \
    QNX A/N IPComp SNP Compaq-Peer IPX-in-IP VRRP PGM Any L2TP DDX IATP STP SRP UTI SMP SM PTP \
    IS-IS FIRE CRTP CRUDP SSCOPMCE IPLT SPS PIPE SCTP FC RSVP-E2E-IGNORE Mobility UDPLite \
    MPLS-in-IP manet HIP Shim6 WESP ROHC Ethernet";

pub fn protocol_name(protocol: u32) -> Option<&'static str> {
    static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| PROTOCOLS.split(' ').collect());
    NAMES.get(protocol as usize).copied()
}
