//! A protocol, known by its stable id.

use std::fmt;
use std::num::NonZeroU8;

use serde::{Deserialize, Serialize};
use weir_wire::Direction;

use crate::Stage;
use crate::descriptor::Descriptor;
use crate::protocols::LIST;

/// State from a later version may hold one that this version does not know. It keeps its id, and
/// no rule applies to it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct Protocol(NonZeroU8);

static UNKNOWN: Descriptor = Descriptor::DEFAULT;

static BY_INDEX: [&Descriptor; Protocol::COUNT + 1] = {
    let mut table = [&UNKNOWN; Protocol::COUNT + 1];
    let mut at = 0;
    while at < LIST.len() {
        let index = LIST[at].id as usize - 1;
        assert!(index < LIST.len() && table[index].id == 0, "take the next free id");
        table[index] = LIST[at];
        at += 1;
    }
    table
};

/// Tests a protocol's descriptor without reading it: most packets ask, and it is seldom in the cache.
macro_rules! is_among {
    ($protocol:expr, |$descriptor:ident| $test:expr) => {{
        const SET: u64 = {
            let (mut set, mut index) = (0, 0);
            while index < BY_INDEX.len() {
                let $descriptor = BY_INDEX[index];
                set |= ($test as u64) << index;
                index += 1;
            }
            set
        };
        SET >> $protocol.index() & 1 == 1
    }};
}

impl Protocol {
    pub const COUNT: usize = LIST.len();

    /// In the order of [`Self::index`].
    pub const ALL: &[Self] = &{
        let mut all = [Self::with_id(1); Self::COUNT];
        let mut index = 0;
        while index < Self::COUNT {
            all[index] = Self::with_id(index as u8 + 1);
            index += 1;
        }
        all
    };

    pub(crate) const fn with_id(id: u8) -> Self {
        Self(NonZeroU8::new(id).expect("ids begin at 1"))
    }

    pub(crate) const fn id(self) -> u8 {
        self.0.get()
    }

    /// Below [`Self::COUNT`], or equal to it for an unknown protocol.
    #[inline]
    pub const fn index(self) -> usize {
        let index = self.id() as usize - 1;
        if index < Self::COUNT { index } else { Self::COUNT }
    }

    #[inline]
    pub(crate) const fn descriptor(self) -> &'static Descriptor {
        BY_INDEX[self.index()]
    }

    /// As in rule headers and in EVE's `app_proto`.
    pub const fn name(self) -> &'static str {
        self.descriptor().name
    }

    /// Also takes other spellings, such as Snort's.
    pub fn from_name(name: &str) -> Option<Self> {
        let found = LIST.iter().find(|known| known.name == name || known.aliases.contains(&name));
        found.map(|descriptor| Self::with_id(descriptor.id))
    }

    /// Whether a rule written for `self` applies to a flow that speaks `flow`.
    pub fn covers(self, flow: Self) -> bool {
        self == flow || flow.descriptor().answers_to.contains(&self)
    }

    /// Whether a rule that calls it `name` means it alone, as `http1` does.
    pub fn is_alone_under(self, name: &str) -> bool {
        self.descriptor().exclusive_name == Some(name)
    }

    /// Otherwise it is only recognised.
    #[inline]
    pub fn is_parsed(self) -> bool {
        is_among!(self, |it| it.parser.is_some())
    }

    #[inline]
    pub fn has_files(self) -> bool {
        is_among!(self, |it| it.has_files)
    }

    /// The named states of one direction of its transactions, in order.
    pub fn states(self, direction: Direction) -> impl Iterator<Item = (&'static str, Stage)> {
        let [first, last] = match direction {
            Direction::ToServer => ["request_started", "request_complete"],
            Direction::ToClient => ["response_started", "response_complete"],
        };
        let own = self.descriptor().states[direction.index()].iter().copied();
        [(first, Stage::Start)].into_iter().chain(own).chain([(last, Stage::Done)])
    }

    pub fn runs_over_udp(self) -> bool {
        self.descriptor().udp_ports.is_some()
    }

    /// Whether it is parsed beyond the stream depth.
    #[inline]
    pub fn is_endless(self) -> bool {
        is_among!(self, |it| it.is_endless)
    }

    /// Whether raw bytes that wait for inspection still get it when encryption begins.
    #[inline]
    pub fn inspects_last_clear_bytes(self) -> bool {
        is_among!(self, |it| it.inspects_last_clear_bytes)
    }

    /// The `event_type` of its log records.
    pub fn log_type(self) -> Option<&'static str> {
        Some(self.descriptor().logger?.event_type())
    }
}

impl fmt::Debug for Protocol {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
