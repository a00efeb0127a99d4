//! The wire format of DNS messages (RFC 1035).

use weir_wire::Direction;

use crate::Event;
use crate::cut::Reader;

pub(super) const HEADER: usize = 12;
pub(super) const A: u16 = 1;
pub(super) const NS: u16 = 2;
pub(super) const CNAME: u16 = 5;
pub(crate) const SOA: u16 = 6;
pub(super) const NULL: u16 = 10;
pub(super) const PTR: u16 = 12;
pub(super) const MX: u16 = 15;
pub(crate) const TXT: u16 = 16;
pub(super) const AAAA: u16 = 28;
pub(crate) const SRV: u16 = 33;
pub(crate) const OPT: u16 = 41;
pub(crate) const SSHFP: u16 = 44;
const MAX_NAME: usize = 1025;
const MAX_POINTERS: usize = 255;

#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub id: u16,
    pub flags: u16,
    /// Questions, answers, authorities and additional records.
    pub counts: [u16; 4],
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (words, _) = bytes.first_chunk::<HEADER>()?.as_chunks();
        let [id, flags, counts @ ..]: [u16; 6] =
            std::array::from_fn(|i| u16::from_be_bytes(words[i]));
        Some(Self { id, flags, counts })
    }

    pub fn direction(self) -> Direction {
        if self.flags & 0x8000 == 0 { Direction::ToServer } else { Direction::ToClient }
    }

    pub fn response_code(self) -> u16 {
        self.flags & 15
    }

    pub fn opcode(self) -> u8 {
        (self.flags >> 11 & 15) as u8
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Section {
    Questions,
    Answers,
    Authorities,
    Additionals,
}

/// A question or a resource record. Positions are offsets into the message.
#[derive(Clone, Copy)]
pub(crate) struct Record {
    pub name: usize,
    pub kind: u16,
    pub ttl: u32,
    pub data: usize,
    pub end: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Message<'a>(pub &'a [u8]);

impl Record {
    /// Where its data has the name of a host.
    pub fn name_in_data(self) -> Option<usize> {
        match self.kind {
            NS | CNAME | PTR | SOA => Some(self.data),
            MX => Some(self.data + 2),
            SRV => Some(self.data + 6),
            _ => None,
        }
    }
}

impl<'a> Message<'a> {
    pub fn header(self) -> Option<Header> {
        Header::parse(self.0)
    }

    pub fn data(self, record: Record) -> &'a [u8] {
        self.0.get(record.data..record.end).unwrap_or_default()
    }

    fn count(self, section: usize) -> usize {
        Header::parse(self.0).map_or(0, |header| header.counts[section].into())
    }

    /// The records of all four sections in turn, up to the first that is cut short.
    fn records(self) -> impl Iterator<Item = Record> {
        let (questions, mut at) = (self.count(0), HEADER);
        (0..(0..4).map(|section| self.count(section)).sum()).map_while(move |index: usize| {
            let name = at;
            let mut reader = Reader::at(self.0, self.skip_name(name)?);
            let (kind, _class) = (reader.be16()?, reader.be16()?);
            let (ttl, data) =
                if index < questions { (0, 0) } else { (reader.be32()?, reader.vector(2)?.len()) };
            at = self.0.len() - reader.0.len();
            Some(Record { name, kind, ttl, data: at - data, end: at })
        })
    }

    pub fn questions(self) -> impl Iterator<Item = Record> {
        self.section(Section::Questions)
    }

    pub fn section(self, section: Section) -> impl Iterator<Item = Record> {
        let before = (0..section as usize).map(|earlier| self.count(earlier)).sum();
        self.records().skip(before).take(self.count(section as usize))
    }

    /// Where the last whole record ends. `None` if one before the additional section is cut short.
    pub fn end(self) -> Option<usize> {
        let (count, end) =
            self.records().fold((0, HEADER), |(count, _), record| (count + 1, record.end));
        (count >= self.count(0) + self.count(1) + self.count(2)).then_some(end)
    }

    /// Whether the first name has a label of a reserved type.
    pub fn begins_with_bad_label(self) -> bool {
        let mut at = HEADER;
        while let Some(&length @ 1..=63) = self.0.get(at) {
            at += 1 + usize::from(length);
        }
        matches!(self.0.get(at), Some(64..0xc0))
    }

    pub fn skip_name(self, mut at: usize) -> Option<usize> {
        loop {
            match *self.0.get(at)? {
                0 => return Some(at + 1),
                length @ 1..=63 => at += 1 + usize::from(length),
                0xc0.. => return Some(at + 2),
                _ => return None,
            }
        }
    }

    /// Finds records that are cut short, and names that cannot be read among the first `most`.
    pub fn find_faults(self, most: usize, mut raise: impl FnMut(Event)) {
        let mut whole = 0;
        for record in self.records() {
            whole += 1;
            let in_data = record.name_in_data().filter(|&at| at < record.end);
            for at in [record.name].into_iter().chain(in_data).filter(|_| whole <= most) {
                self.each_label(at, |_| {}).unwrap_or_else(&mut raise);
            }
        }
        let cut = (0..4)
            .find(|&last| (0..=last).map(|section| self.count(section)).sum::<usize>() > whole);
        match cut {
            Some(2) => raise(Event::DnsInvalidAuthorities),
            Some(3) => raise(Event::DnsInvalidAdditionals),
            Some(_) => raise(Event::DnsMalformedData),
            None => {}
        }
    }

    /// Appends the name at `at` in dotted form, or as much of it as can be read.
    pub fn name(self, at: usize, out: &mut Vec<u8>) -> Result<(), Event> {
        let start = out.len();
        let result = self.each_label(at, |label| {
            out.extend((out.len() > start).then_some(b'.'));
            out.extend_from_slice(label);
        });
        out.truncate(start + MAX_NAME);
        result
    }

    fn each_label(self, mut at: usize, mut visit: impl FnMut(&[u8])) -> Result<(), Event> {
        // With a dot after each label.
        let (mut dotted, mut pointers) = (0, 0);
        while dotted <= MAX_NAME + 1 {
            match *Reader::at(self.0, at).0 {
                [0, ..] => return Ok(()),
                [length @ 1..=63, ref rest @ ..] if rest.len() >= length.into() => {
                    visit(&rest[..length.into()]);
                    at += 1 + usize::from(length);
                    dotted += 1 + usize::from(length);
                }
                [high @ 0xc0..=0xff, low, ..] => {
                    let target = usize::from(u16::from_be_bytes([high & 0x3f, low]));
                    pointers += 1;
                    if target == at {
                        return Err(Event::DnsInfiniteLoop);
                    } else if pointers > MAX_POINTERS {
                        return Err(Event::DnsTooManyLabels);
                    }
                    at = target;
                }
                _ => return Err(Event::DnsMalformedData),
            }
        }
        Err(Event::DnsNameTooLong)
    }
}
