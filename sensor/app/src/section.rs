//! The unit of handed-off state: tagged by a stable id and a version, and delimited by length, so
//! that a reader can skip what it does not know and keep the rest.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Section<'a> {
    /// Unique among its neighbours, and never reused.
    pub id: u8,
    /// Changes with the layout of the contents.
    pub version: u16,
    #[serde(borrow, serialize_with = "as_bytes")]
    bytes: std::borrow::Cow<'a, [u8]>,
}

fn as_bytes<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

impl Section<'_> {
    pub fn new((id, version): (u8, u16), contents: &(impl Serialize + ?Sized)) -> Self {
        let bytes = postcard::to_stdvec(contents).expect("every part has a known length");
        Self { id, version, bytes: bytes.into() }
    }

    pub fn tag(&self) -> (u8, u16) {
        (self.id, self.version)
    }

    /// For a section whose tag is known: an error means damage.
    pub fn read<T: DeserializeOwned>(&self) -> postcard::Result<T> {
        postcard::from_bytes(&self.bytes)
    }
}
