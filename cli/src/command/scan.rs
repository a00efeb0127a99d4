//! `weir scan`: a sensor and a collector in one process.

mod logs;
mod metrics;
mod profile;
mod recorder;
mod rules;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use weir_files::store::{Store, WhenBehind};
use weir_sensor::{Outcome, Pool, Scan};
use weir_wire::capture::{Cause, Error, Source};

use crate::config::Config;
use crate::flags::Inspection;
use crate::heap;
use crate::progress::Progress;
use crate::signals::{ReloadSignal, Signals};
use crate::summary::{self, Summary};
use crate::terminal::counted;
use logs::Logs;
use metrics::Metrics;
use recorder::Recorder;
use rules::{InForce, Loaded};

/// How often a live capture is checked for reasons to be silent.
const WARNING_PACE: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
#[command(mut_group("input", |input| input.required(false)))]
#[command(mut_arg("read", |it| it.required_unless_present_any(["interface", "af_packet", "test"])))]
pub struct Args {
    /// Only test the config and the rules; fail if any rule is skipped
    #[arg(short = 'T', long)]
    test: bool,
    #[command(flatten)]
    inspection: Inspection,
}

pub fn run(Args { test, inspection }: Args) -> Result<()> {
    let reload = ReloadSignal::catch()?;
    let config = inspection.settings()?.config.with_tap_named();
    if test {
        return test_rules(&config);
    }
    let (live, interfaces) = (inspection.read.is_empty(), &config.balancer.input.interfaces);
    let (source, rules) = if live {
        // An interface is opened twice: to fail early, and then without a backlog.
        drop(Source::interfaces(interfaces, &config.capture)?);
        let rules = Loaded::new(&config)?;
        (Source::interfaces(interfaces, &config.capture)?, rules)
    } else {
        (Source::files(&inspection.read, &config.capture)?, Loaded::new(&config)?)
    };
    if let Some((_, total)) = source.progress() {
        heap::suit_captures_of(total);
    }
    let signals = Signals::install()?;
    let mut recorder = Recorder::start(&config, &rules, signals.clone())?;
    let mut logs =
        Logs::start(&config, &recorder.name, recorder.eve.clone(), live, signals.clone())?;
    let when_behind = if live { WhenBehind::Lose } else { WhenBehind::Wait };
    let store = config.filestore.start(&config.outputs.dir, when_behind)?;
    let mut scan = start(&config, source, &rules, &store, live)?;
    let reloads = rules.reloads(reload, inspection, config.detection())?;
    let mut rules = InForce { rules, reloads, reloaded: 0, failures: 0 };
    let metrics = live.then(|| Metrics::serve(&config)).flatten();
    tracing::info!("engine started");

    let (started, cpu) = (Instant::now(), weir_transport::cpu_time());
    let ending =
        inspect(&mut scan, &mut rules, &mut recorder, logs.as_mut(), metrics, &signals, live);
    let rules = rules.rules;
    while let Some(logs) = logs.as_mut().filter(|_| scan.wind_down(&mut recorder.hits)) {
        logs.push_late(scan.take_records());
    }
    let mut outcome = scan.finish(&mut recorder.hits);
    let sample = std::mem::take(&mut outcome.sample);
    let mut collector = recorder.finish()?;
    let status = collector.finish();
    let logs = logs.map(|logs| {
        let end = Some(scan.time().0).filter(|end| !live && *end > 0);
        let report = logs.finish(scan.take_records(), &outcome, collector.status().alerts, end);
        // Again, so that the store knows how long eve.json has become.
        let _ = collector.finish();
        report
    });
    let saved = collector.save_datasets();
    let status = status?;
    let interrupted = signals.stopping() && !live;
    let summary = Summary {
        seconds: started.elapsed().as_secs_f64(),
        busy_cpu_seconds: (weir_transport::cpu_time() - cpu).as_secs_f64(),
        logs: logs.unwrap_or_default(),
        incomplete: shortfall(&scan, &ending, interrupted),
        ..summarise(outcome, &rules, &status)
    };
    let mut summary = if config.sensor.profile_rules {
        profile::add(summary, &sample, &rules.set)
    } else {
        summary
    };
    let undelivered = summary.close_logs();
    summary.write(&config.outputs.dir)?;
    scan.source.damage().iter().for_each(|damage| tracing::warn!("{damage}"));
    summary.print(&config.outputs.dir);

    ending?;
    if let Some(damage) = scan.source.damage().iter().find(|damage| !is_truncation(damage)) {
        bail!("{damage}");
    }
    if interrupted {
        bail!("interrupted before the end of the capture");
    }
    undelivered?;
    saved?;
    // The process is about to end, which frees tens of thousands of rules much faster.
    std::mem::forget((scan, rules));
    Ok(())
}

/// `-T`
fn test_rules(config: &Config) -> Result<()> {
    let summary::Rules { loaded, skipped } = Loaded::new(config)?.counts();
    ensure!(skipped == 0, "{} loaded, {skipped} skipped", counted(loaded, "rule"));
    tracing::info!("the config is valid; {} loaded", counted(loaded, "rule"));
    Ok(())
}

fn start(
    config: &Config,
    source: Source,
    rules: &Loaded,
    store: &Store,
    live: bool,
) -> Result<Scan> {
    // A live capture has a thread to itself, so that a slow packet does not overflow the kernel's buffer.
    let start = if live { Pool::threads } else { Pool::start };
    let engines = weir_engine::Settings { filestore: Some(store.queue()), ..config.engines() };
    let mut pool = start(&config.sensor, config.dispatch, &engines, &rules.compiled)?;
    pool.ignore_load();
    if config.sensor.profile_rules {
        pool.measure(true);
    }
    let scan = Scan::new(source, config.placement, pool, live.then_some(&config.sensor.overload));
    Ok(scan.with_tunnels(&config.flow.tunnels))
}

/// Returns at the end of the input, or once the recorder has failed.
fn inspect(
    scan: &mut Scan,
    rules: &mut InForce,
    recorder: &mut Recorder,
    mut logs: Option<&mut Logs>,
    mut metrics: Option<Metrics>,
    signals: &Signals,
    live: bool,
) -> Result<(), Error> {
    let progress = Progress::start(scan.source.progress().map(|(_, total)| total));
    let (mut warned, mut checked) = (BTreeSet::new(), Instant::now());
    while let Some(watermark) = scan.step(&mut recorder.hits)? {
        if !recorder.offer(watermark.0) || signals.stopping() {
            scan.source.stop();
        }
        if let Some(logs) = &mut logs {
            logs.push(scan.take_records());
            logs.observe(|| scan.so_far(), recorder.alerts());
        }
        rules.renew(|next| {
            recorder.add_rules(next);
            scan.set_rules(next.compiled.clone());
        });
        if let Some(metrics) = &mut metrics {
            metrics.refresh(scan, rules, recorder, logs.as_deref());
        }
        let read = scan.source.progress().map_or(0, |(read, _)| read);
        progress.show(read, scan.packets(), recorder.alerts());
        if live && checked.elapsed() >= WARNING_PACE {
            checked = Instant::now();
            let fresh =
                scan.report().warnings().into_iter().filter(|warning| warned.insert(warning.name));
            fresh.for_each(|warning| tracing::warn!("{}", warning.message));
        }
    }
    Ok(())
}

/// A capture that was cut off, as when tcpdump is still writing it, is no failure.
fn is_truncation(error: &Error) -> bool {
    matches!(error, Error::File { cause: Cause::Truncated { .. }, .. })
}

fn shortfall(scan: &Scan, ending: &Result<(), Error>, interrupted: bool) -> Option<String> {
    let errors = scan.source.damage().iter().chain(ending.as_ref().err()).map(Error::to_string);
    let reasons: Vec<_> = errors.chain(interrupted.then(|| "interrupted".to_owned())).collect();
    (!reasons.is_empty()).then(|| reasons.join("; "))
}

fn summarise(outcome: Outcome, rules: &Loaded, status: &weir_collector::Status) -> Summary {
    let Outcome { received, inspected, bytes, dropped, mut report, .. } = outcome;
    let warnings = report.warnings().into_iter().map(|warning| warning.message).collect();
    report.degraded.extend(status.degraded.iter().map(|(&name, &count)| (name.to_owned(), count)));
    report.memory.insert("rules".to_owned(), rules.compiled.detector.memory() as u64);
    Summary {
        packets: summary::Packets { received, inspected, dropped },
        bytes,
        degraded: report.degraded,
        rules: rules.counts(),
        alerts: status.alerts,
        counters: report.counters,
        memory: report.memory,
        warnings,
        ..Summary::default()
    }
}
