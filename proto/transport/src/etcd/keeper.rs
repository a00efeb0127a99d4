//! What a session's thread does: it registers, renews, watches and writes.

use std::time::Duration;

use etcd_client::{
    Client, Compare, CompareOp, EventType, GetOptions, KeyValue, PutOptions, Txn, TxnOp,
    TxnOpResponse, WatchOptions, WatchResponse, WatchStream,
};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, timeout};

use super::members::Members;
use super::{Access, LEDGER, Mirror, ORDERS, Observer, Registration, Write, predecessor};
use crate::Error;

/// Short, because a restarted etcd gives each lease only its own length again.
const RETRY: Duration = Duration::from_millis(200);
const RESIGNATION: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
struct Lease {
    id: i64,
    /// Of the etcd leader that granted it.
    raft_term: u64,
}

pub(super) struct Keeper {
    members: Members,
    lease_length: Duration,
    registration: Option<Registration>,
    prefixes: &'static [&'static str],
    observer: Observer,
    inbox: mpsc::Receiver<Write>,
    lease: Option<Lease>,
    /// The revision of the ledger's last change, as far as is known.
    written: i64,
    in_outage: bool,
}

impl Keeper {
    pub fn new(
        access: Access,
        registration: Option<Registration>,
        prefixes: &'static [&'static str],
        observer: Observer,
        inbox: mpsc::Receiver<Write>,
    ) -> Self {
        Self {
            members: Members::new(access.endpoints, access.options),
            lease_length: access.lease,
            registration,
            prefixes,
            observer,
            inbox,
            lease: None,
            written: 0,
            in_outage: false,
        }
    }

    pub async fn run(&mut self) {
        loop {
            if let Err(error) = self.follow().await {
                self.in_outage = true;
                (self.observer)(Err(&error));
                // A write must not be made after its caller has seen the keys again.
                while self.inbox.try_recv().is_ok() {}
                sleep(RETRY).await;
            }
        }
    }

    /// Returns without an error when the watch must move to another member, which is no outage.
    async fn follow(&mut self) -> Result<(), Error> {
        self.register().await?;
        let prefixes = self.prefixes;
        let (mut mirror, mut changes) = self.members.ask(move |to| load(to, prefixes)).await?;
        let watched = self.members.current();
        self.in_outage = false;
        (self.observer)(Ok(&mirror));
        let own_key = self.registration.as_ref().map_or("", |registration| &registration.key);
        for lease in predecessor::dead_leases(&mirror, own_key) {
            self.revoke(lease, RETRY).await;
        }
        let pace = self.lease_length / 5;
        let pace = if self.lease.is_some() { pace } else { pace.min(Duration::from_secs(1)) };
        // At once, since loading may have taken much of the lease.
        let first = Instant::now() + if self.lease.is_some() { Duration::ZERO } else { pace };
        let mut renewals = interval_at(first, pace);
        renewals.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = renewals.tick() => {
                    self.keep_in_touch().await?;
                    if self.members.current() != watched {
                        return Ok(());
                    }
                }
                response = changes.message() => match response {
                    Ok(Some(response)) if !response.canceled() => {
                        apply(&mut mirror, &response);
                        (self.observer)(Ok(&mirror));
                    }
                    _ => {
                        sleep(RETRY).await;
                        return Ok(());
                    }
                },
                Some(write) = self.inbox.recv() => self.write(write).await?,
            }
        }
    }

    async fn keep_in_touch(&mut self) -> Result<(), Error> {
        let Some(lease) = self.lease else {
            // Only a call shows that the watched member is frozen.
            let options = GetOptions::new().with_serializable().with_count_only();
            let probe = async move |mut to: Client| to.get(ORDERS, Some(options)).await;
            return self.members.ask(probe).await.map(drop);
        };
        match self.renew(lease).await? {
            None => Err(Error::Etcd("this node's lease ran out".into())),
            Some(raft_term) if raft_term > lease.raft_term => self.register().await,
            Some(_) => Ok(()),
        }
    }

    /// etcd's present term, if the lease is still there.
    async fn renew(&mut self, Lease { id, .. }: Lease) -> Result<Option<u64>, Error> {
        let renew = async move |mut to: Client| {
            let (mut keeper, mut answers) = match to.lease_keep_alive(id).await {
                Err(etcd_client::Error::LeaseKeepAliveError(_)) => return Ok(None),
                other => other?,
            };
            // The client keeps the first answer to itself.
            keeper.keep_alive().await?;
            let answer = answers.message().await?;
            Ok(Some(answer.and_then(|it| it.header().map(|it| it.raft_term())).unwrap_or(0)))
        };
        self.members.ask(renew).await
    }

    /// Takes a new lease after each election in etcd. A leader that was frozen revokes, as it
    /// wakes, the leases that it knew, although they were renewed at its successor.
    async fn register(&mut self) -> Result<(), Error> {
        let Some((key, value)) = self.registration.as_ref().map(|r| (r.key.clone(), (r.value)()))
        else {
            return Ok(());
        };
        let earlier = self.lease;
        let raft_term = match earlier {
            Some(lease) => self.renew(lease).await?,
            None => None,
        };
        if raft_term.is_none() && earlier.is_some() && !self.in_outage {
            return Err(Error::Etcd("this node's lease ran out".into()));
        }
        let kept = earlier.filter(|lease| raft_term.is_some_and(|now| now <= lease.raft_term));
        let lease = match kept {
            Some(lease) => lease,
            None => self.grant().await?,
        };
        let options = Some(PutOptions::new().with_lease(lease.id));
        // A node that is stopped now must resign the lease that may hold its key.
        self.lease = Some(lease);
        self.members.ask(async move |mut to: Client| to.put(key, value, options).await).await?;
        if let Some(earlier) = earlier.filter(|_| kept.is_none() && raft_term.is_some()) {
            // Else a put that a frozen member still holds could tie the key to it again.
            self.revoke(earlier.id, RETRY).await;
        }
        Ok(())
    }

    async fn grant(&mut self) -> Result<Lease, Error> {
        let seconds = self.lease_length.as_secs() as i64;
        let grant = async move |mut to: Client| to.lease_grant(seconds, None).await;
        let granted = self.members.ask(grant).await?;
        Ok(Lease { id: granted.id(), raft_term: granted.header().map_or(0, |it| it.raft_term()) })
    }

    /// Should it fail, the lease runs out by itself.
    async fn revoke(&mut self, id: i64, patience: Duration) {
        let revoke = async move |mut to: Client| to.lease_revoke(id).await;
        let _ = timeout(patience, self.members.ask(revoke)).await;
    }

    /// Each write names the one before, so that a copy which a frozen member holds cannot undo
    /// later ones.
    async fn write(&mut self, write: Write) -> Result<(), Error> {
        let key = self.registration.as_ref().map(|it| it.key.clone()).unwrap_or_default();
        let put = |(key, value): &(&str, Vec<u8>)| TxnOp::put(*key, value.clone(), None);
        let look = |key: &str| TxnOp::get(key, Some(GetOptions::new().with_keys_only()));
        let outcome = loop {
            let transaction = Txn::new()
                .when([
                    Compare::create_revision(&*key, CompareOp::Equal, write.term),
                    Compare::mod_revision(LEDGER, CompareOp::Equal, self.written),
                ])
                .and_then(write.values.iter().map(put).collect::<Vec<_>>())
                .or_else([look(&key), look(LEDGER)]);
            let answer =
                self.members.ask(async move |mut to: Client| to.txn(transaction).await).await?;
            if answer.succeeded() {
                self.written = answer.header().map_or(0, |header| header.revision());
                break Ok(());
            }
            let found = answer.op_responses();
            let revision = |index: usize, of: fn(&KeyValue) -> i64| match found.get(index) {
                Some(TxnOpResponse::Get(found)) => found.kvs().first().map_or(0, of),
                _ => 0,
            };
            if revision(0, KeyValue::create_revision) != write.term {
                break Err(Error::Deposed);
            }
            self.written = revision(1, KeyValue::mod_revision);
        };
        let _ = write.done.send(outcome);
        Ok(())
    }

    pub async fn resign(&mut self) {
        if let Some(lease) = self.lease.filter(|_| !self.in_outage) {
            self.revoke(lease.id, RESIGNATION).await;
        }
    }
}

async fn load(
    mut client: Client,
    prefixes: &[&'static str],
) -> Result<(Mirror, WatchStream), etcd_client::Error> {
    let mut mirror = Mirror::default();
    let mut changes: Option<WatchStream> = None;
    for prefix in prefixes {
        let found = client.get(*prefix, Some(GetOptions::new().with_prefix())).await?;
        mirror.0.extend(found.kvs().iter().map(|entry| (entry.key().into(), entry.clone())));
        let next = found.header().map_or(0, |header| header.revision() + 1);
        let options = Some(WatchOptions::new().with_prefix().with_start_revision(next));
        match &mut changes {
            None => changes = Some(client.watch(*prefix, options).await?),
            Some(changes) => changes.watch(*prefix, options).await?,
        }
    }
    Ok((mirror, changes.ok_or(etcd_client::Error::WatchError("nothing to watch".into()))?))
}

fn apply(mirror: &mut Mirror, response: &WatchResponse) {
    for event in response.events() {
        let Some(entry) = event.kv() else { continue };
        match event.event_type() {
            EventType::Put => mirror.0.insert(entry.key().into(), entry.clone()),
            EventType::Delete => mirror.0.remove(entry.key()),
        };
    }
}
