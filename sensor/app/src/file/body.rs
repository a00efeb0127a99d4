//! A body or file as the rules see it, in windows, and as a whole.

use serde::{Deserialize, Serialize};
use weir_files::{Piece, Transit};
use weir_wire::Direction;

use crate::window::Window;
use crate::{BodyConfig, Config, Context, Counters, FileSize};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Body {
    pub window: Window,
    /// Only if a rule or a record wants the whole file.
    pub transit: Option<Box<Transit>>,
}

impl Body {
    pub fn of_file(config: &Config) -> Self {
        Self { window: Window::default(), transit: Transit::new(&config.whole_files) }
    }

    #[inline]
    pub fn append(&mut self, bytes: &[u8], config: &BodyConfig, counters: &mut Counters) {
        if let Some(transit) = &mut self.transit {
            transit.append(bytes);
        }
        self.window.append(bytes, config, counters);
    }

    /// Bytes that replace earlier ones. Rules still see them, but the hashes are void.
    pub fn overwrite(&mut self, bytes: &[u8], config: &BodyConfig, counters: &mut Counters) {
        self.transit.iter_mut().for_each(|transit| transit.spoil());
        self.window.append(bytes, config, counters);
    }

    /// `length` bytes were not seen. 0 stands for an unknown number.
    pub fn lose(&mut self, length: u64) {
        self.transit.iter_mut().for_each(|transit| transit.lose(length));
        self.window.lose(length);
    }

    /// The next bytes lie `length` further on. Before the first, that adds nothing to the size.
    pub fn skip_ahead(&mut self, length: u64) {
        let is_start = self.window.size().bytes == 0;
        if is_start {
            self.window.begin_at(length);
        }
        self.lose(if is_start { 0 } else { length });
    }

    /// Takes what [`Pieces`](weir_files::Pieces) passes on of a file whose data goes in `direction`.
    pub fn place(&mut self, piece: Piece, direction: Direction, context: &mut Context) {
        let (config, counters) = (&context.config.file, &mut *context.counters);
        match piece {
            Piece::Next(bytes) => self.append(bytes, config, counters),
            Piece::Gap(length) => self.skip_ahead(length),
            // Reading again brings nothing new, unless a gap was passed over.
            Piece::Repeated(bytes)
                if direction == Direction::ToServer || self.window.has_gaps() =>
            {
                self.overwrite(bytes, config, counters)
            }
            Piece::Repeated(_) => {}
        }
    }

    /// Whether anybody has a use for further bytes.
    pub fn is_wanted(&self) -> bool {
        self.window.is_open() || self.transit.is_some()
    }

    pub fn is_over(&self) -> bool {
        self.window.is_over() && self.transit.as_ref().is_none_or(|transit| transit.is_over())
    }

    pub fn finish(&mut self, whole: bool) {
        self.transit.iter_mut().for_each(|transit| transit.finish(whole));
        self.window.finish(whole);
    }

    /// What rules and alerts may know of the whole file. Were it more, logs would change alerts.
    pub fn known_to_rules(&self) -> Option<&Transit> {
        self.transit.as_deref().filter(|transit| transit.rules().whole)
    }

    pub fn size(&self) -> FileSize {
        let size = self.window.size();
        FileSize { bytes: self.known_to_rules().map_or(size.bytes, Transit::size), ..size }
    }

    pub fn heap_size(&self) -> usize {
        self.window.heap_size() + self.transit.as_ref().map_or(0, |transit| transit.heap_size())
    }
}
