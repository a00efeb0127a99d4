//! Cores, priority and CPU time.

use std::io;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::process::setpriority_process;
use rustix::thread::{CpuSet, gettid, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};

#[derive(Debug, thiserror::Error)]
pub enum CpuError {
    #[error("sensor.cpus: core {0} does not exist, or this process may not use it")]
    Core(usize),
    #[error("sensor.priority: {0} is not between -20 and 19")]
    Range(i32),
    #[error("sensor.priority: cannot set {0}; raising the priority needs CAP_SYS_NICE")]
    Priority(i32, #[source] io::Error),
    #[error("cannot start a thread")]
    Thread(#[source] io::Error),
}

/// Pins the calling thread, and sets its nice value. Threads that it starts inherit both.
pub fn place_thread(core: Option<usize>, priority: Option<i32>) -> Result<(), CpuError> {
    if let Some(core) = core {
        let mut cores = CpuSet::new();
        if core < CpuSet::MAX_CPU {
            cores.set(core);
        }
        sched_setaffinity(None, &cores).map_err(|_| CpuError::Core(core))?;
    }
    match priority {
        Some(nice @ -20..=19) => setpriority_process(Some(gettid()), nice)
            .map_err(|error| CpuError::Priority(nice, error.into())),
        Some(nice) => Err(CpuError::Range(nice)),
        None => Ok(()),
    }
}

pub fn thread_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

/// The stopwatch that engines are lent.
pub fn nanos() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}
