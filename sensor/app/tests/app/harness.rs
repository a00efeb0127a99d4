//! A flow that records everything its visits show.

use std::collections::BTreeMap;

use weir_app::{
    App, Buffer, Config, Context, Counters, Event, Expectations, Facts, FieldId, Outcome, Scratch,
    Shape, Stage, Transaction, Transport,
};
use weir_wire::{Direction, Time};

/// Messages in turn, the client's first. An empty one passes the turn.
pub type Dialogue = Vec<Vec<u8>>;

#[derive(Debug, Default, PartialEq)]
pub struct Seen {
    /// In the order shown. The windows of one body are joined.
    pub buffers: BTreeMap<(Buffer, Direction), Vec<Vec<u8>>>,
    /// Of every buffer that does not change with the windows, at each last visit.
    pub fields: BTreeMap<(&'static str, Direction), Vec<Vec<u8>>>,
    pub events: Vec<Event>,
    /// Of each last visit that has any.
    pub facts: Vec<String>,
}

pub struct Flow {
    pub app: App,
    pub config: Config,
    pub expectations: Expectations,
    pub counters: Counters,
    pub seen: Seen,
    pub eve: Vec<serde_json::Value>,
    port: u16,
    scratch: Scratch,
}

impl Flow {
    pub fn new(transport: Transport, port: u16) -> Self {
        Self {
            app: App::new(transport),
            config: Config::default(),
            expectations: Expectations::default(),
            counters: Counters::default(),
            seen: Seen::default(),
            eve: Vec::new(),
            port,
            scratch: Scratch::default(),
        }
    }

    pub fn tcp(port: u16) -> Self {
        Self::new(Transport::Tcp, port)
    }

    /// Plays a whole dialogue, and closes the flow.
    pub fn play(mut self, dialogue: &[impl AsRef<[u8]>]) -> Self {
        for (turn, message) in dialogue.iter().enumerate() {
            self.feed(Direction::BOTH[turn % 2], message.as_ref());
        }
        self.close();
        self
    }

    fn act<R>(&mut self, action: impl FnOnce(&mut App, &mut Context) -> R) -> R {
        let mut context = Context {
            config: &self.config,
            expectations: &mut self.expectations,
            counters: &mut self.counters,
            client: ([192, 0, 2, 1], 40_000).into(),
            server: ([192, 0, 2, 2], self.port).into(),
            time: Time(0),
        };
        let result = action(&mut self.app, &mut context);
        for direction in Direction::BOTH {
            self.app.visit(direction, &mut self.scratch, |transaction| {
                self.seen.record(transaction);
                self.eve.extend(transaction.is_last().then(|| transaction.eve().into()));
            });
        }
        result
    }

    pub fn feed(&mut self, direction: Direction, bytes: &[u8]) -> Outcome {
        self.act(|app, context| app.feed(direction, bytes, context))
    }

    pub fn gap(&mut self, direction: Direction, length: u64) {
        self.act(|app, context| app.gap(direction, length, context));
    }

    pub fn close(&mut self) {
        for direction in Direction::BOTH {
            self.act(|app, context| app.close(direction, context));
        }
    }

    pub fn hand_off(&mut self) {
        let bytes = postcard::to_stdvec(&(&self.app, &self.expectations)).unwrap();
        (self.app, self.expectations) = postcard::from_bytes(&bytes).unwrap();
    }

    /// The client's values, then the server's, with each byte as the character of that number.
    pub fn values(&self, buffer: Buffer) -> Vec<String> {
        let lists = Direction::BOTH.map(|direction| self.seen.buffers.get(&(buffer, direction)));
        let text = |value: &Vec<u8>| value.iter().copied().map(char::from).collect();
        lists.into_iter().flatten().flatten().map(text).collect()
    }
}

impl Seen {
    fn record(&mut self, transaction: &Transaction) {
        for &buffer in Buffer::ALL {
            let Some(stage) = buffer.stage(transaction.direction) else { continue };
            if transaction.reaches(stage) || stage == Stage::Body && transaction.window_due {
                (0..transaction.count(buffer))
                    .for_each(|index| self.value(transaction, buffer, index));
            }
        }
        let is_whole = |field: &FieldId| field.spec().stage != Stage::Body;
        for field in FieldId::all().filter(|field| transaction.is_last() && is_whole(field)) {
            transaction.any_value(field, |value| {
                let values = self.fields.entry((field.spec().name, transaction.direction));
                values.or_default().push(value.bytes.to_vec());
                false
            });
        }
        for event in transaction.events {
            if !self.events.contains(event) {
                self.events.push(*event);
            }
        }
        match transaction.facts() {
            Facts::None | Facts::Tls(_) => {}
            facts => self.facts.extend(transaction.is_last().then(|| format!("{facts:?}"))),
        }
    }

    fn value(&mut self, transaction: &Transaction, buffer: Buffer, index: usize) {
        let Some(bytes) = transaction.buffer(buffer, index) else { return };
        let values = self.buffers.entry((buffer, transaction.direction)).or_default();
        let offset = transaction.window_offset(buffer, index) as usize;
        match values.last_mut() {
            Some(body) if buffer.shape() == Shape::Window && offset > 0 => {
                assert!(offset <= body.len(), "no byte may fall between two windows");
                body.truncate(offset);
                body.extend_from_slice(bytes);
            }
            // A file's name comes with each of its windows.
            Some(name) if buffer == Buffer::FileName && name == bytes => {}
            _ => values.push(bytes.to_vec()),
        }
    }
}
