//! `eve.json` holds each alert and each log record once, whenever the controller is killed.

#[allow(dead_code)]
#[path = "collector/hits.rs"]
mod hits;

use std::fs;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use bytesize::ByteSize;
use hits::{TAG, batch, rule_hit, rules, source};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;
use weir_collector::{Analysis, Collector, Durability, Outputs};

fn open(dir: &Path) -> Collector {
    let config = Outputs { dir: dir.into(), rotate_size: ByteSize(3000), ..Outputs::default() };
    let mut collector = Collector::open(&config, &Analysis::default(), Durability::Synced).unwrap();
    collector.add_rules(TAG, rules(&[""]));
    collector
}

fn alert(collector: &mut Collector, packet: u64) {
    let hit = weir_proto::Hit { packet, ..rule_hit(1., 1, 2, 1) };
    let sequence = collector.acknowledged(&source("a")) + 1;
    collector.accept(batch("a", sequence, 0, vec![hit]), Duration::ZERO);
    collector.commit().unwrap();
}

fn record(collector: &Collector, packet: u64) {
    let line = format!("{{\"pcap_cnt\":{packet},\"pad\":\"{:300}\"}}\n", "");
    collector.eve().unwrap().append([line.as_bytes()], Some(&packet.to_be_bytes())).unwrap();
}

/// The packet numbers in `eve.json` and its rotated parts.
fn logged(dir: &Path) -> Vec<u64> {
    let files = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let logs = files.filter(|path| path.to_str().unwrap().contains("eve.json"));
    let text: String = logs.map(|path| fs::read_to_string(path).unwrap()).collect();
    let number = |line| serde_json::from_str::<Value>(line).unwrap()["pcap_cnt"].as_u64().unwrap();
    let mut numbers: Vec<_> = text.lines().map(number).collect();
    numbers.sort_unstable();
    numbers
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn only_what_was_uncommitted_is_cut_off(steps in prop::collection::vec(0..7u8, 1..30)) {
        let folder = tempfile::tempdir().unwrap();
        let (dir, eve) = (folder.path(), folder.path().join("eve.json"));
        let (mut collector, mut expected, mut bookmark) = (open(dir), Vec::new(), Vec::new());
        for (packet, step) in (1..).zip(steps) {
            match step {
                0 | 1 => alert(&mut collector, packet),
                2 | 3 => record(&collector, packet),
                // As logrotate's `copytruncate` does.
                4 => {
                    fs::copy(&eve, dir.join(format!("eve.json-{packet}"))).unwrap();
                    fs::write(&eve, "").unwrap();
                    record(&collector, packet);
                }
                _ => {
                    drop(collector);
                    let mut file = fs::File::options().append(true).open(&eve).unwrap();
                    file.write_all(b"{\"pcap_cnt\":0}\n{\"half a li").unwrap();
                    collector = open(dir);
                    prop_assert_eq!(&collector.eve().unwrap().bookmark(), &bookmark);
                    continue;
                }
            }
            expected.push(packet);
            if step >= 2 {
                bookmark = packet.to_be_bytes().to_vec();
            }
        }
        prop_assert_eq!(logged(dir), expected);
    }
}

#[test]
fn a_controller_that_no_longer_acts_writes_no_record() {
    let folder = tempfile::tempdir().unwrap();
    let eve = open(folder.path()).eve().unwrap();
    assert!(eve.append([&b"{}\n"[..]], None).is_err());
    assert_eq!(logged(folder.path()), [0; 0]);
}
