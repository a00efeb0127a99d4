//! Follows a flow that carries files beyond the stream depth, for its records alone.
//!
//! The rules must see the same with logs on and off. So at the depth the flow is copied: the
//! original goes on for the rules and is no longer logged, and the copy is parsed to its end.

use weir_app::{App, Expectations, Section};
use weir_flow::{Arrival, Flow, Reach};
use weir_wire::Direction;

use super::Inspector;
use super::hits::Moment;
use crate::session::Session;

fn copy_of(app: &App) -> Option<App> {
    Section::new((0, 0), app).read().ok()
}

impl Inspector {
    /// For a packet that the original has had, if that [is followed](Self::is_followed).
    #[inline(never)]
    pub(super) fn follow(
        &mut self,
        flow: &mut Flow<Session>,
        expectations: &mut Expectations,
        (arrival, moment): (&Arrival<'_>, Moment),
        is_shed: bool,
    ) {
        if flow.attached.follower.is_none() {
            // The copy for the rules may lack a decoder, which only the rest of a body would need.
            let copy = flow.attached.app.as_ref().and_then(copy_of);
            let app = std::mem::replace(&mut flow.attached.app, copy);
            let mut follower = flow.copy_with(Session::following(app, flow.attached.vlans));
            if let Some(tcp) = &mut follower.tcp {
                tcp.follow_endlessly();
                Direction::BOTH.into_iter().for_each(|direction| tcp.stop_inspecting(direction));
            }
            flow.attached.follower = Some(Box::new(follower));
        }
        // It shares the bucket's ranges, but what it announces must not reach the rules.
        let mut own = Expectations::default();
        std::mem::swap(&mut own.ranges, &mut expectations.ranges);
        self.drive(flow, moment, |this, follower| {
            let counters = this.workspace.counters.clone();
            let direction = follower.track(arrival, &mut this.workspace).direction;
            this.workspace.counters = counters;
            if is_shed {
                follower.tcp.iter_mut().for_each(|tcp| tcp.stop_parsing(direction));
            }
            this.parse(follower, &mut own, arrival, is_shed);
        });
        expectations.ranges = own.ranges;
    }

    /// Whether it has a follower, or needs one.
    #[inline(always)]
    pub(super) fn is_followed(&self, flow: &Flow<Session>) -> bool {
        self.logs.wants_any
            && flow.attached.app.is_some()
            && (flow.attached.follower.is_some() || self.needs_follower(flow))
    }

    #[inline(always)]
    fn needs_follower(&self, flow: &Flow<Session>) -> bool {
        let depth = self.workspace.config.depth.as_u64();
        flow.tcp.as_ref().is_some_and(|tcp| tcp.sizes().iter().any(|&size| size > depth))
            && !self.app_config.whole_files.rules.whole
            && flow.attached.protocol().is_some_and(|protocol| {
                protocol.has_files() && !protocol.is_endless() && self.logs.wants(protocol)
            })
    }

    pub(super) fn flush_follower(&mut self, flow: &mut Flow<Session>, moment: Moment) {
        self.drive(flow, moment, |this, follower| {
            let (expectations, first) = (&mut Expectations::default(), Direction::ToServer);
            this.read_streams(follower, expectations, first, Reach::Everything, moment.time);
            this.close_parser(follower, expectations, moment.time);
        });
    }

    /// Lets `parse` advance the flow's follower, and logs what that has finished.
    fn drive(
        &mut self,
        flow: &mut Flow<Session>,
        moment: Moment,
        parse: impl FnOnce(&mut Self, &mut Flow<Session>),
    ) {
        let Some(follower) = &mut flow.attached.follower else { return };
        flow.attached.app_changed = true;
        let config = &mut self.app_config.whole_files;
        let needs = std::mem::take(&mut config.rules);
        (config.logged, config.unseen) = (self.logs.wants_files, true);
        self.guarded(follower, |this, follower| {
            parse(this, follower);
            for direction in Direction::BOTH {
                let Some(app) = &mut follower.attached.app else { return };
                app.visit_changed(direction, &mut this.app_scratch, |_| {});
            }
        });
        let config = &mut self.app_config.whole_files;
        (config.rules, config.unseen) = (needs, false);
        if follower.attached.app.as_ref().is_some_and(App::has_finished) {
            follower.attached.marks.clone_from(&flow.attached.marks);
            self.finish_transactions(follower, moment);
            follower.attached.marks = Default::default();
        }
        follower.tcp.iter_mut().for_each(|tcp| tcp.trim(&mut self.workspace.pool));
    }
}
