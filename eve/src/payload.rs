//! The two forms in which a record shows raw bytes, and adding to an object that is already text.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::{Json, Scalar};

/// Absent if it is empty.
#[derive(Clone, Copy, Debug)]
pub struct Base64<'a>(pub &'a [u8]);

impl Scalar for Base64<'_> {
    fn write(self, json: &mut Json) {
        BASE64_STANDARD.encode(self.0).write(json);
    }

    fn is_absent(&self) -> bool {
        self.0.is_empty()
    }
}

/// With a dot for each byte that is neither visible ASCII nor the end of a line.
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(pub &'a [u8]);

impl Scalar for Printable<'_> {
    fn write(self, json: &mut Json) {
        let printable = |&byte: &u8| match byte {
            b' '..=b'~' | b'\r' | b'\n' => byte,
            _ => b'.',
        };
        self.0.iter().map(printable).collect::<Vec<_>>().write(json);
    }
}

/// Adds `members` to a JSON object, which may be missing.
pub fn extend(object: &mut String, members: impl FnOnce(&mut Json)) {
    let mut text = Vec::new();
    Json::write(&mut text, |json| members(json.members_of(object, &|_| false)));
    *object = String::from_utf8(text).unwrap_or_default();
}
