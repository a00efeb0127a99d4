//! The director at work, for as long as this controller leads.

mod rules;

use std::time::Duration;

use weir_collector::Source;
use weir_proto::{
    Empty, FromController, Ledger, Message, Orders, Reply, Request, from_controller, reply, request,
};
use weir_transport::{Candidate, Peer, Roll};

use super::collecting::{Collecting, Sources};
use super::reload::OwnRules;
use super::shelf::Shelf;
use super::spools::Spools;
use super::{BEAT, Error, Setup};
use crate::{Director, Status, accounts, status};

/// How often the ledger is written though nothing was decided, to keep its counts fresh.
const CHECKPOINT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(500);
/// How long requests wait for the store to open.
const OPENING: Duration = Duration::from_millis(700);
/// A collector that has not reported for this long is stuck.
const STALL: Duration = Duration::from_secs(10);

/// What a controller had decided, whether or not etcd has it.
pub(super) struct Memory {
    pub term: i64,
    state: (Orders, Ledger),
}

pub(super) struct Acting {
    pub term: i64,
    pub director: Director,
    pub outage: Option<String>,
    collector: Collecting,
    shelf: Shelf,
    spools: Spools,
    /// The tuning that the status last showed, by its tag.
    shown_tuning: (u64, Option<status::Tuning>),
    /// Why the last reload changed nothing.
    pub failed_reload: Option<String>,
    controllers: Vec<String>,
    began: Duration,
    /// The director has decided something that etcd may not have.
    unpublished: bool,
    next_write: Duration,
    ticked: Duration,
    cpu_before: Duration,
}

impl Acting {
    pub fn begin(
        setup: &Setup,
        own_rules: Option<&OwnRules>,
        collector: Collecting,
        term: i64,
        roll: &Roll,
        memory: Option<&Memory>,
        now: Duration,
    ) -> Result<Self, Error> {
        let state = match memory {
            Some(memory) => memory.state.clone(),
            None => {
                let ledger = Ledger::decode(&roll.ledger[..]);
                (roll.orders()?, ledger.map_err(|error| Error::Ledger(error.to_string()))?)
            }
        };
        let mut acting = Self {
            term,
            director: Director::resume(&setup.config, setup.placement, rand::random(), state, now),
            outage: None,
            collector,
            shelf: Shelf::of(setup),
            spools: Spools::default(),
            shown_tuning: (0, None),
            failed_reload: None,
            controllers: Vec::new(),
            began: now,
            unpublished: true,
            next_write: now,
            ticked: now,
            cpu_before: Duration::ZERO,
        };
        acting.collector.lead(term, acting.sources());
        acting.load_rules(own_rules)?;
        acting.roll(roll, false, now);
        acting.cpu_before = weir_transport::cpu_time();
        Ok(acting)
    }

    /// Frees the store. What it has not acknowledged, the sensors will send again.
    pub fn suspend(self) -> Memory {
        self.collector.rest();
        Memory { term: self.term, state: (self.director.orders().clone(), self.director.ledger()) }
    }

    pub fn roll(&mut self, roll: &Roll, after_outage: bool, now: Duration) {
        self.director.roll(roll.sensors.clone(), roll.balancers.clone());
        self.controllers = roll.controllers.iter().map(|c| c.name.clone()).collect();
        if after_outage {
            self.director.reconnected(now);
            (self.unpublished, self.next_write) = (true, now);
        }
    }

    /// Whether a status would be whole, or has waited long enough for that.
    pub fn is_ready(&self, now: Duration) -> bool {
        now >= self.began + OPENING || self.collector.report().status.is_some()
    }

    pub fn step(&mut self, candidate: &Candidate, now: Duration) {
        self.count_hit_bytes();
        if self.outage.is_some() {
            return;
        }
        // No decision may build on one that etcd has not taken.
        if !self.unpublished && now >= self.ticked + BEAT {
            self.ticked = now;
            self.director.tick(now);
        }
        let urgent = self.director.take_changed();
        if (urgent || now >= self.next_write)
            && let Err(error) = self.publish(candidate, urgent, now)
        {
            tracing::warn!("{error}");
        }
    }

    fn count_hit_bytes(&mut self) {
        for (sensor, bytes) in self.collector.take_hit_bytes() {
            self.director.count_hit_bytes(sensor, bytes);
        }
    }

    fn sources(&self) -> Sources {
        let source = |(name, incarnation): (&str, u64)| Source { name: name.into(), incarnation };
        let members = self.director.sources().map(|sensor| (&*sensor.name, sensor.incarnation));
        Sources {
            expected: members.map(source).collect(),
            gone: self.director.former_sources().map(source).collect(),
        }
    }

    fn publish(
        &mut self,
        candidate: &Candidate,
        changed: bool,
        now: Duration,
    ) -> Result<(), Error> {
        self.unpublished |= changed;
        self.next_write = now + RETRY;
        if self.unpublished {
            // Before orders go out, so that no sensor's watermark can pass a newcomer's hits.
            self.collector.wait_for(self.sources());
        }
        let orders = self.unpublished.then(|| self.director.orders());
        candidate.publish(self.term, orders, self.director.ledger().encode_to_vec())?;
        (self.unpublished, self.next_write) = (false, now + CHECKPOINT);
        Ok(())
    }

    pub fn serve(&mut self, candidate: &Candidate, peer: Peer, request: Request, now: Duration) {
        let answer = match request.body {
            Some(request::Body::Status(_)) => {
                let json = serde_json::to_string(&self.status(now));
                json.map(reply::Body::Status).map_err(|error| error.to_string())
            }
            Some(request::Body::RuleHistory(_)) => {
                let json = serde_json::to_string(&self.director.describe_history());
                json.map(reply::Body::RuleHistory).map_err(|error| error.to_string())
            }
            Some(request::Body::FetchRules(tag)) => {
                self.shelf.read(tag).map(reply::Body::Rules).map_err(|error| error.to_string())
            }
            command => self.obey(candidate, command, now).map(|()| reply::Body::Accepted(Empty {})),
        };
        let answer = answer.and_then(|body| match body.encoded_len() as u64 {
            size if size > request.limit => {
                Err(format!("an answer of {size} bytes is over the asker's cluster.max_message"))
            }
            _ => Ok(body),
        });
        let reply = Reply { body: Some(answer.unwrap_or_else(reply::Body::Error)) };
        candidate.answer(peer, &FromController { body: Some(from_controller::Body::Reply(reply)) });
    }

    fn obey(
        &mut self,
        candidate: &Candidate,
        command: Option<request::Body>,
        now: Duration,
    ) -> Result<(), String> {
        if let Some(cause) = &self.outage {
            return Err(format!("nothing can change now: {cause}"));
        }
        match command {
            Some(request::Body::PushRules(bytes)) => self.push_untuned(bytes)?,
            Some(request::Body::Push(push)) => self.push(push)?,
            Some(request::Body::Rollback(rollback)) => self.roll_back(rollback)?,
            Some(request::Body::Policy(name)) => {
                self.director.set_policy(name.parse().map_err(|error| format!("{error}"))?);
            }
            Some(request::Body::Drain(name)) => self.director.drain(&name)?,
            Some(request::Body::Hold(hold)) => self.director.hold(hold.at),
            _ => return Err("this controller does not know that request".into()),
        }
        let changed = self.director.take_changed();
        let published = self.publish(candidate, changed, now);
        published.map_err(|error| format!("{error}; the change may still take effect"))
    }

    pub fn status(&mut self, now: Duration) -> Status {
        self.count_hit_bytes();
        let (mut status, report) = (self.director.status(now), self.collector.report());
        // Until the store is open, the counts of alerts are unknown.
        status.finished &= report.status.is_some();
        let idle = report.made.map_or(now.saturating_sub(self.began), |made| made.elapsed());
        let stuck = format!("the collector has waited {} s for its disk", idle.as_secs());
        status.faults.extend(report.obstacle.or((idle >= STALL).then_some(stuck)));
        status.warnings.extend(self.spools.warnings(&self.director.ledger().sensors));
        let collected = report.status.unwrap_or_default();
        for (reason, count) in collected.degraded {
            accounts::count_up(&mut status.degraded, reason, count);
            accounts::count_up(&mut status.collector.degraded, reason, count);
        }
        status.controllers.clone_from(&self.controllers);
        status.warnings.extend(self.outage.clone());
        status.warnings.extend(self.failed_reload.clone());
        status.tuning = self.tuning_in_force();
        status.alerts = collected.alerts;
        let outputs = collected.outputs.into_iter().map(|output| status::Output {
            name: output.name.into(),
            behind: output.behind,
            error: output.error,
        });
        status.collector = status::Collector {
            degraded: status.collector.degraded,
            held: collected.held,
            waiting_for: collected.waiting_for.filter(|_| collected.held > 0),
            by_severity: collected.by_severity.iter().map(|(s, n)| (s.to_string(), *n)).collect(),
            store_bytes: collected.store_bytes,
            outputs: outputs.collect(),
            alert_delay_ms: report.delay,
            cpu_seconds: weir_transport::cpu_time().saturating_sub(self.cpu_before).as_secs_f64(),
        };
        status
    }
}
