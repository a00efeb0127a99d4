//! A transaction's files, as keywords, alerts and records see them.

use sha2::{Digest, Sha256};
use weir_eve::{Hex, Json};
use weir_files::{Algorithm, Digests, State, Transit};
use weir_wire::Direction;

use super::{Body, NamedBody};
use crate::Transaction;
use crate::transaction::At;

#[derive(Clone, Copy)]
pub struct File<'a> {
    pub(crate) name: Option<&'a [u8]>,
    pub(crate) body: &'a Body,
    /// The first and last byte, if it is a range of a larger one.
    pub(crate) range: Option<[u64; 2]>,
}

impl<'a> From<&'a NamedBody> for File<'a> {
    fn from(NamedBody { name, body, range }: &'a NamedBody) -> Self {
        Self { name: Some(name), body, range: *range }
    }
}

impl<'a> File<'a> {
    /// The rules will not see it again.
    pub fn is_over(&self) -> bool {
        self.body.window.is_over()
    }

    /// Only a file that was seen whole has one.
    pub fn digest(&self, algorithm: Algorithm) -> Option<&'a [u8]> {
        let transit = self.body.known_to_rules().filter(|file| file.state() == State::Closed)?;
        transit.digests().get(algorithm).filter(|_| transit.rules().hashes.contains(algorithm))
    }

    /// Asks for it to be stored.
    pub fn choose(&self) {
        self.body.known_to_rules().into_iter().for_each(Transit::choose);
    }

    /// `None` if neither a rule nor a record wanted it as a whole.
    pub fn transit(&self) -> Option<&'a Transit> {
        self.body.transit.as_deref()
    }

    /// The members of `fileinfo`.
    pub fn write_record(&self, transaction: u64, is_stored: bool, json: &mut Json) {
        let Some(transit) = self.transit() else { return };
        json.put("filename", self.name).put("magic", transit.magic());
        json.put("gaps", transit.has_gaps()).put("state", transit.state().name());
        write_digests(transit.digests(), |_| true, json);
        json.put("stored", is_stored).put("size", transit.size());
        self.write_place(transaction, json);
    }

    /// The same for an alert's `files`, as far as the rules have followed it.
    fn write_in_alert(&self, transaction: u64, json: &mut Json) {
        json.put("filename", self.name);
        let (gaps, state, size) = match self.body.known_to_rules() {
            Some(transit) => {
                let needs = transit.rules();
                json.put("magic", needs.magic.then(|| transit.magic()));
                write_digests(
                    transit.digests(),
                    |algorithm| needs.hashes.contains(algorithm),
                    json,
                );
                json.flag("storing", transit.is_chosen());
                (transit.has_gaps(), transit.state(), transit.size())
            }
            None => self.body.window.inspected(),
        };
        json.put("gaps", gaps).put("state", state.name()).put("stored", false).put("size", size);
        self.write_place(transaction, json);
    }

    fn write_place(&self, transaction: u64, json: &mut Json) {
        if let Some([start, end]) = self.range {
            json.put("start", start).put("end", end);
        }
        json.put("tx_id", transaction);
    }
}

fn write_digests(digests: &Digests, is_shown: impl Fn(Algorithm) -> bool, json: &mut Json) {
    for algorithm in Algorithm::ALL.into_iter().filter(|&algorithm| is_shown(algorithm)) {
        json.put(algorithm.name(), digests.get(algorithm).map(Hex));
    }
}

impl<'a> Transaction<'a> {
    /// The files that this visit shows to the rules.
    pub fn files(&self) -> impl Iterator<Item = File<'a>> + use<'a> {
        let (content, at) = (self.content, self.at());
        (0..).map_while(move |nth| content.file(at.file_index(nth)?, at))
    }

    /// The same visit, as if file `index` of [`Self::files`] were the only one.
    pub fn with_only_file(&self, index: usize) -> Self {
        let window_due = self.files().nth(index).is_some_and(|file| file.body.window.is_due());
        Self { only_file: Some(index), window_due, ..*self }
    }

    /// Also those that the rules no longer see.
    pub fn each_file(&self, direction: Direction, mut visit: impl FnMut(File<'a>)) {
        self.content.each_file(At { direction, ..self.at() }, &mut visit);
    }

    /// Asks to store what it has shown besides files: the certificates of TLS.
    pub fn choose_document(&self) {
        self.content.choose_document();
    }

    /// That, behind its name in the store.
    pub fn chosen_document(&self) -> Option<([u8; 32], Vec<u8>)> {
        self.content.chosen_document().map(|bytes| (Sha256::digest(&bytes).into(), bytes))
    }

    pub(crate) fn write_files(&self, json: &mut Json) {
        json.objects("files", self.files(), |json, file| file.write_in_alert(self.id, json));
    }
}
