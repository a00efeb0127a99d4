//! State and hits from a newer weir.

use std::collections::BTreeMap;
use std::time::Duration;

use weir_collector::{Analysis, Correlator, Source};
use weir_proto::{Hit, HitBatch};

type State = BTreeMap<Vec<u8>, Vec<u8>>;

/// A hit whose kind was not understood is decoded as one without a kind.
fn send_unknown_hit(state: &mut State, sequence: u64) -> Correlator {
    let mut correlator = Correlator::restore(&Analysis::default(), &*state).unwrap();
    let (source, hits) = ("a".to_owned(), vec![Hit::default()]);
    let batch = HitBatch { source, sequence, hits, ..HitBatch::default() };
    correlator.accept(batch, Duration::ZERO, &mut Vec::new());
    correlator.save(|key, value| match value {
        Some(value) => drop(state.insert(key.to_vec(), value.to_vec())),
        None => drop(state.remove(key)),
    });
    correlator.saved();
    correlator
}

/// Adds `"later": 7` to the short MessagePack map of a section's first entry.
fn add_field(state: &mut State, section: u8) {
    let (_, map) = state.iter_mut().find(|(key, _)| key[0] == section).unwrap();
    assert_eq!(map[0] & 0xf0, 0x80);
    map[0] += 1;
    map.extend(b"\xa5later\x07");
}

#[test]
fn unknown_counters_fields_tables_and_hits_are_counted_and_break_nothing() {
    let mut state = State::new();
    send_unknown_hit(&mut state, 1);
    add_field(&mut state, 0);
    add_field(&mut state, 1);
    let (table, bit) = (b"\x63\x01".to_vec(), b"\x04\xa5later".to_vec());
    state.extend([&table, &bit].map(|key| (key.clone(), vec![7])));

    let correlator = send_unknown_hit(&mut state, 2);
    let degraded = correlator.totals().degraded();
    assert_eq!((degraded["stored_state_unknown"], degraded["hits_of_unknown_kinds"]), (4, 2));
    assert_eq!(correlator.acknowledged(&Source { name: "a".into(), incarnation: 0 }), 2);
    assert!(state.first_key_value().unwrap().1.ends_with(b"\xa5later\x07"));
    assert!(state.contains_key(&table) && state.contains_key(&bit));
}

#[test]
fn a_counter_that_was_not_stored_starts_at_zero() {
    let totals = (&b"\x00\xc0"[..], &b"\x81\xa6events\x05"[..]);
    let correlator = Correlator::restore(&Analysis::default(), [totals]).unwrap();
    assert_eq!(correlator.totals().events, 5);
    assert!(correlator.totals().degraded().values().all(|&count| count == 0));
}
