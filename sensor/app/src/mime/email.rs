//! What rules and logs are told of a mail message: its header, its attachments and its links.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::faults::Faults;
use crate::Event;
use crate::cut::{split_once, starts_nocase};

const KEPT_FIELDS: [&str; 8] =
    ["from", "to", "cc", "subject", "date", "message-id", "x-mailer", "received"];
/// For each list.
const MAX_LIST: usize = 32 << 10;
const MAX_URLS: usize = 1000;
const MAX_URL: usize = 2 << 10;
const SCHEMES: [&[u8]; 2] = [b"http://", b"https://"];

/// Items without line feeds, each followed by one.
#[derive(Debug, Default, Deserialize, Serialize)]
struct List(Vec<u8>);

impl List {
    fn push(&mut self, item: &[u8]) -> bool {
        let has_room = self.0.len() + item.len() < MAX_LIST;
        if has_room {
            self.0.extend(item.iter().filter(|&&byte| byte != b'\n').chain(b"\n"));
        }
        has_room
    }

    fn items(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0.split(|&byte| byte == b'\n').filter(|item| !item.is_empty())
    }
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Email {
    /// The message's own header is over.
    pub has_header: bool,
    /// Something was left out for lack of room.
    pub is_cut: bool,
    pub(super) faults: Faults,
    fields: List,
    attachments: List,
    /// By scheme, and without it.
    urls: [List; SCHEMES.len()],
    url_hashes: Vec<u64>,
    /// The start of the word that is being read.
    word: Vec<u8>,
}

fn ends_word(byte: &u8) -> bool {
    matches!(byte, 0..=b' ' | b'"' | b'\'' | b'<' | b'>' | b']')
}

impl Email {
    /// Of the header fields with this name.
    pub fn values(&self, wanted: &str) -> impl Iterator<Item = &[u8]> {
        let fields = self.fields.items().filter_map(|field| split_once(field, b':'));
        let named =
            fields.filter(|(name, _)| name.trim_ascii().eq_ignore_ascii_case(wanted.as_bytes()));
        named.map(|(_, value)| value.trim_ascii())
    }

    pub fn attachments(&self) -> impl Iterator<Item = &[u8]> {
        self.attachments.items()
    }

    /// The last first, as in Suricata.
    pub fn urls(&self) -> impl Iterator<Item = &[u8]> {
        self.urls.iter().flat_map(|list| list.items().rev())
    }

    /// `field` is unfolded.
    pub(super) fn add_field(&mut self, field: &[u8]) {
        let name = split_once(field, b':').unwrap_or_default().0.trim_ascii();
        if KEPT_FIELDS.iter().any(|kept| kept.as_bytes().eq_ignore_ascii_case(name)) {
            self.is_cut |= !self.fields.push(field);
        }
    }

    pub(super) fn add_attachment(&mut self, name: &[u8]) {
        self.is_cut |= !self.attachments.push(name);
    }

    /// Looks for links in the next decoded bytes of a text.
    pub(super) fn add_text(&mut self, text: &[u8]) {
        let Some(first) = text.iter().position(ends_word) else { return self.extend_word(text) };
        let last = text.iter().rposition(ends_word).unwrap_or(first);
        self.extend_word(&text[..first]);
        self.end_word();
        let whole = &text[first..last];
        if memchr::memchr(b':', whole).is_some() {
            whole.split(ends_word).for_each(|word| self.add_word(&word[..word.len().min(MAX_URL)]));
        }
        self.extend_word(&text[last + 1..]);
    }

    fn extend_word(&mut self, bytes: &[u8]) {
        self.word.extend(bytes.iter().take(MAX_URL.saturating_sub(self.word.len())));
    }

    pub(super) fn end_word(&mut self) {
        let mut word = std::mem::take(&mut self.word);
        self.add_word(&word);
        word.clear();
        self.word = word;
    }

    fn add_word(&mut self, word: &[u8]) {
        let url = memchr::memchr_iter(b':', word).find_map(|colon| {
            let begins = |scheme: &[u8]| {
                let start = (colon + 3).checked_sub(scheme.len());
                start.is_some_and(|start| starts_nocase(&word[start..], scheme))
            };
            Some((SCHEMES.into_iter().position(begins)?, &word[colon + 3..]))
        });
        if let Some((scheme, url)) = url.filter(|(_, url)| !url.is_empty())
            && let hash = xxh3_64(url)
            && !self.url_hashes.contains(&hash)
        {
            let has_room = self.url_hashes.len() < MAX_URLS;
            self.url_hashes.extend(has_room.then_some(hash));
            self.is_cut |= !(has_room && self.urls[scheme].push(url));
            self.faults.raise_if(!has_room, Event::SmtpMimeMaxUrls);
        }
    }

    pub fn heap_size(&self) -> usize {
        let lists =
            [&self.fields.0, &self.attachments.0, &self.urls[0].0, &self.urls[1].0, &self.word];
        size_of::<Self>()
            + self.faults.heap_size()
            + size_of_val(&self.url_hashes[..])
            + lists.into_iter().map(Vec::capacity).sum::<usize>()
    }
}
