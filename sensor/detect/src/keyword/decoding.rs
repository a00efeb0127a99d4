//! Keywords on what the decoder has met: `decode-event`, `vlan.id` and `vlan.layers`.

use weir_wire::{DecodeEvent, DecodeEvents, Vlans};

use crate::cause::{Cause, Result};
use crate::syntax::{Comparison, number, unquoted};

/// As many as [`Vlans`] records.
const LAYERS: i8 = 3;

pub enum DecodingTest {
    Event(DecodeEvent),
    VlanId(Comparison, Layer),
    VlanLayers(Comparison),
}

#[derive(Clone, Copy)]
pub enum Layer {
    Any,
    All,
    /// From the outermost tag or, if negative, from the innermost.
    At(i8),
}

impl DecodingTest {
    /// `None` if `name` is none of these keywords.
    pub fn parse(name: &str, argument: &str) -> Result<Option<Self>> {
        Ok(Some(match name {
            "decode-event" => event(Some(unquoted(argument)), argument)?,
            "engine-event" => event(unquoted(argument).strip_prefix("decoder."), argument)?,
            "vlan.id" => {
                let (id, layer) = argument.split_once(',').unwrap_or((argument, "any"));
                Self::VlanId(up_to(4095, id, "a VLAN id up to 4095")?, Layer::parse(layer.trim())?)
            }
            "vlan.layers" => Self::VlanLayers(up_to(LAYERS as u64, argument, "up to 3 layers")?),
            _ => return Ok(None),
        }))
    }

    pub fn holds(&self, events: DecodeEvents, vlans: Vlans) -> bool {
        let ids = vlans.ids();
        match self {
            Self::Event(event) => events.has(*event),
            Self::VlanLayers(count) => count.holds(ids.len() as u64),
            Self::VlanId(id, Layer::Any) => ids.iter().any(|&own| id.holds(own)),
            Self::VlanId(id, Layer::All) => !ids.is_empty() && ids.iter().all(|&own| id.holds(own)),
            Self::VlanId(id, Layer::At(index)) => {
                let from = if *index < 0 { ids.len() } else { 0 };
                let own = from.checked_add_signed((*index).into()).and_then(|at| ids.get(at));
                own.is_some_and(|&own| id.holds(own))
            }
        }
    }
}

impl Layer {
    fn parse(text: &str) -> Result<Self> {
        match (text, number(text)) {
            ("any", _) => Ok(Self::Any),
            ("all", _) => Ok(Self::All),
            (_, Ok(index)) if (-LAYERS..LAYERS).contains(&index) => Ok(Self::At(index)),
            _ => Err(Cause::expected("any, all or a layer from -3 to 2", text)),
        }
    }
}

fn event(name: Option<&str>, argument: &str) -> Result<DecodingTest> {
    if name == Some("ipv6.exthdr_dupl_eh") {
        return Err(Cause::NeverMatches("what follows an ESP header is encrypted"));
    }
    let row = DecodeEvent::ALL.iter().find(|(known, _)| Some(*known) == name);
    let unknown = || Cause::Unsupported(format!("the event `{argument}`"));
    row.map(|&(_, event)| DecodingTest::Event(event)).ok_or_else(unknown)
}

fn up_to(most: u64, text: &str, expected: &'static str) -> Result<Comparison> {
    let comparison: Comparison = text.parse()?;
    if comparison.bounds().0 > most { Err(Cause::expected(expected, text)) } else { Ok(comparison) }
}
