//! Takes over members that another node wrote, without building their values.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::Json;
use crate::text;

impl Json<'_> {
    /// Copies the members of `object`. So that its writer can neither break the line nor forge a
    /// field, nothing is copied if it is no JSON object, or has a member whose name `is_reserved`.
    pub fn members_of(&mut self, object: &str, is_reserved: &dyn Fn(&str) -> bool) -> &mut Self {
        let inner = object.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        let Some(inner) = inner.map(str::trim).filter(|inner| !inner.is_empty()) else {
            return self;
        };
        let reader = &mut serde_json::Deserializer::from_str(object);
        if Check::Keys(is_reserved).deserialize(&mut *reader).and_then(|()| reader.end()).is_err() {
            return self;
        }
        self.separate();
        if text::is_plain(inner) && (self.keeps_nul || !inner.contains(r"\u0000")) {
            self.out.extend_from_slice(inner.as_bytes());
        } else {
            self.copy_harmlessly(inner);
        }
        self
    }

    /// In valid JSON, line ends and tabs lie between tokens, and all else that is odd in strings.
    fn copy_harmlessly(&mut self, mut rest: &str) {
        while let Some(character) = rest.chars().next() {
            let mut length = character.len_utf8();
            match character {
                '\n' | '\r' | '\t' => {}
                '"' => self.out.push(b'"'),
                '\\' if rest.starts_with(r"\u0000") => {
                    length = 6;
                    self.escape('\0');
                }
                '\\' => {
                    length = 2;
                    self.out.extend_from_slice(&rest.as_bytes()[..length]);
                }
                _ => self.escape(character),
            }
            rest = &rest[length..];
        }
    }
}

/// Reads a value and keeps nothing. Unlike serde's `IgnoredAny`, it has strings, numbers and the
/// depth checked.
#[derive(Clone, Copy)]
enum Check<'a> {
    Any,
    /// An object with none of these keys.
    Keys(&'a dyn Fn(&str) -> bool),
    /// A string that is none of these.
    Key(&'a dyn Fn(&str) -> bool),
}

impl<'de> DeserializeSeed<'de> for Check<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        reader.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($method:ident $value:ty),*) => {$(
        fn $method<E>(self, _: $value) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Check<'_> {
    type Value = ();

    accept!(visit_bool bool, visit_i64 i64, visit_u64 u64, visit_f64 f64);

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        match self {
            Self::Key(is_reserved) if is_reserved(text) => Err(E::custom("a reserved name")),
            _ => Ok(()),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Self::Any)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let key =
            if let Self::Keys(is_reserved) = self { Self::Key(is_reserved) } else { Self::Any };
        while members.next_entry_seed(key, Self::Any)?.is_some() {}
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::written;
    use super::*;

    #[test]
    fn only_sound_members_are_taken_over() {
        for (object, expected) in [
            (r#"{"a":{"own":[1,"\\"]}}"#, r#"{"a":{"own":[1,"\\"]}}"#),
            ("{\n\"a\":\t\"\u{202e}\\\"é\"}", r#"{"a":"\u202e\"é"}"#),
            (r#"{"a":1,"\u006fwn":2}"#, "{}"),
            (r#"{"a":"\ud800"}"#, "{}"),
            (r#"{"a":1}{"b":2}"#, "{}"),
            ("{ }", "{}"),
        ] {
            assert_eq!(written(|json| _ = json.members_of(object, &|key| key == "own")), expected);
        }
    }

    #[test]
    fn an_escaped_nul_is_replaced_where_it_cannot_be_stored() {
        let mut out = Vec::new();
        let object = r#"{"a":"\u0000\\u0000"}"#;
        Json::write_without_nul(&mut out, |json| _ = json.members_of(object, &|_| false));
        assert_eq!(out, "{\"a\":\"\u{fffd}\\\\u0000\"}".as_bytes());
    }
}
