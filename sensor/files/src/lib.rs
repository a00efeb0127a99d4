//! Files in transit: decompression, pieces at offsets, hashes, types, and the store.
//!
//! A parser passes a body through a [`Decoder`], or blocks through [`Pieces`], into a [`Transit`].
//! All three can be serialised between any two bytes. Only [`store`] and [`magic`] touch a disk.

mod config;
mod decode;
mod hash;
pub mod magic;
mod pieces;
pub mod store;
mod transit;

pub use config::{Config, Needs};
pub use decode::{Bounds, Coding, Decoder, DeflateStream, Trouble};
pub use hash::{Algorithm, Algorithms, Digests};
pub use pieces::{Coverage, Piece, Pieces};
pub use transit::{State, Transit};
pub use weir_eve::Hex;
