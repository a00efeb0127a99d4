//! What an engine has seen and missed, and what that says about a silent sensor.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_flow::{Counter, counters};

use crate::Unread;
use weir_wire::clock::Corrections;

counters! {
    pub(crate) Tallies of Tally {
        Packets = "packets",
        Bytes = "bytes",
        /// Cut by the snap length.
        Truncated = "truncated",
        Tunnelled = "tunnelled",
        Flows = "flows",
        /// Flows with neither end in `HOME_NET`.
        OutsideHomeNet = "outside_home_net",
        DatagramsTimedOut = "datagrams_timed_out",
        DatagramsNestedTooDeep = "datagrams_nested_too_deep",
        Floods = "floods",
        ScansLent = "scans_lent",
        /// Lent scans whose result was used.
        ScansKept = "scans_kept",
    }
}

counters! {
    pub(crate) Losses of Loss {
        EvictedAttempts = "evicted_attempts",
        EvictedDatagrams = "evicted_datagrams",
        EvictedStalledFlows = "evicted_stalled_flows",
        EvictedOneSidedFlows = "evicted_one_sided_flows",
        EvictedFlows = "evicted_flows",
        /// Files of which some HTTP ranges had come.
        EvictedRanges = "evicted_ranges",
        ShedEncryptedPayload = "shed_encrypted_payload",
        ShedLongFlows = "shed_long_flows",
        ShedServerPayload = "shed_server_payload",
        ShedApplications = "shed_applications",
        ShedPayload = "shed_payload",
        FloodSampled = "flood_sampled",
        /// Incomplete connections to more hosts in one second than a worker reports.
        FloodUncounted = "flood_uncounted",
        PickedUpMidstream = "picked_up_midstream",
        /// Flows whose parser panicked. Their raw bytes are still inspected.
        ParserPanics = "parser_panics",
        /// Parts of handed-off state that this version cannot read, and skipped.
        UnreadableState = "unreadable_state",
        /// Packets that a balancer trimmed, though their payload would have been read.
        TrimmedPayloadWanted = "trimmed_payload_wanted",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Report {
    /// Since the start.
    pub counters: BTreeMap<String, u64>,
    /// Whatever can make a cluster's alerts differ from one sensor's.
    pub degraded: BTreeMap<String, u64>,
    /// Bytes in use now, by component.
    pub memory: BTreeMap<String, u64>,
    pub open_flows: u64,
}

/// A likely reason for missing alerts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub name: &'static str,
    /// Names the setting to change.
    pub message: String,
}

/// Too much of something: `part` is at least `percent` of `whole`.
struct Symptom {
    part: &'static str,
    whole: &'static str,
    percent: u64,
    advice: &'static str,
}

const SYMPTOMS: [Symptom; 5] = [
    Symptom {
        part: Counter::BadChecksum.name(),
        whole: Counter::TcpPackets.name(),
        percent: 10,
        advice: "TCP packets have a bad checksum and are not reassembled; if the capturing host \
                 offloads checksums, use -k none (flow.checksums: false)",
    },
    Symptom {
        part: Counter::NoHandshake.name(),
        whole: Counter::TcpDataPackets.name(),
        percent: 50,
        advice: "TCP data packets belong to connections whose handshake was not seen, so stream \
                 and application rules miss them; use --midstream (flow.midstream: true)",
    },
    Symptom {
        part: Counter::OneWay.name(),
        whole: Counter::TcpDataPackets.name(),
        percent: 50,
        advice: "TCP data packets belong to flows seen in one direction only; mirror both \
                 directions, or turn flow.by_vlan off if they are tagged differently",
    },
    Symptom {
        part: Tally::Truncated.name(),
        whole: Tally::Packets.name(),
        percent: 10,
        advice: "packets are cut by the snap length, and their rest cannot be inspected; capture \
                 whole packets (tcpdump -s 0)",
    },
    Symptom {
        part: Tally::OutsideHomeNet.name(),
        whole: Tally::Flows.name(),
        percent: 75,
        advice: "flows have neither end in HOME_NET, which most rules require; name your networks \
                 with --var HOME_NET=... (rules.vars.HOME_NET)",
    },
];

impl Report {
    /// Adds another engine's report.
    pub fn add(&mut self, other: &Self) {
        for (sums, values) in [
            (&mut self.counters, &other.counters),
            (&mut self.degraded, &other.degraded),
            (&mut self.memory, &other.memory),
        ] {
            for (name, &value) in values {
                let sum = sums.entry(name.clone()).or_default();
                *sum = sum.saturating_add(value);
            }
        }
        self.open_flows = self.open_flows.saturating_add(other.open_flows);
    }

    pub fn warnings(&self) -> Vec<Warning> {
        let count = |name| self.counters.get(name).copied().unwrap_or(0);
        let warning = |symptom: &Symptom| {
            // What only overtook its handshake was followed after all.
            let is_of_data = symptom.whole == Counter::TcpDataPackets.name();
            let excused = if is_of_data { count(Counter::EarlyData.name()) } else { 0 };
            let (part, whole) = (count(symptom.part).saturating_sub(excused), count(symptom.whole));
            let percent = part.saturating_mul(100).checked_div(whole)?;
            (percent >= symptom.percent).then(|| Warning {
                name: symptom.part,
                message: format!("{part} of {whole} {}", symptom.advice),
            })
        };
        let clock =
            Corrections::from_counters(|name| self.counters.get(name).copied().unwrap_or(0));
        let clock = clock.warning().map(|message| Warning { name: "time_stamps", message });
        let unread = Unread::of(&self.counters);
        SYMPTOMS.iter().filter_map(warning).chain(clock).chain(unread.warnings()).collect()
    }
}
