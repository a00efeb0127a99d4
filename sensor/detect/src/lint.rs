//! Rules that load, but can never match.

use weir_rules::Rule;

use crate::Config;
use crate::check::{Check, Source};
use crate::parse::Parser;
use crate::prefilter::clue;
use crate::program::Op;
use crate::signature::Kind;

/// Why no traffic can fire `rule`, if that is plain from the rule alone.
pub fn never_matches(rule: &Rule) -> Option<String> {
    let (signature, companion) = Parser::new(&Config::default()).parse(rule, false).ok()?;
    signature.checks.iter().chain(companion.iter().flat_map(|part| &part.checks)).find_map(
        |check| {
            let Check::Buffer { view, ops } = check else { return None };
            let (least, by_bsize) = (least_length(ops), clue::sizes(ops, (0, u64::MAX)).1);
            let is_packet = view.source == Source::Payload && signature.kind == Kind::Packet;
            let by_dsize = if is_packet { signature.payload_bounds().1 } else { u64::MAX };
            let (most, keyword) = (by_bsize, "its size").min((by_dsize, "dsize"));
            if most < least {
                return Some(format!(
                    "{keyword} allows {most} bytes, but the contents need {least}"
                ));
            }
            let spec = view.source.buffer().filter(|_| view.transforms.is_empty())?.spec();
            let mut wanted = ops.iter().flat_map(|op| match op {
                Op::Content(content) if !content.negated => &*content.bytes,
                _ => &[],
            });
            let byte = wanted.find(|byte| spec.lacks.contains(byte))?;
            let byte = if *byte == b' ' { "a space".to_owned() } else { format!("|{byte:02x}|") };
            Some(format!("a content has {byte}, which {} never holds", spec.name))
        },
    )
}

fn least_length(ops: &[Op]) -> u64 {
    let (mut cursor, mut least) = (0, 0);
    for op in ops {
        match op {
            Op::Content(content) if !content.negated => {
                cursor = content.starts((cursor, None)).0 + content.bytes.len();
                least = least.max(cursor);
            }
            _ if op.moves_cursor() => cursor = 0,
            _ => {}
        }
    }
    least as u64
}
