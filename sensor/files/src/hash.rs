//! Hashes whose state can move to another process in mid-file.

mod paired;
#[cfg(target_arch = "x86_64")]
mod woven;

use md5::Md5;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha1::Sha1;
use sha2::digest::common::hazmat::{SerializableState, SerializedState};
use sha2::{Digest, Sha256};

pub(crate) use paired::Paired;

/// Of all three algorithms.
const BLOCK: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Algorithm {
    Md5,
    Sha1,
    Sha256,
}

impl Algorithm {
    pub const ALL: [Self; 3] = [Self::Md5, Self::Sha1, Self::Sha256];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Md5 => "md5",
            Self::Sha1 => "sha1",
            Self::Sha256 => "sha256",
        }
    }
}

/// A set of [`Algorithm`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Algorithms(u8);

impl Algorithms {
    pub fn contains(self, algorithm: Algorithm) -> bool {
        self.0 & Self::from(algorithm).0 != 0
    }
}

impl From<Algorithm> for Algorithms {
    fn from(algorithm: Algorithm) -> Self {
        Self(1 << algorithm as u8)
    }
}

impl std::ops::BitOr for Algorithms {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<Algorithm> for Algorithms {
    fn from_iter<I: IntoIterator<Item = Algorithm>>(algorithms: I) -> Self {
        algorithms.into_iter().fold(Self::default(), |set, algorithm| set | algorithm.into())
    }
}

#[derive(Clone, Debug, Default)]
struct Movable<H>(H);

impl<H: SerializableState> Serialize for Movable<H> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize()[..].serialize(serializer)
    }
}

impl<'de, H: SerializableState> Deserialize<'de> for Movable<H> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = Vec::<u8>::deserialize(deserializer)?;
        let state = SerializedState::<H>::try_from(&bytes[..]).map_err(de::Error::custom)?;
        H::deserialize(&state).map(Self).map_err(de::Error::custom)
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
struct Hashers {
    md5: Option<Movable<Md5>>,
    sha1: Option<Movable<Sha1>>,
    sha256: Option<Movable<Sha256>>,
}

impl Hashers {
    pub fn new(algorithms: Algorithms) -> Self {
        Self {
            md5: algorithms.contains(Algorithm::Md5).then(Movable::default),
            sha1: algorithms.contains(Algorithm::Sha1).then(Movable::default),
            sha256: algorithms.contains(Algorithm::Sha256).then(Movable::default),
        }
    }

    /// `offset` bytes have been hashed before, or else MD5 has been given up.
    pub fn update(&mut self, offset: u64, bytes: &[u8]) {
        if self.md5.is_none() {
            return self.update_each(bytes);
        }
        let (blocks, last) = self.align(offset, bytes).as_chunks();
        self.update_blocks(blocks);
        self.update_each(last);
    }

    /// Hashes up to the end of a block, and gives the rest.
    fn align<'a>(&mut self, offset: u64, bytes: &'a [u8]) -> &'a [u8] {
        let to_boundary = offset.wrapping_neg() as usize % BLOCK;
        let (first, rest) = bytes.split_at(to_boundary.min(bytes.len()));
        self.update_each(first);
        rest
    }

    fn update_blocks(&mut self, blocks: &[[u8; BLOCK]]) {
        #[cfg(target_arch = "x86_64")]
        if let Some(trio) = self.trio().filter(|_| !blocks.is_empty()) {
            return woven::update([trio], [blocks]);
        }
        // Each step of MD5 waits for the last. Given a block at a time, the processor does some of the others meanwhile.
        blocks.iter().for_each(|block| self.update_each(block));
    }

    /// For two files, with equally many blocks.
    fn update_pair([one, other]: [&mut Self; 2], blocks: [&[[u8; BLOCK]]; 2]) {
        #[cfg(target_arch = "x86_64")]
        if let Some((one, other)) = one.trio().zip(other.trio()) {
            return woven::update([one, other], blocks);
        }
        one.update_blocks(blocks[0]);
        other.update_blocks(blocks[1]);
    }

    /// Whether [`Self::update_pair`] saves time.
    fn likes_company(&mut self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return self.trio().is_some();
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    #[cfg(target_arch = "x86_64")]
    fn trio(&mut self) -> Option<woven::Trio<'_>> {
        let Self { md5: Some(md5), sha1: Some(sha1), sha256: Some(sha256) } = self else {
            return None;
        };
        woven::is_able().then_some((&mut md5.0, &mut sha1.0, &mut sha256.0))
    }

    #[inline(always)]
    fn update_each(&mut self, bytes: &[u8]) {
        self.sha1.iter_mut().for_each(|hasher| hasher.0.update(bytes));
        self.md5.iter_mut().for_each(|hasher| hasher.0.update(bytes));
        self.sha256.iter_mut().for_each(|hasher| hasher.0.update(bytes));
    }

    pub fn finish(self) -> Digests {
        Digests {
            md5: self.md5.map(|hasher| hasher.0.finalize().into()),
            sha1: self.sha1.map(|hasher| hasher.0.finalize().into()),
            sha256: self.sha256.map(|hasher| hasher.0.finalize().into()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Digests {
    pub md5: Option<[u8; 16]>,
    pub sha1: Option<[u8; 20]>,
    pub sha256: Option<[u8; 32]>,
}

impl Digests {
    pub fn of(bytes: &[u8], algorithms: Algorithms) -> Self {
        let mut hashers = Hashers::new(algorithms);
        hashers.update(0, bytes);
        hashers.finish()
    }

    pub fn get(&self, algorithm: Algorithm) -> Option<&[u8]> {
        Some(match algorithm {
            Algorithm::Md5 => self.md5.as_ref()?,
            Algorithm::Sha1 => self.sha1.as_ref()?,
            Algorithm::Sha256 => self.sha256.as_ref()?,
        })
    }
}
