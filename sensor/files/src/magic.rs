//! A file's type, in libmagic's words.

use magic::Cookie;
use magic::cookie::{DatabasePaths, Flags, Load};

/// How much of a file's start decides its type.
pub const HEAD: usize = 8 << 10;

thread_local! {
    // A handle serves one thread. They all map the same database.
    static DATABASE: Result<Cookie<Load>, String> = load();
}

fn load() -> Result<Cookie<Load>, String> {
    let cookie = Cookie::open(Flags::default()).map_err(|error| error.to_string())?;
    cookie.load(&DatabasePaths::default()).map_err(|error| error.to_string())
}

/// Opens the database for this thread, so that no packet has to wait for it.
pub fn prepare() -> Result<(), String> {
    DATABASE.with(|database| database.as_ref().map(drop).map_err(Clone::clone))
}

pub(crate) fn describe(head: &[u8]) -> Option<String> {
    DATABASE.with(|database| database.as_ref().ok()?.buffer(head).ok())
}
