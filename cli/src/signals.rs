//! Signals as flags that a loop polls.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use crossbeam_channel::Receiver;
use signal_hook::consts::{SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGUSR2, SIGXFSZ};
use signal_hook::flag;

#[derive(Clone, Default)]
pub struct Signals {
    /// Set by SIGINT and SIGTERM.
    pub stop: Arc<AtomicBool>,
    /// Set by SIGHUP.
    pub reopen: Arc<AtomicBool>,
}

impl Signals {
    /// A second request to stop ends the process at once.
    pub fn install() -> Result<Self> {
        let signals = Self::default();
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, Arc::clone(&signals.stop))
                .context("cannot handle signals")?;
        }
        signals.listen()
    }

    /// For a command with children to clean up: it is never cut short.
    pub fn install_patient() -> Result<Self> {
        Self::default().listen()
    }

    fn listen(self) -> Result<Self> {
        // With SIGXFSZ handled, a write past `ulimit -f` fails and is reported like a full disk.
        let ignored = Arc::default();
        let flags = [
            (SIGINT, &self.stop),
            (SIGTERM, &self.stop),
            (SIGHUP, &self.reopen),
            (SIGXFSZ, &ignored),
        ];
        for (signal, flag) in flags {
            flag::register(signal, Arc::clone(flag)).context("cannot handle signals")?;
        }
        Ok(self)
    }

    pub fn stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Whether SIGHUP has come since the last call.
    pub fn take_reopen(&self) -> bool {
        self.reopen.swap(false, Ordering::Relaxed)
    }
}

/// SIGUSR2, with which Suricata is told to reload its rules. From [`ReloadSignal::catch`] on, it no
/// longer ends the process.
pub struct ReloadSignal(signal_hook::iterator::Signals);

impl ReloadSignal {
    pub fn catch() -> Result<Self> {
        signal_hook::iterator::Signals::new([SIGUSR2]).map(Self).context("cannot handle signals")
    }

    /// For a command that has no rules of its own.
    pub fn decline(who: &'static str) -> Result<()> {
        let advice = "it reloads the rules of `weir controller` and `weir scan`";
        Self::catch()?
            .answer(move || tracing::warn!("SIGUSR2 is not for {who}; {advice}"))
            .map(drop)
    }

    /// Runs `work` on a thread of its own at each signal, also for one that came before. Signals
    /// that come until its result is taken make it run once more.
    pub fn answer<T: Send + 'static>(
        mut self,
        mut work: impl FnMut() -> T + Send + 'static,
    ) -> Result<Receiver<T>> {
        let (results, receiver) = crossbeam_channel::bounded(0);
        let serve = move || self.0.forever().for_each(|_| drop(results.send(work())));
        let thread = std::thread::Builder::new().name("reload".into()).spawn(serve);
        thread.map(|_| receiver).context("cannot start a thread")
    }
}

/// Makes `weir alerts | head` end quietly, as other Unix tools do.
pub fn end_with_the_pipe() {
    if let Err(error) = flag::register_conditional_default(SIGPIPE, Arc::new(AtomicBool::new(true)))
    {
        tracing::debug!("cannot handle SIGPIPE: {error}");
    }
}
