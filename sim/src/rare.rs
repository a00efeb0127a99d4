//! Orders of events that few seeds draw. They are scripted, so that they outlive a change in how
//! seeds are drawn; the seeds still vary the traffic and the timing.

use std::time::Duration;

use weir_controller::Policy;

use crate::scenario::Action::{self, *};
use crate::scenario::Scenario;
use crate::world::World;
use crate::{Library, run, simulate};

const SECOND: Duration = Duration::from_secs(1);

/// Two sensors and one balancer, unless `amend` says otherwise.
fn survive(actions: &[(usize, Action)], amend: fn(&mut Scenario)) {
    let library = Library::default();
    for seed in 0..3 {
        let world = World::new(seed, &library, |scenario| {
            scenario.actions = actions.iter().rev().copied().collect();
            (scenario.harsh, scenario.lossy_links, scenario.balancers) = (true, false, 1);
            scenario.controller.start_with = 2;
            amend(scenario);
        });
        run(seed, world).unwrap_or_else(|failure| panic!("{failure}"));
    }
}

#[test]
fn a_sensor_leaves_at_the_captures_end_while_etcd_is_down() {
    survive(&[(99, StopEtcd(7 * SECOND)), (99, Terminate)], |_| {});
}

#[test]
fn shards_merge_after_a_lossy_link_made_them_cut_at_different_times() {
    survive(&[(50, SetPolicy(Policy::FlowSplit))], |scenario| {
        (scenario.lossy_links, scenario.controller.policy) = (true, Policy::RuleSplit);
    });
}

#[test]
fn rules_are_pushed_while_the_cluster_has_no_sensor() {
    let actions = [(30, KillSensor), (30, PushRules(1)), (30, AddSensor)];
    survive(&actions, |scenario| scenario.controller.start_with = 1);
}

#[test]
fn a_balancer_restarts_unseen_shortly_before_the_captures_end() {
    survive(&[(97, RestartBalancer(SECOND / 5))], |_| {});
}

#[test]
fn the_controller_returns_just_as_a_leaving_sensor_gives_up_on_it() {
    for outage in [4900, 5100] {
        survive(&[(40, KillController(Duration::from_millis(outage))), (40, Terminate)], |_| {});
    }
}

#[test]
fn one_of_two_balancers_is_killed_at_the_captures_end() {
    survive(&[(99, RestartBalancer(2 * SECOND))], |scenario| scenario.balancers = 2);
}

#[test]
fn a_controller_restarts_while_a_new_link_is_coming_up() {
    let actions = [(30, AddSensor), (35, KillController(SECOND / 2))];
    survive(&actions, |scenario| {
        (scenario.harsh, scenario.lossless, scenario.link_setup) = (false, false, 5 * SECOND / 2);
    });
}

/// These depend on more than a script can say. A change in how seeds are drawn needs them found again.
#[test]
fn seeds_that_once_failed_pass() {
    let library = Library::default();
    let seeds = [
        (3885, "a shard misses the capture's end, and its fellow flushes and is given up"),
        (3928, "a balancer is paused just after a cut, and loses its slot"),
        (4051, "one balancer cuts minutes of capture time after another"),
        (5722, "a new controller has only the stored report of a balancer that is probing"),
    ];
    for (seed, case) in seeds {
        simulate(seed, &library).unwrap_or_else(|failure| panic!("{case}: {failure}"));
    }
}
