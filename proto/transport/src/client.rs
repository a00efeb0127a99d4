//! Requests to whichever controller acts.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use weir_proto::{
    Controller, Empty, FromController, Hold, Message, Push, Request, Rollback, ToController,
    from_controller, reply, request, to_controller,
};

use crate::Error;
use crate::etcd::{self, Access, Mirror, Session};
use crate::sockets::{Line, Sockets};

const RULES_PATIENCE: Duration = Duration::from_secs(60);
const GLANCE: Duration = Duration::from_millis(20);

#[derive(Clone, Default)]
struct Known {
    /// Kept through an outage of etcd. With the revision that elected it.
    leader: Option<(i64, Controller)>,
    outage: Option<String>,
    /// etcd has answered at least once.
    asked: bool,
}

/// Where the controller is, as far as etcd has told.
#[derive(Clone, Default)]
pub(crate) struct Whereabouts(Arc<Mutex<Known>>);

impl Whereabouts {
    pub fn note(&self, news: Result<&Mirror, &Error>) {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match news {
            Ok(mirror) => *known = Known { leader: mirror.leader(), outage: None, asked: true },
            Err(Error::Etcd(cause)) => known.outage = Some(cause.clone()),
            Err(other) => known.outage = Some(other.to_string()),
        }
    }

    fn get(&self) -> Known {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// Each call blocks until a controller has answered, and is repeated if another takes over.
#[derive(Clone)]
pub struct Client {
    sockets: Sockets,
    whereabouts: Whereabouts,
    patience: Duration,
    /// The line that answered last, and its controller's term.
    spare: Arc<Mutex<Option<(i64, Line)>>>,
    _session: Option<Arc<Session>>,
}

impl Client {
    pub(crate) fn new(sockets: Sockets, whereabouts: Whereabouts) -> Self {
        let patience = Duration::from_secs(5);
        Self { sockets, whereabouts, patience, spare: Arc::default(), _session: None }
    }

    pub(crate) fn alone(access: Access, sockets: Sockets) -> Result<Self, Error> {
        let whereabouts = Whereabouts::default();
        let noted = whereabouts.clone();
        let observer = Box::new(move |news: Result<&Mirror, &Error>| noted.note(news));
        let session = Session::start(access, None, &[etcd::CONTROLLERS], observer)?;
        Ok(Self { _session: Some(Arc::new(session)), ..Self::new(sockets, whereabouts) })
    }

    /// How long to wait for an answer, save where rule sets travel.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// With the revision that elected it.
    pub(crate) fn leader(&self) -> Option<(i64, Controller)> {
        self.whereabouts.get().leader
    }

    pub fn fetch_rules(&self, tag: u64) -> Result<Vec<u8>, Error> {
        match self.ask(request::Body::FetchRules(tag), RULES_PATIENCE)? {
            reply::Body::Rules(bytes) => Ok(bytes),
            _ => Err(unexpected()),
        }
    }

    pub fn push_rules(&self, rule_set: Vec<u8>) -> Result<(), Error> {
        self.ask(request::Body::PushRules(rule_set), RULES_PATIENCE).map(drop)
    }

    /// As `push_rules`, with the tuning and what else the history keeps.
    pub fn push(&self, push: Push) -> Result<(), Error> {
        self.ask(request::Body::Push(push), RULES_PATIENCE).map(drop)
    }

    pub fn roll_back(&self, rollback: Rollback) -> Result<(), Error> {
        self.ask(request::Body::Rollback(rollback), RULES_PATIENCE).map(drop)
    }

    /// As JSON.
    pub fn rule_history(&self) -> Result<String, Error> {
        match self.ask(request::Body::RuleHistory(Empty {}), self.patience)? {
            reply::Body::RuleHistory(json) => Ok(json),
            _ => Err(unexpected()),
        }
    }

    /// As JSON.
    pub fn status(&self) -> Result<String, Error> {
        match self.ask(request::Body::Status(Empty {}), self.patience)? {
            reply::Body::Status(json) => Ok(json),
            _ => Err(unexpected()),
        }
    }

    pub fn set_policy(&self, policy: &str) -> Result<(), Error> {
        self.ask(request::Body::Policy(policy.into()), self.patience).map(drop)
    }

    pub fn drain(&self, sensor: &str) -> Result<(), Error> {
        self.ask(request::Body::Drain(sensor.into()), self.patience).map(drop)
    }

    /// Stops each balancer once it has read this many frames. None lifts the hold.
    pub fn hold(&self, at: Option<u64>) -> Result<(), Error> {
        self.ask(request::Body::Hold(Hold { at }), self.patience).map(drop)
    }

    fn ask(&self, body: request::Body, patience: Duration) -> Result<reply::Body, Error> {
        let request = Request { body: Some(body), limit: self.sockets.max_message() };
        let body = Some(to_controller::Body::Request(request));
        let message = ToController { body, raised: 0 }.encode_to_vec();
        self.sockets.check_size(&message)?;
        let deadline = Instant::now() + patience;
        loop {
            let known = self.whereabouts.get();
            if Instant::now() >= deadline {
                return Err(match known {
                    Known { leader: Some((_, leader)), .. } => Error::NoAnswer(leader.endpoint),
                    Known { outage: Some(cause), .. } => Error::Etcd(cause),
                    Known { asked: true, .. } => Error::NoController,
                    Known { .. } => Error::Etcd("no answer".into()),
                });
            }
            let Some((term, leader)) = known.leader else {
                std::thread::sleep(GLANCE / 4);
                continue;
            };
            let spare = self.spare.lock().unwrap_or_else(PoisonError::into_inner).take();
            let line = match spare {
                Some((spare_term, line)) if spare_term == term && line.refusal().is_none() => line,
                _ => self.sockets.dial(&leader.endpoint, &leader.public_key)?,
            };
            line.socket.send(&message, zmq::DONTWAIT)?;
            if let Some(answer) = self.await_answer(&line, term, deadline)? {
                *self.spare.lock().unwrap_or_else(PoisonError::into_inner) = Some((term, line));
                return decode(&answer);
            }
        }
    }

    /// None at the deadline, or once that controller no longer leads.
    fn await_answer(
        &self,
        line: &Line,
        term: i64,
        deadline: Instant,
    ) -> Result<Option<Vec<u8>>, Error> {
        let leads = || self.whereabouts.get().leader.is_some_and(|(now, _)| now == term);
        while Instant::now() < deadline && leads() {
            if line.socket.poll(zmq::POLLIN, GLANCE.as_millis() as i64).is_ok_and(|n| n > 0) {
                return Ok(Some(line.socket.recv_bytes(zmq::DONTWAIT)?));
            }
            if let Some(why) = line.refusal() {
                return Err(Error::Refused(why));
            }
        }
        Ok(None)
    }
}

fn decode(answer: &[u8]) -> Result<reply::Body, Error> {
    match FromController::decode(answer).ok().and_then(|message| message.body) {
        Some(from_controller::Body::Reply(reply)) => match reply.body.ok_or_else(unexpected)? {
            reply::Body::Error(why) => Err(Error::Declined(why)),
            body => Ok(body),
        },
        _ => Err(unexpected()),
    }
}

fn unexpected() -> Error {
    Error::Declined("the controller's answer makes no sense; is it another version?".into())
}
