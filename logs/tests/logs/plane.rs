//! An outbox and an inbox, joined by a network that the test controls.

use std::path::Path;
use std::time::Duration;

use bytesize::ByteSize;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use weir_logs::{Config, Figures, Inbox, Outbox, Report, Spool, add_tally, entries};
use weir_proto::{LogAck, LogBatch, LogTally};

use super::{numbers, records};

const TICK: Duration = Duration::from_millis(150);

#[derive(Default)]
struct Receiver {
    file: Vec<u8>,
    bookmark: Vec<u8>,
}

impl Receiver {
    fn take(&mut self, batch: &LogBatch) -> LogAck {
        let mut inbox = Inbox::resume(&self.bookmark);
        if inbox.accept(batch) {
            self.file.extend_from_slice(&batch.text);
            self.bookmark = inbox.bookmark();
        }
        inbox.acknowledgement(batch.stream)
    }

    fn drain(&mut self, outbox: &mut Outbox, now: &mut Duration) {
        for _ in 0..1000 {
            *now += TICK;
            let mut acks = Vec::new();
            outbox.poll(*now, |batch| acks.push(self.take(&batch)));
            acks.iter().for_each(|ack| outbox.acknowledge(ack, *now));
        }
        assert!(outbox.is_empty());
    }
}

fn figures(outbox: &Outbox, now: Duration) -> Figures {
    Report::new(&outbox.progress(now).tally).total
}

fn small() -> Config {
    Config { memory: ByteSize::mib(1), ..Config::default() }
}

fn spooling(stream: u64, folder: &Path) -> Outbox {
    Outbox::new(stream, &small(), Some(Spool::new(folder.to_owned(), 2 << 20)))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn each_record_is_written_once_and_in_order_whatever_the_network_does(
        steps in prop::collection::vec((0..7u8, 0..40usize), 1..200),
    ) {
        let (mut outbox, mut receiver) = (Outbox::new(1, &Config::default(), None), Receiver::default());
        let (mut batches, mut acks) = (Vec::<LogBatch>::new(), Vec::<LogAck>::new());
        let (mut now, mut made) = (Duration::ZERO, 0);
        for (step, pick) in steps {
            match step {
                0 | 1 => {
                    outbox.push(&records(made..made + pick as u64, 10), now);
                    made += pick as u64;
                }
                // Messages stay in the network, so that they are repeated and come in any order.
                2 | 3 if !batches.is_empty() => acks.push(receiver.take(&batches[pick % batches.len()])),
                4 if !acks.is_empty() => outbox.acknowledge(&acks[pick % acks.len()], now),
                5 => (batches, acks) = Default::default(),
                _ => outbox.rewind(now),
            }
            now += TICK;
            outbox.poll(now, |batch| batches.push(batch));
            prop_assert!(figures(&outbox, now).written <= numbers(&receiver.file).len() as u64);
        }
        receiver.drain(&mut outbox, &mut now);
        prop_assert_eq!(numbers(&receiver.file), Vec::from_iter(0..made));
        prop_assert_eq!(figures(&outbox, now), Figures { made, written: made, waiting: 0, lost: 0 });
    }
}

#[test]
fn records_that_are_given_away_keep_their_order_and_labels_and_are_copied_only_if_few_or_many() {
    let (mut outbox, now) = (Outbox::new(1, &Config::default(), None), Duration::ZERO);
    let (mut batches, mut made) = (Vec::new(), 0);
    for count in [3, 100, 200, 1, 600, 100, 5] {
        outbox.push_owned(records(made..made + count, 1000), now);
        made += count;
    }
    outbox.seal(now);
    outbox.poll(now, |batch| batches.push(batch));
    let lengths: Vec<_> = batches.iter().map(|batch| batch.kinds.len()).collect();
    assert_eq!(lengths, [3, 100, 200, 258, 258, 85, 100, 5]);
    let all = records(0..made, 1000);
    let expected = all.iter().map(|it| (it.event_type, it.flow_id, it.line.trim_ascii_end()));
    let entries = batches.iter().flat_map(entries).map(|it| (it.event_type, it.flow_id, it.json));
    assert!(entries.eq(expected));
    assert_eq!(figures(&outbox, now), Figures { made, written: 0, waiting: made, lost: 0 });
}

#[test]
fn a_dead_destination_fills_memory_and_the_spool_and_then_loses_the_newest() {
    let folder = tempfile::tempdir().unwrap();
    let (mut outbox, mut now) = (spooling(1, folder.path()), Duration::ZERO);
    for first in (0..6000).step_by(60) {
        outbox.push(&records(first..first + 60, 1000), now);
        now += TICK;
        outbox.poll(now, drop);
        assert!(outbox.progress(now).tally.backlog_bytes <= 3 << 20);
    }
    assert_eq!(outbox.progress(now).tally.fault, "it does not answer");
    let mut receiver = Receiver::default();
    receiver.drain(&mut outbox, &mut now);
    let Figures { made, written, waiting, lost } = figures(&outbox, now);
    assert_eq!((made, written + lost, waiting), (6000, 6000, 0));
    assert!((2800..3100).contains(&written), "{written}");
    assert_eq!(numbers(&receiver.file), Vec::from_iter(0..written));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    assert_eq!(outbox.progress(now).tally.fault, "");
}

#[test]
fn lossless_input_is_held_up_until_the_destination_stalls() {
    let mut outbox = Outbox::new(1, &small(), None);
    outbox.set_lossless(true);
    outbox.push(&records(0..3000, 1000), Duration::ZERO);
    let working = outbox.progress(small().patience);
    assert!(working.backed_up && !working.has_dealt_with(3000) && working.tally.lost.is_empty());

    let later = small().patience + TICK;
    outbox.push(&records(3000..4000, 1000), later);
    let stalled = outbox.progress(later);
    assert!(!stalled.backed_up && stalled.has_dealt_with(4000) && !stalled.has_dealt_with(4001));
    let Figures { made, lost, .. } = figures(&outbox, later);
    assert!(made == 4000 && lost > 0);
}

/// Leaves records 0 to 29 in the spool, in three batches, of which the receiver has the first.
fn leave_behind(folder: &Path, receiver: &mut Receiver) -> Outbox {
    let mut outbox = spooling(1, folder);
    for first in [0, 10, 20] {
        outbox.push(&records(first..first + 10, 10), Duration::ZERO);
        outbox.seal(Duration::ZERO);
    }
    outbox.poll(Duration::ZERO, |batch| _ = (batch.sequence == 1).then(|| receiver.take(&batch)));
    outbox.spill(0);
    outbox
}

#[test]
fn a_spool_is_delivered_once_by_the_next_sensor_but_not_while_its_owner_lives() {
    let (folder, mut receiver) = (tempfile::tempdir().unwrap(), Receiver::default());
    let first = leave_behind(folder.path(), &mut receiver);
    let (mut second, mut now) = (spooling(2, folder.path()), Duration::ZERO);
    second.adopt(now);
    assert!(second.is_empty());

    let mut books = LogTally::default();
    add_tally(&mut books, &first.progress(now).tally, true);
    drop(first);
    second.adopt(now);
    second.push(&records(30..40, 10), now);
    receiver.drain(&mut second, &mut now);
    assert_eq!(numbers(&receiver.file), Vec::from_iter(0..40));
    add_tally(&mut books, &second.progress(now).tally, false);
    assert_eq!(Report::new(&books).total, Figures { made: 70, written: 40, waiting: 0, lost: 30 });
}

#[test]
fn a_damaged_spool_file_costs_only_its_own_records() {
    let (folder, mut receiver) = (tempfile::tempdir().unwrap(), Receiver::default());
    let (mut outbox, mut now) = (leave_behind(folder.path(), &mut receiver), Duration::ZERO);
    std::fs::write(folder.path().join("0000000000000001/2.logs"), "weir-logs\x01 and so on")
        .unwrap();
    receiver.drain(&mut outbox, &mut now);
    assert_eq!(numbers(&receiver.file), Vec::from_iter((0..10).chain(20..30)));
    assert_eq!(figures(&outbox, now), Figures { made: 30, written: 20, waiting: 0, lost: 10 });
}

#[test]
fn a_spool_file_of_a_newer_weir_is_left_as_it_is() {
    let (folder, mut receiver) = (tempfile::tempdir().unwrap(), Receiver::default());
    drop(leave_behind(folder.path(), &mut receiver));
    let newer = folder.path().join("0000000000000001/3.logs");
    std::fs::write(&newer, "weir-logs\x02").unwrap();
    let (mut outbox, mut now) = (spooling(2, folder.path()), Duration::ZERO);
    outbox.adopt(now);
    receiver.drain(&mut outbox, &mut now);
    assert_eq!(numbers(&receiver.file), Vec::from_iter(0..20));
    assert_eq!(std::fs::read(newer).unwrap(), b"weir-logs\x02");
}
