//! The messages of ONC RPC (RFC 5531), and XDR.

use serde::{Deserialize, Serialize};

use crate::cut::{Reader, take};

pub(super) const PROGRAM: u32 = 100_003;
const AUTH_UNIX: u32 = 1;
const RPCSEC_GSS: u32 = 6;
const MAX_MACHINE_NAME: usize = 255;
const MAX_HANDLE: usize = 128;

/// Reads XDR. Past the end it gives `None`.
#[derive(Clone, Copy)]
pub(super) struct Xdr<'a>(pub &'a [u8]);

impl<'a> Xdr<'a> {
    pub fn fixed(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub fn word(&mut self) -> Option<u32> {
        Reader(self.fixed(4)?).be32()
    }

    pub fn hyper(&mut self) -> Option<u64> {
        Reader(self.fixed(8)?).array().map(u64::from_be_bytes)
    }

    pub fn flag(&mut self) -> Option<bool> {
        Some(self.word()? != 0)
    }

    pub fn opaque(&mut self) -> Option<&'a [u8]> {
        let length = Self(self.0).word()?;
        self.data().filter(|data| data.len() == length as usize)
    }

    /// The same, as far as it is there.
    pub fn data(&mut self) -> Option<&'a [u8]> {
        let length = u64::from(self.word()?);
        let data = take(&mut self.0, length);
        take(&mut self.0, length.next_multiple_of(4) - length);
        Some(data)
    }

    pub fn handle(&mut self) -> Option<&'a [u8]> {
        self.opaque().filter(|handle| handle.len() <= MAX_HANDLE)
    }

    /// Passes over one item for each letter: `w`ord, `h`yper, `s`ixteen bytes, `o`paque, or `b`itmap.
    pub fn skip(&mut self, layout: &str) -> Option<&mut Self> {
        for item in layout.bytes() {
            match item {
                b'w' => self.fixed(4),
                b'h' => self.fixed(8),
                b's' => self.fixed(16),
                b'o' => self.opaque(),
                _ => self.word().and_then(|words| self.fixed((words as usize).checked_mul(4)?)),
            }?;
        }
        Some(self)
    }
}

/// What RPCSEC_GSS does to the arguments and results (RFC 2203).
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
enum Protection {
    #[default]
    None,
    Signed,
    Sealed,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct Unix {
    pub machine: Vec<u8>,
    pub user: u32,
    pub group: u32,
}

/// What a call and its reply have in common.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(super) struct Head {
    pub xid: u32,
    pub version: u8,
    pub procedure: u32,
    pub flavor: u32,
    protection: Protection,
}

impl Head {
    /// The arguments or results, unless they are encrypted.
    pub fn unwrap<'a>(&self, body: &'a [u8]) -> Option<Xdr<'a>> {
        match self.protection {
            Protection::None => Some(Xdr(body)),
            // Behind their length and sequence number.
            Protection::Signed => Some(Xdr(Reader::at(body, 8).0)),
            Protection::Sealed => None,
        }
    }
}

pub(super) struct Request<'a> {
    pub program: u32,
    pub head: Head,
    /// With their flavor and length.
    pub credentials: &'a [u8],
    pub body: &'a [u8],
}

impl Request<'_> {
    pub fn unix(&self) -> Option<Unix> {
        let mut xdr = Xdr(self.credentials.get(12..).filter(|_| self.head.flavor == AUTH_UNIX)?);
        let machine = take(&mut xdr.opaque()?, MAX_MACHINE_NAME as u64).to_vec();
        Some(Unix { machine, user: xdr.word()?, group: xdr.word()? })
    }
}

pub(super) struct Reply<'a> {
    pub xid: u32,
    pub is_accepted: bool,
    /// `None` if the procedure did not run.
    pub body: Option<&'a [u8]>,
}

pub(super) enum Message<'a> {
    Call(Request<'a>),
    Reply(Reply<'a>),
}

impl<'a> Message<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut xdr = Xdr(bytes);
        let xid = xdr.word()?;
        Some(match (xdr.word()?, xdr.word()?) {
            (0, 2) => {
                let (program, version, procedure) = (xdr.word()?, xdr.word()?, xdr.word()?);
                let (start, flavor, token) = (xdr.0, xdr.word()?, xdr.opaque()?);
                let credentials = &start[..start.len() - xdr.0.len()];
                let protection = match (flavor, Reader::at(token, 12).be32()) {
                    (RPCSEC_GSS, Some(2)) => Protection::Signed,
                    (RPCSEC_GSS, Some(3)) => Protection::Sealed,
                    _ => Protection::None,
                };
                let version = version.try_into().unwrap_or(u8::MAX);
                let head = Head { xid, version, procedure, flavor, protection };
                Self::Call(Request { program, head, credentials, body: xdr.skip("wo")?.0 })
            }
            (1, 0) => {
                let has_run = xdr.skip("wo")?.word()? == 0;
                Self::Reply(Reply { xid, is_accepted: true, body: has_run.then_some(xdr.0) })
            }
            (1, 1) => Self::Reply(Reply { xid, is_accepted: false, body: None }),
            _ => return None,
        })
    }
}
