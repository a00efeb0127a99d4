//! Format 1 of the correlator's state, which was positional (postcard), and its translation.
//!
//! These types are frozen copies. They must not follow the live ones, whose later changes have to
//! read what is written here just as they read any other store of format 2.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use rusqlite::Connection;
use serde::{Deserialize, Serialize, Serializer};

use crate::correlator::journal;
use crate::error::{Damaged, StoreFault};

/// Call it within a transaction.
pub fn migrate(connection: &Connection) -> Result<(), StoreFault> {
    let entries = super::state(connection)?;
    connection.execute_batch("DELETE FROM state")?;
    let mut insert = connection.prepare("INSERT INTO state VALUES (?, ?)")?;
    for (key, value) in entries {
        insert.execute(translate(&key, &value)?)?;
    }
    Ok(())
}

type Entry = (Vec<u8>, Vec<u8>);
/// A table's value follows its expiry.
type Expiring<V> = (u64, V);
type Service = (u32, u32);

fn translate(key: &[u8], value: &[u8]) -> Result<Entry, Damaged> {
    let translate = match key.first() {
        Some(0) => recode::<(), Totals>,
        Some(1) => recode::<Source, Cursor>,
        Some(2) => recode::<(Order, u64), Held>,
        Some(3) => recode::<(RuleId, Keyword, Tracked), Expiring<u64>>,
        Some(4) => recode::<(IpAddr, Option<IpAddr>, String), Expiring<()>>,
        Some(5) => recode::<(IpAddr, Service), Expiring<Tally<IpAddr>>>,
        Some(6) => recode::<(IpAddr, IpAddr), Expiring<Tally<Service>>>,
        Some(7) => recode::<IpAddr, Expiring<bool>>,
        Some(8) => recode::<u64, Expiring<()>>,
        _ => return Err(Damaged::because("its key is unknown")),
    };
    translate(key, value)
}

fn recode<'a, K, V>(key: &'a [u8], value: &'a [u8]) -> Result<Entry, Damaged>
where
    K: Deserialize<'a> + Serialize,
    V: Deserialize<'a> + Serialize,
{
    let (section, key): (u8, K) = postcard::from_bytes(key).map_err(Damaged::because)?;
    let value: V = postcard::from_bytes(value).map_err(Damaged::because)?;
    Ok((journal::encode_key(section, &key), journal::encode_value(&value)))
}

macro_rules! stored {
    ($($type:item)*) => { $(#[derive(Deserialize, Serialize)] $type)* };
}

stored! {
    struct Totals {
        by_severity: BTreeMap<u8, u64>,
        events: u64,
        sources_dropped: u64,
        late_hits: u64,
        evictions: u64,
        unknown_rules: u64,
        batches_lost: u64,
        applied: Option<Order>,
    }

    struct Source { name: String, incarnation: u64 }
    struct Cursor {
        sequence: u64,
        watermark: u64,
        standing: Standing,
        heard: Duration,
        kept_up: Duration,
    }
    enum Standing { Idle, Awaited, Silent, Finished }

    struct Order { time: u64, balancer: u32, packet: u64, flow: u64, step: Step }
    enum Step { Rule(Turn, RuleId), Tagged, Attempt, Flood, Summary }
    enum Turn { Sets, SetsAndTests, Tests }
    struct Held {
        #[serde(serialize_with = "as_bytes")]
        hit: Vec<u8>,
        host: String,
        rule: Option<Handling>,
        silenced: bool,
    }
    struct Handling {
        signature: Signature,
        bits: Vec<Xbit>,
        detection_filter: Option<Rate>,
        threshold: Option<Threshold>,
    }
    struct Signature {
        id: RuleId,
        rev: u32,
        message: String,
        category: String,
        severity: u8,
        would_drop: bool,
        target: Option<Target>,
        metadata: Vec<(String, Vec<String>)>,
    }
    struct RuleId { gid: u32, sid: u32 }
    enum Target { Source, Destination }
    struct Xbit { op: BitOp, name: String, track: XbitTrack, expire: u32 }
    enum BitOp { Set, Unset, Toggle, IsSet, IsNotSet }
    enum XbitTrack { Source, Destination, Pair }
    struct Rate { track: Track, count: u32, seconds: u32 }
    enum Track { Source, Destination, Pair, Rule, Flow }
    struct Threshold { kind: ThresholdKind, rate: Rate }
    enum ThresholdKind { Limit, Threshold, Both }

    enum Keyword { DetectionFilter, Threshold }
    enum Tracked { Source(IpAddr), Destination(IpAddr), Pair(IpAddr, IpAddr), Flow(u64), Rule }
    enum Tally<T> { Counting(Vec<T>), Reported }
}

fn as_bytes<S: Serializer>(bytes: &[u8], output: S) -> Result<S::Ok, S::Error> {
    output.serialize_bytes(bytes)
}
