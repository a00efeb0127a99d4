//! The lists of file hashes that `filemd5`, `filesha1` and `filesha256` name.

use serde::{Deserialize, Serialize};

use crate::Keyword;

/// Sorted, each hash once.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum HashList {
    Md5(Vec<[u8; 16]>),
    Sha1(Vec<[u8; 20]>),
    Sha256(Vec<[u8; 32]>),
}

impl HashList {
    pub fn contains(&self, hash: &[u8]) -> bool {
        fn search<const N: usize>(hashes: &[[u8; N]], hash: &[u8]) -> bool {
            hashes.binary_search_by(|listed| listed[..].cmp(hash)).is_ok()
        }
        match self {
            Self::Md5(hashes) => search(hashes, hash),
            Self::Sha1(hashes) => search(hashes, hash),
            Self::Sha256(hashes) => search(hashes, hash),
        }
    }

    /// An empty list of the kind that `keyword` takes, and the name of its file.
    pub(crate) fn named_by(keyword: Keyword<'_>) -> Option<(Self, &str)> {
        let list = match keyword.name {
            "filemd5" => Self::Md5(Vec::new()),
            "filesha1" => Self::Sha1(Vec::new()),
            "filesha256" => Self::Sha256(Vec::new()),
            _ => return None,
        };
        let is_padding = |character: char| matches!(character, '!' | '"' | ' ' | '\t');
        Some((list, keyword.argument.trim_matches(is_padding)))
    }

    /// Takes the hash that begins each line of `text`. Gives the numbers of the lines that have none, apart from
    /// blank ones and comments.
    pub(crate) fn read(&mut self, text: &str) -> Vec<u32> {
        match self {
            Self::Md5(hashes) => read(hashes, text),
            Self::Sha1(hashes) => read(hashes, text),
            Self::Sha256(hashes) => read(hashes, text),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.shape().1 == 0
    }

    /// The hexadecimal digits of one hash, and how many hashes there are.
    pub(crate) fn shape(&self) -> (usize, usize) {
        match self {
            Self::Md5(hashes) => (32, hashes.len()),
            Self::Sha1(hashes) => (40, hashes.len()),
            Self::Sha256(hashes) => (64, hashes.len()),
        }
    }
}

fn read<const N: usize>(hashes: &mut Vec<[u8; N]>, text: &str) -> Vec<u32> {
    let mut refused = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        let line = line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        // `sha256sum` marks an escaped name with a backslash, and spreadsheets quote.
        let mut words = line.trim_start_matches(['\\', '"']).split(|c: char| !c.is_alphanumeric());
        match words.next().and_then(parse) {
            Some(hash) => hashes.push(hash),
            None => refused.push(number),
        }
    }
    hashes.sort_unstable();
    hashes.dedup();
    hashes.shrink_to_fit();
    refused
}

pub(crate) fn parse<const N: usize>(word: &str) -> Option<[u8; N]> {
    let (pairs, []) = word.as_bytes().as_chunks::<2>() else { return None };
    let pairs: &[_; N] = pairs.try_into().ok()?;
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let mut hash = [0; N];
    for (byte, &[high, low]) in hash.iter_mut().zip(pairs) {
        *byte = (digit(high)? << 4 | digit(low)?) as u8;
    }
    Some(hash)
}
