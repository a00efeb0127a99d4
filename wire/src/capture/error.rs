//! What can be wrong with a capture.

use std::io;
use std::path::PathBuf;

use super::MAX_FRAME;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}", .path.display())]
    File { path: PathBuf, cause: Cause },
    #[error("cannot capture on {name}: {cause}")]
    Interface { name: String, cause: String },
    #[error("capture filter `{filter}`: {cause}")]
    Filter { filter: String, cause: String },
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("not a pcap or pcapng capture")]
    NotACapture,
    #[error("the file is empty, so it is not a pcap or pcapng capture")]
    Empty,
    #[error(
        "compressed with {0}, and no capture can be unpacked from it; weir reads gzip, zstd, xz, bzip2 and lz4"
    )]
    Compressed(&'static str),
    #[error("the folder holds no pcap or pcapng capture")]
    NoCaptures,
    #[error("the capture is truncated after {packets} packets")]
    Truncated { packets: u64 },
    #[error(
        "the capture is corrupt after {packets} packets: a record claims {bytes} bytes, and the \
         limit is {MAX_FRAME}"
    )]
    TooLarge { packets: u64, bytes: usize },
    #[error("the capture is corrupt after {packets} packets: {what}")]
    Corrupt { packets: u64, what: &'static str },
}

/// A [`Cause`] as a format's parser knows it: without the count of packets.
pub(super) enum Fault {
    Io(io::Error),
    Truncated,
    TooLarge(usize),
    Corrupt(&'static str),
}

impl Fault {
    pub fn after(self, packets: u64) -> Cause {
        match self {
            Self::Io(error) => Cause::Io(error),
            Self::Truncated => Cause::Truncated { packets },
            Self::TooLarge(bytes) => Cause::TooLarge { packets, bytes },
            Self::Corrupt(what) => Cause::Corrupt { packets, what },
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        // An error without a number comes from the decompressor.
        match (error.kind(), error.raw_os_error()) {
            (io::ErrorKind::UnexpectedEof, _) => Self::Truncated,
            (io::ErrorKind::WouldBlock, _) => Self::Io(error),
            (_, None) => Self::Corrupt("its compressed data is damaged"),
            _ => Self::Io(error),
        }
    }
}
