//! Sorts a rule's payload keywords into the buffers that they test.
//!
//! A sticky keyword chooses the buffer for those after it. A modifier, or a flag of `pcre`, moves
//! a single keyword.

use weir_app::snort3::Rewrite;
use weir_app::{FieldId, Shape};
use weir_rules::{Dialect, Keyword, Rule, syntax};
use weir_wire::Direction;

use crate::cause::{Cause, Result};
use crate::check::{Check, Source, View};
use crate::keyword::header::HeaderBuffer;
use crate::keyword::{frame, legacy};
use crate::lists::DatasetTest;
use crate::program::Op;
use crate::program::asn1::Asn1;
use crate::program::base64::Base64Decode;
use crate::program::ber::Ber;
use crate::program::bytes::{ByteExtract, ByteJump, ByteMath, ByteTest};
use crate::program::content::Content;
use crate::program::entropy::Entropy;
use crate::program::length::{IsDataAt, Size};
use crate::program::pcre::Pcre;
use crate::program::variable::Names;
use crate::syntax::one_of;
use crate::transform::Transform;

/// A list of keywords: those of a buffer, or of the bytes last decoded from it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct List {
    buffer: usize,
    decoded: bool,
}

pub struct Buffers<'a> {
    rule: &'a Rule,
    match_limit: u32,
    buffers: Vec<(View, Vec<Op>)>,
    /// The view that the last sticky keyword chose, until a keyword uses it.
    chosen: Option<View>,
    /// Where keywords go. `None` is the payload, by default.
    sticky: Option<List>,
    /// Where the last keyword went.
    latest: Option<List>,
    latest_content: Option<List>,
    latest_decoder: Option<usize>,
    names: Names,
}

impl<'a> Buffers<'a> {
    pub fn new(rule: &'a Rule, match_limit: u32) -> Self {
        Self {
            rule,
            match_limit,
            buffers: Vec::new(),
            chosen: None,
            sticky: None,
            latest: None,
            latest_content: None,
            latest_decoder: None,
            names: Names::default(),
        }
    }

    pub fn extracts_values(&self) -> bool {
        !self.names.is_empty()
    }

    /// False if `name` has nothing to do with buffers.
    pub fn add(&mut self, name: &str, argument: &str) -> Result<bool> {
        match name {
            "content" => self.add_content(argument, None)?,
            // Snort 2 leaves such a content to its prefilter, which ignores case.
            "fast_pattern" if argument == "only" && legacy::is_for_snort(self.rule) => {
                self.modify_content(name, argument)?;
                self.modify_content("nocase", "")?;
            }
            _ if Content::is_modifier(name) => self.modify_content(name, argument)?,
            "pcre" => {
                let (pcre, buffer) = Pcre::parse(argument, self.match_limit)?;
                let list = self.list_for(buffer);
                self.push(list, Op::Pcre(Box::new(pcre)));
            }
            "isdataat" => self.add_is_data_at(IsDataAt::parse(argument, &self.names)?),
            "byte_test" => {
                self.follow(Op::ByteTest(Box::new(ByteTest::parse(argument, &self.names)?)))
            }
            "byte_jump" => {
                self.follow(Op::ByteJump(Box::new(ByteJump::parse(argument, &self.names)?)))
            }
            "byte_extract" => {
                let extract = ByteExtract::parse(argument, &mut self.names)?;
                self.follow(Op::ByteExtract(Box::new(extract)));
            }
            "byte_math" => {
                let math = ByteMath::parse(argument, &mut self.names)?;
                self.follow(Op::ByteMath(Box::new(math)));
            }
            "dataset" | "datarep" => self.add_dataset(Keyword { name, argument })?,
            "bsize" | "bufferlen" => self.follow(Op::Size(Size::parse(argument)?)),
            "ber_data" | "ber_skip" => {
                self.follow(Op::Ber(Ber::parse(argument, name == "ber_skip")?))
            }
            "asn1" => self.follow(Op::Asn1(Box::new(Asn1::parse(argument)?))),
            "entropy" => {
                let list = self.list_for(None);
                let name = name_in_records(&self.buffers[list.buffer].0.source);
                self.push(list, Op::Entropy(Box::new(Entropy::parse(argument, name.into())?)));
            }
            "absent" => {
                let or_else =
                    one_of(argument, "or_else or nothing", &[("", false), ("or_else", true)])?;
                let view = self.chosen.clone().filter(|view| view.source.buffer().is_some());
                let view =
                    view.ok_or(Cause::Misplaced("it must directly follow an application buffer"))?;
                let list = self.new_list(view);
                (self.chosen, self.sticky) = (None, Some(list));
                self.push(list, Op::Absent { or_else });
            }
            "base64_decode" => {
                self.follow(Op::Base64(Box::new(Base64Decode::parse(argument)?)));
                let list = self.latest.filter(|list| !list.decoded);
                self.latest_decoder =
                    Some(list.ok_or(Cause::Unsupported("decoding twice".into()))?.buffer);
            }
            "base64_data" => {
                let buffer = self
                    .latest_decoder
                    .ok_or(Cause::Misplaced("it needs a base64_decode before it"))?;
                (self.chosen, self.sticky) = (None, Some(List { buffer, decoded: true }));
            }
            _ => return self.add_other(name, argument),
        }
        Ok(true)
    }

    fn add_other(&mut self, name: &str, argument: &str) -> Result<bool> {
        if let Some(view) = self.sticky_view(name, argument)? {
            self.require_used()?;
            self.chosen = Some(view);
        } else if let Some(buffer) = FieldId::from_modifier(name) {
            self.move_content(buffer)?;
        } else if let Some(transform) = Transform::parse(name, argument, self.match_limit)? {
            // After a keyword, the first transform holds for those that follow it.
            let plain = self
                .sticky
                .map(|list| &self.buffers[list.buffer].0)
                .filter(|view| view.transforms.is_empty());
            self.chosen = self.chosen.take().or(plain.cloned());
            let view = self.chosen.as_mut().filter(|view| view.source != Source::Payload);
            let view =
                view.ok_or(Cause::Misplaced("a transform must directly follow a sticky buffer"))?;
            view.transforms = view.transforms.iter().cloned().chain([transform]).collect();
        } else if let Some((buffer, op)) =
            legacy::parse(name, argument, self.rule, self.match_limit)?
        {
            let Some(op) = op else {
                return self.add_content(argument, Some(buffer)).map(|()| true);
            };
            let list = self.list_of(View::of(Source::App(buffer)));
            self.ops(list).insert(0, op);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn sticky_view(&self, name: &str, argument: &str) -> Result<Option<View>> {
        if self.rule.dialect == Dialect::Snort3
            && argument.is_empty()
            && let Some((buffer, rewrite)) = Rewrite::of(name)
        {
            let transforms = [Transform::Snort3(rewrite)].into();
            return Ok(Some(View { transforms, ..View::of(Source::App(buffer)) }));
        }
        let (direction, option) = match argument {
            "to_server" if name != "frame" => (Some(Direction::ToServer), ""),
            "to_client" if name != "frame" => (Some(Direction::ToClient), ""),
            _ => (None, argument),
        };
        Ok(self.sticky_source(name, option)?.map(|source| View { direction, ..View::of(source) }))
    }

    fn sticky_source(&self, name: &str, argument: &str) -> Result<Option<Source>> {
        if name == "frame" {
            return Ok(Some(Source::App(frame::parse(argument, self.rule)?)));
        }
        let snort3 = || FieldId::from_snort3(name).filter(|_| self.rule.dialect == Dialect::Snort3);
        let buffer = FieldId::from_keyword(name).filter(|field| field.spec().shape.is_some());
        let source = match buffer.or_else(snort3) {
            Some(buffer) if !argument.is_empty() => part_of(buffer, argument)?,
            Some(buffer) => Source::App(buffer),
            None if matches!(name, "pkt_data" | "raw_data") => Source::Payload,
            None => return Ok(HeaderBuffer::from_name(name).map(Source::Header)),
        };
        Ok(Some(source))
    }

    fn require_used(&self) -> Result<()> {
        match &self.chosen {
            Some(view)
                if view.source != Source::Payload && self.rule.dialect == Dialect::Suricata =>
            {
                Err(Cause::Misplaced("a sticky buffer has no keyword after it to test it"))
            }
            _ => Ok(()),
        }
    }

    fn list_of(&mut self, view: View) -> List {
        let is_same = |(other, ops): &(View, Vec<Op>)| *other == view && !Op::allow_absence(ops);
        let buffer = self.buffers.iter().rposition(is_same);
        buffer.map(|buffer| List { buffer, decoded: false }).unwrap_or_else(|| self.new_list(view))
    }

    fn new_list(&mut self, view: View) -> List {
        self.buffers.push((view, Vec::new()));
        List { buffer: self.buffers.len() - 1, decoded: false }
    }

    /// The list of `buffer`, or else the sticky one.
    fn list_for(&mut self, buffer: Option<FieldId>) -> List {
        if let Some(view) = self.chosen.take() {
            // Each mention of a buffer with several values may match another of them.
            let is_suricatas =
                || self.rule.dialect == Dialect::Suricata && !legacy::is_for_snort(self.rule);
            let is_multi = view.source.buffer().map(FieldId::spec).is_some_and(|spec| {
                spec.shape == Some(Shape::Multi) || spec.name == "file.data" && is_suricatas()
            });
            self.sticky = Some(if is_multi { self.new_list(view) } else { self.list_of(view) });
        }
        match (buffer, self.sticky) {
            (Some(buffer), _) => self.list_of(View::of(Source::App(buffer))),
            (None, Some(sticky)) => sticky,
            (None, None) => self.list_of(View::of(Source::Payload)),
        }
    }

    fn ops(&mut self, list: List) -> &mut Vec<Op> {
        let ops = &mut self.buffers[list.buffer].1;
        let decoder =
            ops.iter().rposition(|op| matches!(op, Op::Base64(_))).filter(|_| list.decoded);
        match decoder {
            Some(index) => match &mut ops[index] {
                Op::Base64(decode) => &mut decode.ops,
                _ => unreachable!("found just above"),
            },
            None => ops,
        }
    }

    fn push(&mut self, list: List, op: Op) {
        self.ops(list).push(op);
        self.latest = Some(list);
    }

    /// Without a sticky buffer, a relative keyword goes wherever the one before it went.
    fn list_after(&mut self, relative: bool) -> List {
        match self.latest {
            Some(latest) if relative && self.chosen.is_none() && self.sticky.is_none() => latest,
            _ => self.list_for(None),
        }
    }

    fn follow(&mut self, op: Op) {
        let list = self.list_after(op.is_relative());
        self.push(list, op);
    }

    fn add_dataset(&mut self, keyword: Keyword) -> Result<()> {
        let list = self.list_for(None);
        let test = DatasetTest::parse(keyword, self.rule, list.buffer)?;
        if list.decoded && test.has_findings() {
            return Err(Cause::Misplaced("to set it or show its context, decode with from_base64"));
        }
        if !list.decoded && self.buffers[list.buffer].0.source == Source::Payload {
            return Err(Cause::Misplaced("it needs a sticky buffer before it, such as dns.query"));
        }
        self.push(list, Op::Dataset(Box::new(test)));
        Ok(())
    }

    fn add_is_data_at(&mut self, test: IsDataAt) {
        let list = self.list_after(test.relative);
        match self.ops(list).last_mut() {
            Some(Op::Content(content)) if test.means_ends_with() => content.ends_with = true,
            _ => self.push(list, Op::IsDataAt(test)),
        }
    }

    fn add_content(&mut self, argument: &str, buffer: Option<FieldId>) -> Result<()> {
        let written = syntax::Content::parse(argument)?;
        let mut modifiers = written.modifiers();
        let mut content = Content::new(written.bytes, written.negated)?;
        modifiers.try_for_each(|modifier| {
            content.modify(modifier.name, modifier.argument, &self.names)
        })?;
        let list = self.list_for(buffer);
        self.push(list, Op::Content(content));
        self.latest_content = Some(list);
        Ok(())
    }

    fn modify_content(&mut self, name: &str, argument: &str) -> Result<()> {
        let list = self.latest_content.filter(|_| self.chosen.is_none()).ok_or(Cause::NoContent)?;
        let names = std::mem::take(&mut self.names);
        let outcome = self.ops(list).iter_mut().rev().find_map(|op| match op {
            Op::Content(content) => Some(content.modify(name, argument, &names)),
            _ => None,
        });
        self.names = names;
        outcome.unwrap_or(Err(Cause::NoContent))
    }

    fn move_content(&mut self, buffer: FieldId) -> Result<()> {
        let from = self.latest_content.ok_or(Cause::NoContent)?;
        let ops = self.ops(from);
        let index =
            ops.iter().rposition(|op| matches!(op, Op::Content(_))).ok_or(Cause::NoContent)?;
        let content = ops.remove(index);
        let to = self.list_of(View::of(Source::App(buffer)));
        self.push(to, content);
        self.latest_content = Some(to);
        Ok(())
    }

    pub fn take_checks(&mut self) -> Result<Vec<Check>> {
        self.require_used()?;
        let used = self.buffers.drain(..).filter(|(_, ops)| !ops.is_empty());
        used.map(|(view, mut ops)| {
            let is_lower_case = view.transforms.is_empty()
                && view.source.buffer().is_some_and(|buffer| buffer.spec().is_lower_case);
            if is_lower_case && ops.iter().any(needs_capitals) {
                return Err(Cause::NeverMatches(
                    "the buffer is in lower case, but its content is not",
                ));
            }
            if let [Op::Absent { or_else }, rest @ ..] = &ops[..]
                && *or_else == rest.is_empty()
            {
                return Err(Cause::Misplaced(
                    "`absent` must be its buffer's only keyword, and `absent:or_else` must not",
                ));
            }
            // Nothing is cheaper to test than a size, and it does not move the cursor.
            ops.sort_by_key(|op| !matches!(op, Op::Size(size) if !size.relative));
            ops.sort_by_key(|op| matches!(op, Op::Dataset(test) if test.has_findings()));
            Ok(Check::Buffer { view: view.into(), ops: ops.into() })
        })
        .collect()
    }
}

fn needs_capitals(op: &Op) -> bool {
    matches!(op, Op::Content(content) if !content.nocase && !content.negated && content.bytes.iter().any(u8::is_ascii_uppercase))
}

/// As Suricata calls a buffer there.
fn name_in_records(source: &Source) -> String {
    let spec = source.buffer().map(FieldId::spec);
    spec.map_or("content", |spec| spec.modifier.unwrap_or(spec.name)).replace('.', "_")
}

fn part_of(buffer: FieldId, option: &str) -> Result<Source> {
    let unknown = || Cause::Unsupported(format!("the option `{option}`"));
    Ok(Source::Part(buffer, buffer.name_part(option).ok_or_else(unknown)??.into()))
}
