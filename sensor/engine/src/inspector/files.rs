//! What becomes of a finished transaction's files: chosen ones are stored, and all get their records.

use weir_app::{File, Transaction};
use weir_files::store::Queue;
use weir_wire::Direction;

use super::Inspector;
use super::logging::{FILEINFO, Heading, Logs};
use crate::Rules;

/// Hands the files that rules have chosen to the store.
pub(crate) struct Keeper {
    queue: Option<Queue>,
    /// Files may hold their bytes.
    is_active: bool,
    stored: u64,
    too_large: u64,
}

impl Keeper {
    pub fn new(store: Option<&Queue>) -> Self {
        Self { queue: store.map(Queue::fork), is_active: false, stored: 0, too_large: 0 }
    }

    /// Frees the file's bytes, and says whether they are to be stored. That is the same on every
    /// sensor, however its disk fares.
    fn keep(&mut self, file: File, is_primary: bool) -> bool {
        let Some(transit) = file.transit().filter(|transit| transit.rules().content) else {
            return false;
        };
        match (transit.take_content(), is_primary && transit.is_chosen()) {
            (Some((sha256, content)), true) => {
                if let Some(queue) = &self.queue {
                    queue.push(sha256, content);
                }
                self.stored += 1;
                return true;
            }
            (None, true) => self.too_large += 1,
            (_, false) => {}
        }
        false
    }

    pub fn counters(&self) -> [(&'static str, u64); 3] {
        let lost = self.queue.as_ref().map_or(0, Queue::lost);
        [("files.stored", self.stored), ("files.too_large", self.too_large), ("files.lost", lost)]
    }

    pub(super) fn finish(
        &mut self,
        transaction: &Transaction,
        is_primary: bool,
        logs: &mut Logs,
        heading: Option<&Heading>,
    ) {
        if is_primary && let Some((sha256, content)) = transaction.chosen_document() {
            self.queue.iter().for_each(|queue| queue.push(sha256, content.clone()));
            self.stored += 1;
        }
        let heading = heading.filter(|_| logs.wants_files);
        if !(self.is_active || heading.is_some()) || !transaction.protocol.has_files() {
            return;
        }
        for direction in Direction::BOTH {
            transaction.each_file(direction, |file| {
                let is_stored = self.keep(file, is_primary);
                let Some(heading) = heading.filter(|_| file.transit().is_some()) else { return };
                logs.write(FILEINFO, heading, (direction, None), |json| {
                    transaction.write_record(json);
                    json.put("app_proto", transaction.protocol.name());
                    json.object(FILEINFO, |json| {
                        file.write_record(transaction.id, is_stored, json)
                    });
                });
            });
        }
    }
}

impl Inspector {
    /// Files that are in transit go on as they began.
    pub fn set_rules(&mut self, rules: Rules) {
        let needs = rules.detector.file_needs();
        let config = &mut self.app_config.whole_files;
        (config.rules, config.logged) = (needs, self.logs.wants_files);
        if needs.magic || config.logged && config.magic {
            let opened = weir_files::magic::prepare();
            opened.unwrap_or_else(|why| tracing::warn!("cannot open libmagic's database: {why}"));
        }
        self.keeper.is_active |= needs.content;
        self.app_config.wanted_frames = rules.detector.wanted_frames().to_vec();
        self.examines_headers = rules.detector.examines_headers() || self.logs.wants_decode_events;
        self.rules = rules;
    }
}
