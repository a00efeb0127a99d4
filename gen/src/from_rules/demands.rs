//! Reads from a rule what traffic must have to fire it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use base64::Engine;
use weir_rules::{Dialect, Keyword, Rule, syntax};
use weir_wire::Direction;

use super::Obstacle;
use super::arguments::{byte_jump, byte_test, isdataat, number, range, size, tcp_flags};
use super::buffer::{App, Buffer};
use super::bytes::ByteSet;
use super::pattern::{Atoms, Pattern};
use super::solve::solve;
use super::test::{self, Content, Test};
use crate::Random;

#[derive(Debug, Clone, Default)]
pub struct Demands {
    pub app: Option<App>,
    pub direction: Option<Direction>,
    pub established: bool,
    pub buffers: BTreeMap<Buffer, Vec<Test>>,
    /// For each of those tests, the position of its keyword in the rule.
    pub origins: BTreeMap<Buffer, Vec<usize>>,
    /// The buffers that are tested with a dot before them.
    pub dotted: BTreeSet<Buffer>,
    /// The payload must be in one packet.
    pub one_packet: bool,
    /// By direction: the least that `stream_size` may be.
    pub stream_size: [usize; 2],
    /// Header fields by keyword.
    pub fields: BTreeMap<&'static str, u32>,
}

impl Demands {
    pub fn of(rule: &Rule, atoms: &mut Atoms, random: &mut Random) -> Result<Self, Obstacle> {
        let app = App::named(&rule.protocol);
        if app.is_none()
            && !matches!(&*rule.protocol, "tcp" | "tcp-pkt" | "tcp-stream" | "udp" | "icmp" | "ip")
        {
            return Err(Obstacle::Protocol(rule.protocol.to_string()));
        }
        let demands = Self { app, one_packet: &*rule.protocol == "tcp-pkt", ..Self::default() };
        let (tests, origins, encoded) = Default::default();
        let mut reader = Reader {
            demands,
            tests,
            origins,
            encoded,
            current: Buffer::Payload,
            dialect: rule.dialect,
            atoms,
        };
        for (position, keyword) in rule.keywords().enumerate() {
            reader.keyword(keyword).ok_or_else(|| Obstacle::Keyword(keyword.name.into()))?;
            reader.origins.resize(reader.tests.len(), position);
        }
        reader.finish(random).ok_or(Obstacle::NoSolution)
    }

    pub fn tests(&self, buffer: Buffer) -> &[Test] {
        self.buffers.get(&buffer).map_or(&[], Vec::as_slice)
    }

    pub fn hold(&self, buffer: Buffer, bytes: &[u8]) -> bool {
        let dot: &[u8] = if self.dotted.contains(&buffer) { b"." } else { b"" };
        test::hold(self.tests(buffer), &[dot, bytes].concat())
    }
}

struct Reader<'a> {
    demands: Demands,
    tests: Vec<(Buffer, Test)>,
    origins: Vec<usize>,
    /// After `base64_decode`: where the text stands, and the index of the first test on what it decodes to.
    encoded: Option<(Content, usize)>,
    current: Buffer,
    dialect: Dialect,
    atoms: &'a mut Atoms,
}

impl Reader<'_> {
    /// None if traffic cannot be built for it.
    fn keyword(&mut self, Keyword { name, argument }: Keyword<'_>) -> Option<()> {
        const FIELDS: [&str; 10] = [
            "itype", "icode", "icmp_id", "icmp_seq", "ttl", "id", "ip_proto", "seq", "ack",
            "window",
        ];
        if let Some(buffer) = Buffer::named(name).filter(|_| argument.is_empty()) {
            let modifies =
                self.dialect == Dialect::Suricata && !name.contains('.') && buffer.has_modifier();
            *if modifies { self.last_content()?.0 } else { &mut self.current } = buffer;
            return Some(());
        }
        match name {
            "content" | "uricontent" => {
                self.content(if name == "content" { self.current } else { Buffer::Uri }, argument)?
            }
            "pcre" => self.pcre(argument)?,
            "byte_test" => self.tests.push((self.current, byte_test(argument)?)),
            "byte_jump" => self.tests.push((self.current, byte_jump(argument)?)),
            "isdataat" => self.tests.push((self.current, isdataat(argument)?)),
            "bsize" | "bufferlen" => {
                self.tests.push((self.current, Test::Length(range(argument)?)))
            }
            "urilen" => {
                let (length, kind) = argument.split_once(',').unwrap_or((argument, ""));
                self.tests.push((
                    if kind.trim() == "raw" { Buffer::RawUri } else { Buffer::Uri },
                    Test::Length(range(length)?),
                ));
            }
            "dsize" => {
                self.demands.one_packet = true;
                self.tests.push((Buffer::Payload, Test::Length(range(argument)?)));
            }
            "base64_decode" => self.base64(argument)?,
            "dotprefix" => _ = self.demands.dotted.insert(self.current),
            "flow" => self.flow(argument),
            "stream_size" => self.stream_size(argument)?,
            "flags" => _ = self.demands.fields.insert("flags", tcp_flags(argument).into()),
            "service" if argument == "http" => self.demands.app = Some(App::Http),
            // These steer the engine, or leave plain text as it is.
            "fast_pattern"
            | "fast_pattern_offset"
            | "fast_pattern_length"
            | "rawbytes"
            | "prefilter"
            | "service"
            | "base64_data"
            | "tls.version"
            | "url_decode"
            | "to_lowercase"
            | "compress_whitespace"
            | "strip_whitespace" => {}
            _ => match FIELDS.into_iter().find(|field| *field == name) {
                Some(field) => {
                    _ = self.demands.fields.insert(field, *range(argument)?.start() as u32)
                }
                None => self.modifier(name, argument)?,
            },
        }
        Some(())
    }

    fn last_content(&mut self) -> Option<(&mut Buffer, &mut Content)> {
        self.tests.iter_mut().rev().find_map(|(buffer, test)| match test {
            Test::Content(content) => Some((buffer, content)),
            _ => None,
        })
    }

    fn content(&mut self, buffer: Buffer, argument: &str) -> Option<()> {
        let parsed = syntax::Content::parse(argument).ok()?;
        let mut modifiers = parsed.modifiers();
        self.tests.push((
            buffer,
            Test::Content(Content {
                bytes: parsed.bytes,
                negated: parsed.negated,
                ..Content::default()
            }),
        ));
        modifiers.try_for_each(|modifier| self.keyword(modifier))
    }

    fn modifier(&mut self, name: &str, argument: &str) -> Option<()> {
        let content = self.last_content()?.1;
        match name {
            "nocase" => content.nocase = true,
            "offset" => content.offset = size(argument)?,
            "depth" => content.depth = Some(size(argument)?),
            "distance" => content.distance = Some(number(argument)?),
            "within" => content.within = Some(size(argument)?),
            "startswith" => content.depth = Some(content.bytes.len()),
            "endswith" => content.ends = true,
            _ => return None,
        }
        Some(())
    }

    fn pcre(&mut self, argument: &str) -> Option<()> {
        let pcre = syntax::Pcre::parse(argument).ok()?;
        let buffer = pcre.flags.chars().find_map(Buffer::of_pcre_flag).unwrap_or(self.current);
        let pattern = Rc::new(Pattern::parse(&pcre, self.atoms)?);
        self.tests.push((
            buffer,
            Test::Regex { pattern, relative: pcre.flags.contains('R'), negated: pcre.negated },
        ));
        Some(())
    }

    fn base64(&mut self, argument: &str) -> Option<()> {
        let offset = argument
            .split(',')
            .find_map(|part| part.trim().strip_prefix("offset"))
            .map_or(Some(0), size)?;
        let place = match argument.contains("relative") {
            true => Content { distance: Some(offset as i64), ..Content::default() },
            false => Content { offset, ..Content::default() },
        };
        self.encoded = Some((place, self.tests.len()));
        Some(())
    }

    fn flow(&mut self, argument: &str) {
        for word in argument.split(',').map(str::trim) {
            match word {
                "to_server" | "from_client" => self.demands.direction = Some(Direction::ToServer),
                "to_client" | "from_server" => self.demands.direction = Some(Direction::ToClient),
                "established" => self.demands.established = true,
                "no_stream" => self.demands.one_packet = true,
                _ => {}
            }
        }
    }

    fn stream_size(&mut self, argument: &str) -> Option<()> {
        let (side, limit) = argument.split_once(',')?;
        let least = Some(*range(limit)?.start()).filter(|&least| least < 1 << 20)?;
        let sides = if side.trim() == "both" {
            0..2
        } else if side.trim() == "server" {
            1..2
        } else {
            0..1
        };
        self.demands.stream_size[sides].iter_mut().for_each(|size| *size = least.max(*size));
        self.demands.one_packet = true;
        Some(())
    }

    /// Replaces the tests on decoded text by one content, which encodes a solution to them.
    fn encode(&mut self, mut place: Content, first: usize, random: &mut Random) -> Option<()> {
        let buffer = self.tests.get(first)?.0;
        let mut kept =
            self.tests.iter().enumerate().map(|(at, (other, _))| at <= first || *other != buffer);
        self.origins.retain(|_| kept.next() == Some(true));
        let (inner, outer): (Vec<_>, Vec<_>) =
            self.tests.drain(first..).partition(|(other, _)| *other == buffer);
        let inner: Vec<_> = inner.into_iter().map(|(_, test)| test).collect();
        place.bytes = base64::prelude::BASE64_STANDARD
            .encode(solve(&inner, ByteSet::ALL, false, random, Some)?)
            .into();
        *if place.distance.is_some() { &mut place.within } else { &mut place.depth } =
            Some(place.bytes.len());
        self.tests.extend([(buffer, Test::Content(place))].into_iter().chain(outer));
        Some(())
    }

    fn finish(mut self, random: &mut Random) -> Option<Demands> {
        if let Some((place, first)) = self.encoded.take() {
            self.encode(place, first, random)?;
        }
        let mut demands = self.demands;
        for ((buffer, test), origin) in self.tests.into_iter().zip(self.origins) {
            demands.origins.entry(buffer).or_default().push(origin);
            demands.app = buffer.app().or(demands.app);
            demands.direction = demands.direction.or(buffer.direction());
            demands.buffers.entry(buffer).or_default().push(test);
        }
        Some(demands)
    }
}
