//! The files of a message: its body, then the parts of a form or the file that a range completes.

use weir_wire::Direction::{self, ToClient};

use super::{Header, Message};
use crate::cut::{non_empty, parse, split_once};
use crate::file::{Body, Cursor, File, Files};
use crate::protocols::http::uri;
use crate::transaction::At;
use crate::{Scratch, mime};

impl<H: Header> Message<H> {
    pub fn is_file(&self, direction: Direction) -> bool {
        direction == ToClient
            || self.head.uploads_file()
                && self.extras.as_ref().is_none_or(|extras| extras.parts.is_none())
    }

    /// The first and the last byte that a response holds, and the size of their file if known.
    fn range(&self) -> Option<([u64; 2], Option<u64>)> {
        let value = self.head.value(b"content-range")?.strip_prefix(b"bytes ")?;
        let (range, size) = split_once(value.trim_ascii(), b'/')?;
        let (first, last) = split_once(range, b'-')?;
        Some(([parse(first)?, parse(last)?], parse(size)))
    }

    pub fn has_invalid_range(&self) -> bool {
        let is_valid = |([first, last], size): ([u64; 2], Option<u64>)| {
            first <= last && size.is_none_or(|size| last < size)
        };
        self.head.value(b"content-range").is_some_and(|value| {
            !value.starts_with(b"bytes */") && !self.range().is_some_and(is_valid)
        })
    }

    /// Prepares to join a 206 response to others. A range of a compressed file cannot be decoded.
    pub fn expect_range(&mut self, host: Option<&[u8]>, target: &[u8], path: &[u8]) {
        let Some((range, Some(size))) = self.range().filter(|_| !self.is_coded()) else { return };
        let (scratch, version) = (Scratch::default(), self.head.value(b"etag"));
        let identity = [host.unwrap_or_default(), target, version.unwrap_or_default()];
        let name = self.file_name(ToClient, path, &scratch).unwrap_or_default();
        if let Some(cursor) = Cursor::new(&identity, name, range, size) {
            self.extras.get_or_insert_default().range = Some(cursor);
        }
    }

    /// `path` is the request's.
    pub fn file_name<'a>(
        &'a self,
        direction: Direction,
        path: &[u8],
        scratch: &'a Scratch,
    ) -> Option<&'a [u8]> {
        let disposition = self.head.value(b"content-disposition").filter(|_| direction == ToClient);
        disposition.and_then(|value| mime::parameter(value, b"filename")).or_else(|| {
            non_empty(scratch.derive("file.name", |out| uri::normalise_path(path, out)))
        })
    }

    /// Apart from the body.
    pub fn files(&self) -> Option<&Files> {
        Some(&self.extras.as_ref()?.files)
    }

    #[inline]
    fn own_body(&self, direction: Direction) -> Option<&Body> {
        (self.body.window.size().bytes > 0 && self.is_file(direction)).then_some(&self.body)
    }

    fn own_file<'a>(&'a self, at: At<'a>, path: impl FnOnce() -> &'a [u8]) -> Option<File<'a>> {
        let body = self.own_body(at.direction)?;
        let range = self.range().filter(|_| at.direction == ToClient).map(|(range, _)| range);
        Some(File { name: self.file_name(at.direction, path(), at.scratch), body, range })
    }

    #[inline]
    pub fn nth_body(&self, index: usize, direction: Direction) -> Option<&Body> {
        let own = self.own_body(direction);
        let Some(index) = index.checked_sub(own.iter().len()) else { return own };
        Some(&self.files()?.get(index)?.body)
    }

    pub fn nth_file<'a>(
        &'a self,
        index: usize,
        at: At<'a>,
        path: impl FnOnce() -> &'a [u8],
    ) -> Option<File<'a>> {
        match index.checked_sub(self.own_body(at.direction).iter().len()) {
            None => self.own_file(at, path),
            Some(index) => self.files()?.get(index).map(File::from),
        }
    }

    pub fn all_files<'a>(
        &'a self,
        at: At<'a>,
        path: impl FnOnce() -> &'a [u8],
    ) -> impl Iterator<Item = File<'a>> {
        let others = self.files().into_iter().flat_map(Files::all).map(File::from);
        self.own_file(at, path).into_iter().chain(others)
    }

    #[inline]
    pub fn is_due(&self) -> bool {
        self.body.window.is_due() || self.files().is_some_and(Files::is_due)
    }

    pub fn shown(&mut self) {
        self.body.window.shown();
        self.extras.iter_mut().for_each(|extras| extras.files.shown());
    }
}
