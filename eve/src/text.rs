//! Times, addresses and protocols as Suricata spells them.

use std::cell::RefCell;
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
fn digits<const WIDTH: usize>(out: &mut Vec<u8>, value: u32, then: &[u8]) {
    out.extend_from_slice(&decimal::<WIDTH>(value));
    out.extend_from_slice(then);
}

fn decimal<const WIDTH: usize>(mut value: u32) -> [u8; WIDTH] {
    let mut text = [0; WIDTH];
    for digit in text.iter_mut().rev() {
        (*digit, value) = (b'0' + (value % 10) as u8, value / 10);
    }
    text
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
    const SECONDS: usize = 128;
    thread_local! {
        /// The text of some recent seconds. Each look at the time zone also reads the clock.
        static RECENT: RefCell<[(u64, [u8; 31]); SECONDS]> =
            const { RefCell::new([(u64::MAX, [0; _]); _]) };
    }
    let (second, start) = (nanos / 1_000_000_000, out.len());
    RECENT.with_borrow_mut(|recent| match &mut recent[second as usize % SECONDS] {
        (known, text) if *known == second => {
            out.extend_from_slice(text);
            let micros = decimal::<6>((nanos % 1_000_000_000 / 1000) as u32);
            out[start + 20..][..6].copy_from_slice(&micros);
        }
        (known, text) => {
            spell_eve_time(out, nanos);
            text.copy_from_slice(&out[start..]);
            *known = second;
        }
    });
}

fn spell_eve_time(out: &mut Vec<u8>, nanos: u64) {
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

/// In lower case.
#[inline]
pub fn hex(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)])
}

/// IPv6 addresses are written in full.
pub fn address(out: &mut Vec<u8>, address: IpAddr) {
    match address {
        IpAddr::V4(v4) => v4.octets().into_iter().for_each(|octet| {
            let [a, b, c] = decimal(octet.into());
            let zeros = usize::from(octet < 100) + usize::from(octet < 10);
            // Copying a fixed length needs no call.
            let text = u32::from_le_bytes([a, b, c, b'.']) >> (8 * zeros);
            out.extend_from_slice(&text.to_le_bytes());
            out.truncate(out.len() - zeros);
        }),
        IpAddr::V6(v6) => v6.segments().into_iter().for_each(|segment| {
            let [[a, b], [c, d]] = segment.to_be_bytes().map(hex);
            out.extend_from_slice(&[a, b, c, d, b':']);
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

#[cfg(test)]
mod tests {
    use super::*;

    fn written(write: impl FnOnce(&mut Vec<u8>)) -> String {
        let mut out = b"[".to_vec();
        write(&mut out);
        String::from_utf8(out).unwrap().split_off(1)
    }

    #[test]
    fn a_time_reads_the_same_whichever_came_before() {
        let seconds = [0, 0, 1_700_000_000, 1_700_000_000, 1_700_000_128, 1_700_000_000];
        let nanos =
            seconds.into_iter().zip(1..).map(|(at, n)| at * 1_000_000_000 + n * 123_456_789);
        for nanos in nanos.chain([u64::MAX; 2]) {
            let expected = local(nanos).format("%Y-%m-%dT%H:%M:%S%.6f%z").to_string();
            assert_eq!(written(|out| eve_time(out, nanos)), expected);
        }
    }

    #[test]
    fn addresses_are_spelt_in_full_without_padding_ipv4() {
        let full = "2001:0db8:0000:0000:0000:00ab:0000:ffff";
        for text in (0..=255).map(|octet| format!("{octet}.10.0.{octet}")).chain([full.into()]) {
            assert_eq!(written(|out| address(out, text.parse().unwrap())), text);
        }
    }
}
