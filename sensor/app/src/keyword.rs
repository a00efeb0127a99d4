//! The keywords of all protocols, gathered from their descriptors.

use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use weir_wire::Time;

use crate::argument::{Comparison, Result};
use crate::field::{AnyField, FieldTable, Predicate};
use crate::protocols::LIST;
use crate::transaction::Content;
use crate::{Protocol, Spec, Transaction, file, mime};

/// A field, in all the protocols that have one of its name.
#[derive(Clone, Copy)]
pub struct FieldId(&'static Shared);

struct Shared {
    spec: Spec,
    protocols: Vec<Protocol>,
    by_protocol: [Option<&'static dyn AnyField>; Protocol::COUNT + 1],
}

static FIELDS: LazyLock<Vec<Shared>> = LazyLock::new(|| {
    let mut all: Vec<Shared> = Vec::new();
    for &protocol in Protocol::ALL {
        let descriptor = protocol.descriptor();
        let of_files = if descriptor.has_files { file::FIELDS.all() } else { Vec::new() };
        let of_mail = if descriptor.has_mail { mime::FIELDS.all() } else { Vec::new() };
        for field in descriptor.fields.all().into_iter().chain(of_mail).chain(of_files) {
            let spec = *field.spec();
            let same = |other: &Spec| (other.name, other.is_frame) == (spec.name, spec.is_frame);
            let index = all.iter().position(|shared| same(&shared.spec)).unwrap_or_else(|| {
                all.push(Shared { spec, protocols: Vec::new(), by_protocol: [None; _] });
                all.len() - 1
            });
            debug_assert_eq!(all[index].spec, spec, "{protocol:?} describes it differently");
            all[index].protocols.push(protocol);
            all[index].by_protocol[protocol.index()] = Some(field);
        }
    }
    all
});

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Spelling {
    Keyword,
    Frame,
    Modifier,
    Snort3,
}

static BY_NAME: LazyLock<HashMap<&str, Vec<(Spelling, FieldId)>>> = LazyLock::new(|| {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for field in FieldId::all() {
        let spec = field.spec();
        let own = if spec.is_frame { Spelling::Frame } else { Spelling::Keyword };
        let names = spec.aliases.iter().chain([&spec.name]).map(|&name| (own, name));
        let modifier = spec.modifier.map(|name| (Spelling::Modifier, name));
        let snort3 = spec.snort3_name.map(|name| (Spelling::Snort3, name));
        for (spelling, name) in names.chain(modifier).chain(snort3) {
            by_name.entry(name).or_default().push((spelling, field));
        }
    }
    by_name
});

fn find(wanted: Spelling, name: &str) -> Option<FieldId> {
    BY_NAME.get(name)?.iter().find(|(spelling, _)| *spelling == wanted).map(|&(_, field)| field)
}

impl FieldId {
    pub fn all() -> impl Iterator<Item = Self> {
        FIELDS.iter().map(Self)
    }

    /// A sticky buffer or a test, in any of Suricata's spellings.
    pub fn from_keyword(name: &str) -> Option<Self> {
        find(Spelling::Keyword, name)
    }

    pub fn from_frame(name: &str) -> Option<Self> {
        find(Spelling::Frame, name)
    }

    /// The buffer that a content modifier such as `http_uri` selects.
    pub fn from_modifier(name: &str) -> Option<Self> {
        find(Spelling::Modifier, name)
    }

    /// The buffer that `name` selects in Snort 3 alone.
    pub fn from_snort3(name: &str) -> Option<Self> {
        find(Spelling::Snort3, name).or_else(|| Self::from_modifier(name))
    }

    pub fn from_pcre_flag(flag: char) -> Option<Self> {
        Self::all().find(|field| field.spec().pcre_flags.contains(flag))
    }

    #[inline]
    pub fn spec(self) -> &'static Spec {
        &self.0.spec
    }

    pub fn protocols(self) -> &'static [Protocol] {
        &self.0.protocols
    }

    #[inline]
    pub(crate) fn of(self, protocol: Protocol) -> Option<&'static dyn AnyField> {
        self.0.by_protocol[protocol.index()]
    }

    /// What [`Transaction::part`] takes for `option`, or `None` if the buffer has no parts.
    pub fn name_part(self, option: &str) -> Option<Result<String>> {
        self.0.by_protocol.iter().flatten().find_map(|field| field.name_part(option))
    }

    /// For a keyword that is no buffer.
    pub fn compile(self, argument: &str) -> Result<FieldTest> {
        let mut by_protocol = Vec::new();
        for &protocol in self.protocols() {
            let test = self.of(protocol).map(|field| field.compile(argument)).transpose()?;
            by_protocol.extend(test.map(|test| (protocol, test)));
        }
        Ok(FieldTest { field: self, by_protocol })
    }
}

impl PartialEq for FieldId {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for FieldId {}

impl Hash for FieldId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl fmt::Debug for FieldId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.spec().name)
    }
}

/// A keyword that is no buffer, with its argument.
pub struct FieldTest {
    pub field: FieldId,
    by_protocol: Vec<(Protocol, Predicate<dyn Content>)>,
}

impl FieldTest {
    pub fn holds(&self, transaction: &Transaction, now: Time) -> bool {
        self.by_protocol.iter().any(|(protocol, holds)| {
            *protocol == transaction.protocol && holds(transaction.content, transaction.at(), now)
        })
    }
}

/// An older keyword that stands for a test of one buffer.
pub struct Shorthand {
    pub name: &'static str,
    /// Takes the argument, and whether the rule is Snort 2's. Gives the buffer's keyword too.
    pub expand: fn(&str, bool) -> Result<(&'static str, Expansion)>,
}

pub enum Expansion {
    /// The argument is that of `content`, and modifiers may follow.
    Content,
    /// The argument is a string to be found, behind `prefix`, with these modifiers of `content`.
    Literal {
        prefix: &'static str,
        modifiers: &'static [&'static str],
    },
    /// The whole buffer, in any case.
    Regex {
        pattern: String,
        negated: bool,
    },
    Size(Comparison),
}

impl Expansion {
    pub(crate) const fn literal(modifiers: &'static [&'static str]) -> Self {
        Self::Literal { prefix: "", modifiers }
    }
}

impl Shorthand {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        LIST.iter().flat_map(|descriptor| descriptor.shorthands).chain(file::SHORTHANDS)
    }
}
