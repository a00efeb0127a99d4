//! `/metrics` and `/health` of a live scan.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use weir_sensor::{Scan, ScanBoard, ScanFigures};

use super::logs::Logs;
use super::recorder::Recorder;
use super::rules::InForce;
use crate::config::Config;

const PACE: Duration = Duration::from_secs(1);

pub struct Metrics {
    server: weir_transport::Metrics,
    board: ScanBoard,
    workers: u64,
    due: Instant,
}

impl Metrics {
    /// None unless the config names a port. A node of a cluster may have that one, and the scan
    /// then runs without.
    pub fn serve(config: &Config) -> Option<Self> {
        let host = config.cluster.listen.unwrap_or(Ipv4Addr::LOCALHOST.into());
        let (address, board) =
            (SocketAddr::new(host, config.cluster.metrics_port?), ScanBoard::default());
        let server = weir_transport::Metrics::listen(address, board.registry());
        let server = server.inspect_err(|error| tracing::warn!("no metrics: {error}")).ok()?;
        tracing::info!("metrics at {}", server.address());
        Some(Self { server, board, workers: config.sensor.workers() as u64, due: Instant::now() })
    }

    pub fn refresh(
        &mut self,
        scan: &mut Scan,
        rules: &InForce,
        recorder: &Recorder,
        logs: Option<&Logs>,
    ) {
        if Instant::now() < self.due {
            return;
        }
        self.due = Instant::now() + PACE;
        let (mut outcome, collector) = (scan.so_far(), recorder.status());
        let degraded = collector.degraded.iter().map(|(&name, &count)| (name.to_owned(), count));
        outcome.report.degraded.extend(degraded);
        let logs = logs.map(Logs::tally).unwrap_or_default();
        let outputs = collector.outputs.into_iter().filter_map(|output| output.error);
        let mut faults = outputs.chain([logs.fault.clone()]).filter(|fault| !fault.is_empty());
        self.server.set_health(faults.next().map_or(Ok(()), Err));
        self.board.post(ScanFigures {
            outcome,
            workers: self.workers,
            rules: rules.rules.counts().loaded,
            reloads: rules.reloaded,
            failed_reloads: rules.failures,
            alerts_by_severity: collector.by_severity,
            logs,
        });
    }
}
