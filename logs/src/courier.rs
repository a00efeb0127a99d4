//! A line that ends in this process: a thread that writes batches, however long that takes.

use std::fmt::Display;
use std::time::Duration;
use std::{io, thread};

use crossbeam_channel::{Receiver, Sender, unbounded};
use weir_proto::{LogAck, LogBatch};

use crate::batch::{entries, with_host, with_ids};
use crate::destination::{self, SettingError};
use crate::{Config, Counts, Line, News};

/// Batches are written together until they take this much.
const WRITE_BYTES: usize = 1 << 20;
const RETRY: Duration = Duration::from_millis(500);

/// Dropping it ends the thread once its write returns, which nobody waits for.
pub struct Courier {
    batches: Sender<LogBatch>,
    news: Receiver<News>,
    /// The stream and sequence of the last batch. It loses none, so repeats are dropped.
    last: (u64, u64),
}

impl Courier {
    /// None if records go to `eve.json`. `host` is put into each record.
    pub fn direct(config: &Config, host: &str) -> Result<Option<Self>, SettingError> {
        let Some(mut destination) = destination::open(config)? else { return Ok(None) };
        let host = host.to_owned();
        let write = move |batches: &[LogBatch]| {
            let label = |batch: &LogBatch| with_ids(with_host(batch.clone(), Some(&host)));
            let batches: Vec<_> = batches.iter().map(label).collect();
            let entries: Vec<_> = batches.iter().flat_map(entries).collect();
            let mut refused = Counts::new();
            for index in destination.write(&entries)? {
                *refused.entry(entries[index].event_type.to_owned()).or_default() += 1;
            }
            Ok(refused)
        };
        let courier = Self::start(write).map_err(|error| SettingError::new("destination", error));
        courier.map(Some)
    }

    /// `append` adds lines to `eve.json`.
    pub fn to_eve<E: Display>(
        host: Option<String>,
        mut append: impl FnMut(&[&[u8]]) -> Result<(), E> + Send + 'static,
    ) -> io::Result<Self> {
        Self::start(move |batches| {
            let label = |batch: &LogBatch| with_host(batch.clone(), host.as_deref());
            let batches: Vec<_> = batches.iter().map(label).collect();
            let texts: Vec<_> = batches.iter().map(|batch| &batch.text[..]).collect();
            append(&texts).map(|()| Counts::new()).map_err(|error| error.to_string())
        })
    }

    fn start(
        write: impl FnMut(&[LogBatch]) -> Result<Counts, String> + Send + 'static,
    ) -> io::Result<Self> {
        let ((batches, queue), (tell, news)) = (unbounded(), unbounded());
        let thread = thread::Builder::new().name("log-writer".into());
        thread.spawn(move || deliver(&queue, &tell, write))?;
        Ok(Self { batches, news, last: (0, 0) })
    }
}

impl Line for Courier {
    fn send(&mut self, batch: LogBatch) {
        if batch.stream != self.last.0 || batch.sequence > self.last.1 {
            self.last = (batch.stream, batch.sequence);
            let _ = self.batches.send(batch);
        }
    }

    fn news(&mut self) -> Option<News> {
        self.news.try_recv().ok()
    }
}

/// An outbox sends one stream at a time, so the last batch's acknowledgement covers the others.
fn deliver(
    queue: &Receiver<LogBatch>,
    tell: &Sender<News>,
    mut write: impl FnMut(&[LogBatch]) -> Result<Counts, String>,
) -> Option<()> {
    loop {
        let mut batches = vec![queue.recv().ok()?];
        while batches.iter().map(|batch| batch.text.len()).sum::<usize>() < WRITE_BYTES
            && let Ok(batch) = queue.try_recv()
        {
            batches.push(batch);
        }
        // The first failure may only be that of a connection which the server closed as idle.
        let mut written = write(&batches).or_else(|_| write(&batches));
        let refused = loop {
            match written {
                Ok(refused) => break refused,
                Err(fault) => {
                    tell.send(News::Ack(LogAck { fault, ..LogAck::default() }, Counts::new()))
                        .ok()?;
                    thread::sleep(RETRY);
                    written = write(&batches);
                }
            }
        };
        let LogBatch { stream, sequence, .. } = *batches.last()?;
        tell.send(News::Ack(LogAck { stream, sequence, fault: String::new() }, refused)).ok()?;
    }
}
