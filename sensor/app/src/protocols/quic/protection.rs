//! Opens Initial packets, whose keys anybody can derive (RFC 9001, 5).

use ring::aead::quic::{AES_128, HeaderProtectionKey};
use ring::aead::{AES_128_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hkdf::{HKDF_SHA256, KeyType, Prk, Salt};
use weir_wire::Direction;

use super::packet::Packet;

struct Length(usize);

impl KeyType for Length {
    fn len(&self) -> usize {
        self.0
    }
}

/// TLS 1.3's HKDF-Expand-Label, of a label in two parts.
fn expand<const N: usize>(secret: &Prk, [first, second]: [&str; 2]) -> Option<[u8; N]> {
    const PREFIX: &str = "tls13 ";
    let lengths = [0, N as u8, (PREFIX.len() + first.len() + second.len()) as u8];
    let info = [&lengths, PREFIX.as_bytes(), first.as_bytes(), second.as_bytes(), &[0]];
    let mut output = [0; N];
    secret.expand(&info, Length(N)).ok()?.fill(&mut output).ok()?;
    Some(output)
}

/// The number nearest to `expected` that ends in the bytes `sent` (RFC 9000, A.3).
fn complete(sent: &[u8], expected: u64) -> u64 {
    let window = 1u64 << (8 * sent.len());
    let low = sent.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
    let candidate = expected & !(window - 1) | low;
    if candidate.saturating_add(window / 2) <= expected {
        candidate.saturating_add(window)
    } else if candidate > expected.saturating_add(window / 2) && candidate >= window {
        candidate - window
    } else {
        candidate
    }
}

/// Gives the packet's number and its frames.
pub(super) fn open(
    packet: Packet,
    connection_id: &[u8],
    direction: Direction,
    expected: u64,
) -> Option<(u64, Vec<u8>)> {
    let initial = Salt::new(HKDF_SHA256, packet.version.salt()?).extract(connection_id);
    let secret = expand::<32>(&initial, [["client", "server"][direction.index()], " in"])?;
    let secret = Prk::new_less_safe(HKDF_SHA256, &secret);
    let label = |name| [if packet.version.is_second() { "quicv2 " } else { "quic " }, name];

    let sample = packet.bytes.get(packet.number_offset + 4..)?.first_chunk::<16>()?;
    let header_key =
        HeaderProtectionKey::new(&AES_128, &expand::<16>(&secret, label("hp"))?).ok()?;
    let [first_mask, number_mask @ ..] = header_key.new_mask(sample).ok()?;
    let first = packet.bytes.first()? ^ first_mask & 15;
    let (header, sealed) =
        packet.bytes.split_at_checked(packet.number_offset + 1 + usize::from(first & 3))?;
    let mut header = header.to_vec();
    header[0] = first;
    let sent = &mut header[packet.number_offset..];
    sent.iter_mut().zip(number_mask).for_each(|(byte, mask)| *byte ^= mask);
    let number = complete(sent, expected);

    let mut nonce = expand::<NONCE_LEN>(&secret, label("iv"))?;
    nonce.iter_mut().rev().zip(number.to_le_bytes()).for_each(|(byte, part)| *byte ^= part);
    let key = UnboundKey::new(&AES_128_GCM, &expand::<16>(&secret, label("key"))?).ok()?;
    let (nonce, mut frames) = (Nonce::assume_unique_for_key(nonce), sealed.to_vec());
    let length =
        LessSafeKey::new(key).open_in_place(nonce, Aad::from(header), &mut frames).ok()?.len();
    frames.truncate(length);
    Some((number, frames))
}

#[cfg(test)]
mod tests {
    use super::complete;

    #[test]
    fn a_shortened_packet_number_is_the_nearest_one() {
        assert_eq!(complete(&[0x9b, 0x32], 0xa82f_30eb), 0xa82f_9b32);
        assert_eq!([complete(&[1], 0x1fe), complete(&[0xfe], 0x201)], [0x201, 0x1fe]);
        assert_eq!(complete(&[0xfe], 0), 0xfe);
    }
}
