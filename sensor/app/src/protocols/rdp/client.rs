//! What a client says of itself in its MCS Connect Initial ([MS-RDPBCGR] 2.2.1.3).

use memchr::memmem;
use weir_eve::Json;

use super::names::{self, flags, nth};
use crate::cut::{Reader, non_empty};
use crate::protocols::smb::name;

const CORE: u16 = 0xc001;
const NETWORK: u16 = 0xc003;

/// The data blocks follow the key of H.221 and their length in PER.
pub(super) fn blocks(initial: &[u8]) -> Option<&[u8]> {
    match &initial[memmem::find(initial, b"Duca")? + 4..] {
        [0x80..=0xff, _, blocks @ ..] | [_, blocks @ ..] => Some(blocks),
        [] => None,
    }
}

pub(super) fn log(blocks: &[u8], json: &mut Json) {
    let find = |wanted| {
        let mut reader = Reader(blocks);
        let mut all = std::iter::from_fn(|| {
            let (kind, length) = (reader.le16()?, reader.le16()?);
            Some((kind, reader.bytes(usize::from(length).checked_sub(4)?)?))
        });
        all.find(|&(kind, _)| kind == wanted).map_or(&[][..], |(_, block)| block)
    };
    json.object("client", |json| _ = core(Reader(find(CORE)), json));
    let channels = Reader::at(find(NETWORK), 4).0.as_chunks::<12>().0;
    json.list("channels", channels.iter().map(|channel| name(&channel[..8], false)));
}

fn unless_zero(value: impl Into<u32>) -> Option<u32> {
    Some(value.into()).filter(|&value| value != 0)
}

/// Older clients stop at any field.
fn core(mut core: Reader, json: &mut Json) -> Option<()> {
    // Each later field for the depth of colour overrides the one before.
    let indexed =
        |at| nth(Reader::at(core.0, at).le16()?.checked_sub(0xca00)?, &[4, 8, 15, 16, 24]);
    let high = Reader::at(core.0, 136).le16().filter(|depth| [4, 8, 15, 16, 24].contains(depth));
    let depth = high.or_else(|| indexed(128)).or_else(|| indexed(8));
    let version = core.le32()?.checked_sub(0x8_0001).and_then(|n| nth(n, names::VERSIONS));
    json.put("version", version.unwrap_or("unknown"));
    json.put("desktop_width", core.le16()?).put("desktop_height", core.le16()?);
    json.put("color_depth", depth);
    core.bytes(4)?;
    json.put("keyboard_layout", names::lookup(core.le32()?, names::LAYOUTS));
    json.put("build", names::lookup(core.le32()?, names::BUILDS));
    json.put("client_name", non_empty(&name(core.bytes(32)?, true)));
    json.put("keyboard_type", core.le32()?.checked_sub(1).and_then(|n| nth(n, names::KEYBOARDS)));
    json.put("keyboard_subtype", unless_zero(core.le32()?));
    json.put("function_keys", unless_zero(core.le32()?));
    json.put("ime", non_empty(&name(core.bytes(64)?, true)));
    core.bytes(2)?;
    json.put("product_id", core.le16()?).put("serial_number", unless_zero(core.le32()?));
    core.bytes(4)?;
    json.list("capabilities", flags(core.le16()?, names::CAPABILITIES));
    json.put("id", non_empty(&name(core.bytes(64)?, true)));
    let hint = core.u8()?.checked_sub(1).and_then(|n| nth(n, names::CONNECTIONS));
    json.put("connection_hint", hint);
    core.bytes(5)?;
    json.put("physical_width", unless_zero(core.le32()?));
    json.put("physical_height", unless_zero(core.le32()?));
    json.put("desktop_orientation", unless_zero(core.le16()?));
    json.put("scale_factor", unless_zero(core.le32()?));
    json.put("device_scale_factor", unless_zero(core.le32()?));
    Some(())
}
