//! `report.html`: one file, with no script and nothing to fetch.

use super::chart::{self, Group, Mark};
use super::report::{Report, Trial, figure, percent, rate, ratio};
use crate::terminal::{self, count, counted};

const WIDE: f64 = 520.0;
const NARROW: f64 = 330.0;
const MIB: f64 = (1 << 20) as f64;

pub fn render(report: &Report) -> String {
    let Report { setup, recommendation, .. } = report;
    let cautions = report
        .cautions
        .iter()
        .map(|caution| format!(r#"<p class="caution">{}</p>"#, escape(caution)));
    format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        captures = escape(&setup.captures.join(", ")),
        packets = counted(report.packets, "packet"),
        bytes = terminal::bytes(report.bytes),
        rule_files = escape(&setup.rule_files.join(", ")),
        rules = counted(report.rules, "rule"),
        threads = counted(setup.threads as u64, "thread"),
        tiles = tiles(report),
        cautions = cautions.collect::<String>(),
        legend = legend(&report.trials),
        plots = plots(report),
        rows = report.trials.iter().map(|trial| row(trial, report)).collect::<String>(),
        method = method(report),
        headline = recommendation.headline,
        reason = recommendation.reason,
    )
}

fn escape(text: &str) -> String {
    terminal::safe(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

fn series(trial: &Trial) -> &'static str {
    match (trial.layout.flow_groups, trial.layout.rule_shards) {
        (1, 1) => "one",
        (_, 1) => "flow",
        (1, _) => "rule",
        _ => "grid",
    }
}

fn is_recommended(trial: &Trial, report: &Report) -> bool {
    (&trial.policy, trial.layout.sensors())
        == (&report.recommendation.policy, report.recommendation.sensors)
}

fn tiles(report: &Report) -> String {
    let one = &report.trials[0];
    let best = report.trials.iter().find(|trial| is_recommended(trial, report)).unwrap_or(one);
    let gain = figure(ratio(best.projected_mbit_per_s, one.projected_mbit_per_s));
    let labs = counted(report.trials.len() as u64, "lab");
    let alerts = match report.trials.iter().filter(|trial| !trial.alerts.is_none()).count() {
        0 => (
            "good",
            "No difference".to_owned(),
            format!("{} in each of {labs}", counted(one.alerts.total, "alert")),
        ),
        differing => ("bad", "Alerts differ".to_owned(), format!("in {differing} of {labs}")),
    };
    let tiles = [
        (
            "Best layout",
            (
                "",
                best.policy.clone(),
                format!("on {}", counted(best.layout.sensors().into(), "sensor")),
            ),
        ),
        (
            "Projected throughput",
            ("", rate(best.projected_mbit_per_s), format!("{gain} times one sensor's")),
        ),
        ("Alerts beside one sensor's", alerts),
    ];
    let tile = |(title, (class, value, note))| {
        format!(
            r#"<div class="card tile"><h2>{title}</h2><b class="{class}">{value}</b><p>{note}</p></div>"#
        )
    };
    tiles.map(tile).concat()
}

fn legend(trials: &[Trial]) -> String {
    let names = [
        ("one", "one sensor"),
        ("flow", "flow-split"),
        ("grid", "grid of both"),
        ("rule", "rule-split"),
    ];
    let shown =
        names.into_iter().filter(|(class, _)| trials.iter().any(|trial| series(trial) == *class));
    shown.map(|(class, name)| format!(r#"<span><i class="{class}"></i>{name}</span>"#)).collect()
}

fn by_size(trials: &[Trial]) -> impl Iterator<Item = &[Trial]> {
    trials.chunk_by(|a, b| a.layout.sensors() == b.layout.sensors())
}

/// A group for each size of cluster, with the marks that `values` gives for each of its labs.
fn groups<I: IntoIterator<Item = f64>>(
    trials: &[Trial],
    values: impl Fn(&Trial) -> I,
) -> Vec<Group> {
    let marks = |trial: &Trial| {
        let (series, layout) = (series(trial), trial.layout);
        values(trial).into_iter().map(move |value| Mark { series, name: layout.to_string(), value })
    };
    let group = |trials: &[Trial]| Group {
        label: counted(trials[0].layout.sensors().into(), "sensor"),
        marks: trials.iter().flat_map(marks).collect(),
    };
    by_size(trials).map(group).collect()
}

fn plots(report: &Report) -> String {
    let trials = &report.trials[..];
    let card = |class: &str, title: &str, basis: &str, unit: &str, svg: String| {
        format!(
            r#"<figure class="card {class}"><h2>{title} <em>{basis}</em></h2><p>{unit}</p>{svg}</figure>"#
        )
    };
    let narrow = |title, unit, value: &dyn Fn(&Trial) -> Option<f64>| {
        card("", title, "measured", unit, chart::bars(title, NARROW, &groups(trials, value)))
    };
    let sizes: Vec<_> = by_size(trials).map(|trials| trials[0].layout.sensors()).collect();
    let (unit, divisor) =
        if trials[0].projected_mbit_per_s >= 500.0 { ("Gbit/s", 1000.0) } else { ("Mbit/s", 1.0) };
    let throughput = groups(trials, |trial| [trial.projected_mbit_per_s / divisor]);
    let throughput = chart::scaling("Throughput", WIDE, &throughput, &sizes);
    let cpu = groups(trials, |trial| {
        trial.sensors.iter().map(|sensor| sensor.busy_seconds).collect::<Vec<_>>()
    });
    let cpu = chart::bars("CPU per sensor", WIDE, &cpu);
    let allowed = format!("{unit} that the busiest sensor allows; dashed: perfect scaling");
    [
        card("wide", "Throughput", "projected", &allowed, throughput),
        card(
            "wide",
            "CPU per sensor",
            "measured",
            "Seconds spent on packets, a bar for each sensor",
            cpu,
        ),
        narrow("All sensors' CPU", "Seconds", &|trial| Some(trial.busy_seconds)),
        narrow("Imbalance", "Busiest sensor, % above the mean", &|trial| {
            Some(100.0 * trial.imbalance)
        }),
        narrow("Memory", "Peak MiB of the largest sensor", &|trial| {
            Some(trial.peak_memory as f64 / MIB)
        }),
        narrow("Link traffic", "MiB sent to the sensors", &|trial| {
            Some(trial.link_bytes as f64 / MIB)
        }),
        narrow("Alert delay", "Median milliseconds, at full speed", &|trial| {
            Some(trial.alert_delay_ms?.median)
        }),
        narrow(
            "Rate on this host",
            &format!("{unit}, on {}", counted(report.setup.cores as u64, "core")),
            &|trial| Some(trial.measured_mbit_per_s / divisor),
        ),
    ]
    .concat()
}

fn row(trial: &Trial, report: &Report) -> String {
    let delay = trial
        .alert_delay_ms
        .map(|delay| format!("{} / {} ms", figure(delay.median), figure(delay.p99)));
    let cells = [
        rate(trial.projected_mbit_per_s),
        rate(trial.measured_mbit_per_s) + if trial.shared_cores { " *" } else { "" },
        percent(trial.imbalance),
        count(trial.sensors.iter().map(|sensor| sensor.rules).max().unwrap_or(0)),
        terminal::bytes(trial.peak_memory),
        terminal::bytes(trial.link_bytes),
        terminal::bytes(trial.trimmed_bytes),
        delay.unwrap_or_else(|| "no alerts".to_owned()),
    ];
    format!(
        r#"<tr class="{}"><th><i class="{}"></i>{}</th>{}<td class="{}">{}</td></tr>"#,
        if is_recommended(trial, report) { "best" } else { "" },
        series(trial),
        trial.layout,
        cells.map(|cell| format!("<td>{cell}</td>")).concat(),
        if trial.alerts.is_none() { "good" } else { "bad" },
        trial.alerts,
    )
}

fn method(report: &Report) -> String {
    let cores = counted(report.setup.cores as u64, "core");
    match report.trials.iter().any(|trial| trial.shared_cores) {
        true => format!(
            "* These labs shared this host's {cores}, so their rate and alert delay show the host's limit, not the \
             policy's. Sharing also adds CPU time, which makes the projection cautious."
        ),
        false => format!(
            "This host's {cores} were enough for every worker, the balancer and the controller."
        ),
    }
}
