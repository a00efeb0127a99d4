//! Orders of events that few seeds draw. They are scripted, so that they outlive a change in how
//! seeds are drawn; the seeds still vary the traffic and the timing.

use std::time::Duration;

use weir_controller::Policy;

use crate::scenario::Action::{self, *};
use crate::scenario::Scenario;
use crate::world::World;
use crate::{Library, run};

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
