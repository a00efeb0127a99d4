//! What a seed decides before the run: the cluster, and what is done to it.

use std::ops::Range;
use std::time::Duration;

use rand::prelude::*;
use weir_collector::Analysis;
use weir_controller::Policy;
use weir_eve::Selection;
use weir_wire::Placement;

use crate::library::{WITH_LISTS, WITH_TRANSFERS};
use crate::settings;

/// From here on, seeds run rules with lists. Those below draw as if there were none.
pub const FIRST_SEED_WITH_LISTS: u64 = 1_000_000;
/// From here on, they have traffic to trim instead.
pub const FIRST_SEED_WITH_TRANSFERS: u64 = 2_000_000;

#[derive(Clone, Copy, Debug)]
pub enum Action {
    AddSensor,
    /// As `weir drain` does.
    Drain,
    /// As SIGTERM does.
    Terminate,
    SetPolicy(Policy),
    /// One of the library's versions.
    PushRules(usize),
    PauseSensor(Duration),
    KillController(Duration),
    CutOffController(Duration),
    StopEtcd(Duration),
    /// A controller starts with another config.
    Reconfigure,
    /// A balancer's wall clock is set, rightly or wrongly.
    StepClock,
    // These may cost packets and alerts.
    CutLinks(Duration),
    PauseBalancer(Duration),
    KillSensor,
    CutOffSensor(Duration),
    RestartBalancer(Duration),
}

pub struct Scenario {
    /// Whether any fault may cost packets or alerts.
    pub harsh: bool,
    pub lossless: bool,
    /// Frames are stamped as they are read, by a clock that may jump.
    pub live: bool,
    pub lossy_links: bool,
    pub link_setup: Duration,
    /// How likely a node's config is to set each setting.
    pub variety: f64,
    pub balancers: usize,
    /// How many conversations have payload that need not be read.
    pub transfers: u16,
    pub notices: Notices,
    pub placement: Placement,
    pub secret: [u8; 16],
    /// Link frames that may be under way.
    pub window: u64,
    /// The version in the controller's config.
    pub rules: usize,
    pub engines: weir_engine::Settings,
    pub analysis: Analysis,
    pub sensor: weir_sensor::Config,
    pub controller: weir_controller::Config,
    /// Each with the percentage of the frames after which it is due, the last first.
    pub actions: Vec<(usize, Action)>,
}

/// What becomes of the sensors' notices.
#[derive(Clone, Copy)]
pub struct Notices {
    pub longest_delay: Duration,
    pub loss: f64,
    /// The size of a balancer's table.
    pub flows: usize,
    /// Every so many sensors, one gives none, like those of earlier releases.
    pub mute_every: u64,
}

impl Default for Notices {
    fn default() -> Self {
        Self { longest_delay: Duration::ZERO, loss: 0.0, flows: 64, mute_every: u64::MAX }
    }
}

impl Scenario {
    pub fn draw(rng: &mut StdRng) -> Self {
        let (harsh, balancers) = (rng.random_bool(0.35), if rng.random_bool(0.25) { 2 } else { 1 });
        let mut analysis = Analysis { flows: rng.random(), ..Analysis::default() };
        analysis.scans.enabled = rng.random();
        let mut engines = weir_engine::Settings::default();
        (engines.summaries, engines.attempts) = (analysis.flows, analysis.scans.enabled);
        (engines.flow.midstream, engines.engine.payload) = (rng.random_bool(0.3), rng.random());
        // The traffic's port scans then count as floods. Sampling would be a loss.
        (engines.census, engines.engine.flood.connections) = (true, 8);
        engines.engine.flood.sample = 1;
        engines.logs = if rng.random() { Selection::all() } else { Selection::default() };
        let count = rng.random_range(3..10);
        let mut actions: Vec<_> =
            (0..count).map(|_| (rng.random_range(0..100), action(rng, harsh, balancers))).collect();
        actions.sort_by_key(|(percent, _)| std::cmp::Reverse(*percent));
        let (lossless, variety) = (rng.random_bool(0.6), [0.0, 0.5][rng.random_range(0..2)]);
        // As with rules, settings that changed at each balancer's own cut could not be repeated.
        let settings = settings::draw(rng, if balancers == 1 { variety } else { 1.0 });
        Self {
            harsh,
            lossless,
            live: !lossless && rng.random(),
            link_setup: Duration::from_millis([0, 1000, 2500][rng.random_range(0..3)]),
            variety,
            lossy_links: harsh && rng.random_bool(0.2),
            balancers,
            transfers: 0,
            notices: Notices::default(),
            placement: if rng.random_bool(0.3) { Placement::Flow } else { Placement::Pair },
            secret: rng.random(),
            window: rng.random_range(8..64),
            rules: 0,
            engines,
            analysis,
            sensor: weir_sensor::Config::default(),
            controller: weir_controller::Config {
                policy: policy(rng),
                start_with: rng.random_range(1..5),
                period: Duration::from_millis(500),
                settings: Some(settings),
                ..Default::default()
            },
            actions,
        }
    }

    /// Starts with lists, and changes them there and back.
    pub fn add_lists(&mut self, rng: &mut StdRng) {
        self.alternate_rules(rng, WITH_LISTS, [0..60, 60..100]);
    }

    /// Adds traffic to trim, and for a while rules under which it cannot be.
    pub fn add_transfers(&mut self, rng: &mut StdRng) {
        self.transfers = 8;
        self.notices = Notices {
            longest_delay: Duration::from_millis([0, 500, 8000][rng.random_range(0..3)]),
            loss: [0.0, 0.3][rng.random_range(0..2)],
            flows: [4, 64][rng.random_range(0..2)],
            mute_every: [3, u64::MAX, u64::MAX][rng.random_range(0..3)],
        };
        for (_, action) in &mut self.actions {
            if let Action::PushRules(version @ 0) = action {
                *version = WITH_TRANSFERS[0];
            }
        }
        self.alternate_rules(rng, WITH_TRANSFERS, [20..50, 50..60]);
    }

    /// Starts with the first version. The ranges are those of the pushes there and back.
    fn alternate_rules(
        &mut self,
        rng: &mut StdRng,
        [first, second]: [usize; 2],
        [there, back]: [Range<usize>; 2],
    ) {
        self.rules = first;
        if self.balancers == 1 {
            let pushes = [(there, second), (back, first)];
            let push = |(when, version)| (rng.random_range(when), Action::PushRules(version));
            self.actions.extend(pushes.map(push));
            self.actions.sort_by_key(|(percent, _)| std::cmp::Reverse(*percent));
        }
    }
}

fn policy(rng: &mut StdRng) -> Policy {
    let names =
        ["flow-split", "flow-split", "rule-split", "rule-split", "grid:2x2", "grid:1x2", "auto"];
    names[rng.random_range(0..names.len())].parse().expect("these are policies")
}

fn action(rng: &mut StdRng, harsh: bool, balancers: usize) -> Action {
    let brief = Duration::from_millis(rng.random_range(100..2500));
    match rng.random_range(0..if harsh { 27 } else { 19 }) {
        0..4 => Action::AddSensor,
        4 => Action::Drain,
        5 | 6 => Action::Terminate,
        // Each balancer cuts at its own packet, which no single engine can repeat for new rules.
        10 | 11 if balancers == 1 => Action::PushRules(rng.random_range(0..3)),
        7..12 => Action::SetPolicy(policy(rng)),
        12 => Action::PauseSensor(brief / 2),
        13 => Action::KillController(brief * if harsh { 4 } else { 1 }),
        14 => Action::CutOffController(brief * if harsh { 4 } else { 1 }),
        15 => Action::StopEtcd(brief * 3),
        16 if balancers == 1 => Action::Reconfigure,
        16..19 => Action::StepClock,
        19..22 => Action::KillSensor,
        22 | 23 => Action::CutOffSensor(brief * 4),
        24 => Action::CutLinks(brief * 10),
        25 => Action::PauseBalancer(brief * 4),
        _ => Action::RestartBalancer(brief * 2),
    }
}
