//! The header fields of one direction of a stream, with its trailers and interim responses.

use serde::{Deserialize, Serialize};

use crate::cut::Span;
use crate::protocols::http::message::Header;
use crate::{Event, Scratch};

const MAX_ITEMS: usize = 1024;

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(super) enum Item {
    Field { name: Span, value: Span },
    SizeUpdate(u32),
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Fields {
    /// Each as `name: value\r\n`.
    text: Vec<u8>,
    items: Vec<Item>,
}

impl Fields {
    /// `most` bounds the length of all.
    pub(super) fn push(&mut self, name: &[u8], value: &[u8], most: u64) -> Result<(), Event> {
        let start = self.text.len();
        let (colon, end) = (start + name.len(), start + name.len() + 2 + value.len());
        if end as u64 > most {
            return Err(Event::Http2TooLongRepeatedHeaders);
        }
        self.add(Item::Field { name: Span::new(start, colon), value: Span::new(colon + 2, end) })?;
        for part in [name, b": ", value, b"\r\n"] {
            self.text.extend_from_slice(part);
        }
        Ok(())
    }

    pub(super) fn add(&mut self, item: Item) -> Result<(), Event> {
        if self.items.len() >= MAX_ITEMS {
            return Err(Event::Http2TooManyHeaders);
        }
        self.items.push(item);
        Ok(())
    }

    pub(super) fn text(&self) -> &[u8] {
        &self.text
    }

    pub(super) fn items(&self) -> &[Item] {
        &self.items
    }

    fn spans(&self) -> impl DoubleEndedIterator<Item = (Span, Span)> {
        self.items.iter().filter_map(|item| match *item {
            Item::Field { name, value } => Some((name, value)),
            Item::SizeUpdate(_) => None,
        })
    }

    pub(super) fn all(&self) -> impl DoubleEndedIterator<Item = (&[u8], &[u8])> {
        self.spans().map(|(name, value)| (name.of(&self.text), value.of(&self.text)))
    }

    /// The names, and the fields as `name: value`.
    pub(super) fn lines(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.spans().map(|(name, value)| {
            (name.of(&self.text), Span::new(name.range().start, value.range().end).of(&self.text))
        })
    }

    /// The values of all fields of a name, separated by commas. Names have no capitals in HTTP/2.
    pub(super) fn joined<'a>(
        &'a self,
        name: &'static str,
        scratch: &'a Scratch,
    ) -> Option<&'a [u8]> {
        let mut values =
            self.all().filter(|(other, _)| *other == name.as_bytes()).map(|(_, value)| value);
        let first = values.next()?;
        let Some(second) = values.next() else { return Some(first) };
        Some(scratch.derive(name, |out| {
            out.extend_from_slice(first);
            [second]
                .into_iter()
                .chain(values)
                .for_each(|value| out.extend(b", ".iter().chain(value)));
        }))
    }

    /// That of the final response, once interim ones are over.
    pub(super) fn status(&self) -> Option<&[u8]> {
        self.all().rfind(|(name, _)| *name == b":status").map(|(_, value)| value)
    }

    pub(super) fn authority(&self) -> Option<&[u8]> {
        self.value(b":authority").or_else(|| self.value(b"host"))
    }
}

impl Header for Fields {
    fn value(&self, name: &[u8]) -> Option<&[u8]> {
        self.all().find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    fn uploads_file(&self) -> bool {
        true
    }

    fn heap_size(&self) -> usize {
        self.text.capacity() + self.items.capacity() * size_of::<Item>()
    }
}
