//! etcd's members. A frozen one takes connections and never answers, so a call that is slow is
//! also made at the next, and the first answer counts.

use std::time::Duration;

use etcd_client::{Client, ConnectOptions};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::PATIENCE;
use crate::Error;

/// Several of these fit into the shortest lease.
const HEDGE: Duration = Duration::from_millis(250);

pub(super) struct Members {
    endpoints: Vec<String>,
    options: ConnectOptions,
    clients: Vec<Option<Client>>,
    current: usize,
}

impl Members {
    pub fn new(endpoints: Vec<String>, options: ConnectOptions) -> Self {
        Self { clients: vec![None; endpoints.len()], endpoints, options, current: 0 }
    }

    /// The one that answered last, and is asked first.
    pub fn current(&self) -> usize {
        self.current
    }

    /// `call` may be carried out several times, and by a frozen member long after this returns.
    pub async fn ask<T: Send + 'static, F>(
        &mut self,
        call: impl FnOnce(Client) -> F + Clone + Send + 'static,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, etcd_client::Error>> + Send,
    {
        let (count, deadline) = (self.endpoints.len(), Instant::now() + PATIENCE);
        let (mut attempts, mut started, mut next) = (JoinSet::new(), 0, Instant::now());
        let mut failure = None;
        loop {
            tokio::select! {
                biased;
                Some(Ok((member, outcome))) = attempts.join_next() => match outcome {
                    Ok((client, answer)) => {
                        // Its connection may be the fault.
                        self.clients[self.current] = None;
                        (self.current, self.clients[member]) = (member, Some(client));
                        return Ok(answer);
                    }
                    Err(error) => {
                        self.clients[member] = None;
                        let error = self.blame(member, error);
                        if started < count {
                            next = Instant::now();
                        } else if attempts.is_empty() {
                            return Err(error);
                        }
                        failure = Some(error);
                    }
                },
                // A sound member is asked again too: it may have passed the call to a frozen leader.
                () = sleep_until(next), if started == 0 || count > 1 => {
                    let member = (self.current + started) % count;
                    let (client, call) = (self.connect(member), call.clone());
                    attempts.spawn(async move {
                        let attempt = async move {
                            let client = client.await?;
                            Ok((client.clone(), call(client).await?))
                        };
                        (member, attempt.await)
                    });
                    (started, next) = (started + 1, Instant::now() + HEDGE);
                }
                () = sleep_until(deadline) => {
                    self.clients.fill(None);
                    let silence = || Error::Etcd(format!("{}: no answer", self.endpoints.join(", ")));
                    return Err(failure.unwrap_or_else(silence));
                }
            }
        }
    }

    fn connect(
        &self,
        member: usize,
    ) -> impl Future<Output = Result<Client, etcd_client::Error>> + use<> {
        let (client, endpoint) = (self.clients[member].clone(), self.endpoints[member].clone());
        let options = self.options.clone();
        async move {
            match client {
                Some(client) => Ok(client),
                None => Client::connect([endpoint], Some(options)).await,
            }
        }
    }

    fn blame(&self, member: usize, error: etcd_client::Error) -> Error {
        match error.into() {
            Error::Etcd(cause) => Error::Etcd(format!("{}: {cause}", self.endpoints[member])),
            other => other,
        }
    }
}
