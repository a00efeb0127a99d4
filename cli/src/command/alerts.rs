//! `weir alerts`: searches the store, and follows it.

mod context;
mod narrow;
mod pcap;

use std::collections::VecDeque;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Local, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use weir_collector::{Event, Filter, Format, Network, Reader, eve_files, parse_network};

use self::context::Context as Logs;
use self::narrow::Narrowing;
pub use self::narrow::{Sid, parse_sid};
use crate::{config, terminal};

const PAGE: u32 = 4096;
const POLL: Duration = Duration::from_millis(200);
/// How many earlier alerts `--follow` shows first, unless told otherwise.
const BACKLOG: u32 = 10;
/// The most alerts for which logs or packets are gathered.
const MOST_FOLLOWED: usize = 10_000;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
TIME is an age (90s, 15m, 2h, 7d), a date (2024-03-01), or a date and time
(2024-03-01T12:00, local unless it ends in Z or an offset). It is the packet's time.")]
pub struct Args {
    /// The log folder of a scan, a lab or a controller [default: outputs.dir]
    #[arg(short = 'l', long, value_name = "DIR")]
    log_dir: Option<PathBuf>,
    /// Only alerts at or after this time
    #[arg(long, value_name = "TIME", value_parser = micros)]
    since: Option<i64>,
    /// Only alerts before this time
    #[arg(long, value_name = "TIME", value_parser = micros)]
    until: Option<i64>,
    #[command(flatten)]
    narrowing: Narrowing,
    /// Only alerts from or to these addresses or networks
    #[arg(long, visible_alias = "ip", value_name = "ADDRESS", value_delimiter = ',')]
    #[arg(value_parser = parse_network)]
    address: Vec<Network>,
    /// Only alerts at least this severe; 1 is the most severe
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    severity: Option<u8>,
    /// Only the last N that were stored
    #[arg(short = 'n', long, visible_alias = "limit", value_name = "N")]
    last: Option<u32>,
    /// Go on to print alerts as they are stored
    #[arg(short, long)]
    follow: bool,
    /// Print EVE records instead of fast.log lines
    #[arg(long)]
    json: bool,
    /// Add the log records of each alert's flow, and the DNS answer that led to it
    #[arg(long, conflicts_with = "follow")]
    context: bool,
    /// Write the packets that were kept of these alerts (engine.packets.enabled)
    #[arg(long, value_name = "FILE", conflicts_with = "follow")]
    pcap: Option<PathBuf>,
    #[command(flatten)]
    config: config::Args,
}

pub fn run(args: Args) -> Result<()> {
    let config = args.config.load()?.config.with_tap_named();
    let dir = args.log_dir.unwrap_or_else(|| config.outputs.dir.clone());
    let Args { since, until, narrowing, address: networks, severity, .. } = args;
    ensure!(since.zip(until).is_none_or(|(a, b)| a < b), "--since must be earlier than --until");

    let sids = narrowing.sid.iter().map(|wanted| wanted.sid).collect();
    let mut listing = Listing {
        reader: Reader::open(&dir)?,
        filter: Filter { since, until, sids, networks, severity },
        narrowing,
        format: Format::new(&config.outputs),
        json: args.json,
        after: 0,
    };
    if let Some(count) = args.last.or((args.follow && since.is_none()).then_some(BACKLOG)) {
        listing.skip_to_last(count)?;
    }
    let printed = if args.context || args.pcap.is_some() {
        let alerts = listing.collect()?;
        let gather = || gather_logs(&alerts, &dir, &config.logs);
        let logs = if args.context { gather()? } else { Logs::default() };
        listing.print(&alerts, &logs)?;
        if let Some(path) = &args.pcap {
            ensure!(!alerts.is_empty(), "no alerts found, so {} was not written", path.display());
            pcap::write(path, &listing.reader, &alerts)?;
        }
        alerts.len()
    } else {
        listing.print_new()?
    };
    if args.follow {
        return listing.follow(&dir);
    }
    if printed == 0 && !args.json {
        terminal::note("no alerts found");
    }
    Ok(())
}

fn gather_logs(alerts: &[Event], dir: &Path, config: &weir_logs::Config) -> Result<Logs> {
    let mut files = eve_files(dir)?;
    files.extend(config.file.path.clone().filter(|path| path.is_file()));
    let logs = Logs::gather(alerts, &files)?;
    if logs.seen == 0 {
        terminal::note(&format!("{} has no log records; --logs all writes them", dir.display()));
    }
    if logs.left_out > 0 {
        terminal::note(&format!(
            "long flows have {} more",
            terminal::counted(logs.left_out, "record")
        ));
    }
    Ok(logs)
}

struct Listing {
    reader: Reader,
    filter: Filter,
    narrowing: Narrowing,
    format: Format,
    json: bool,
    after: u64,
}

impl Listing {
    /// The next alerts, with their ids. None once all are read.
    fn next_page(&mut self) -> Result<Option<Vec<(u64, Event)>>> {
        let searched = self.reader.last()?;
        let mut alerts = self.reader.search(&self.filter, self.after, PAGE)?;
        let Some(&(last, _)) = alerts.last() else {
            self.after = self.after.max(searched);
            return Ok(None);
        };
        self.after = last;
        alerts.retain(|(_, alert)| self.narrowing.admits(alert, &self.format));
        Ok(Some(alerts))
    }

    fn skip_to_last(&mut self, count: u32) -> Result<()> {
        if self.narrowing.is_idle() {
            self.after = self.reader.before_last(&self.filter, count)?;
            return Ok(());
        }
        let (mut latest, mut before) = (VecDeque::new(), 0);
        while let Some(page) = self.next_page()? {
            latest.extend(page.iter().map(|&(id, _)| id));
            let surplus = latest.len().saturating_sub(count as usize);
            before = latest.drain(..surplus).next_back().unwrap_or(before);
        }
        self.after = before;
        Ok(())
    }

    fn collect(&mut self) -> Result<Vec<Event>> {
        let mut alerts = Vec::new();
        while let Some(page) = self.next_page()? {
            alerts.extend(page.into_iter().map(|(_, alert)| alert));
            ensure!(
                alerts.len() <= MOST_FOLLOWED,
                "--context and --pcap take up to {MOST_FOLLOWED} alerts; narrow the search, or add -n"
            );
        }
        Ok(alerts)
    }

    fn print_new(&mut self) -> Result<usize> {
        let mut printed = 0;
        while let Some(page) = self.next_page()? {
            self.print(page.iter().map(|(_, alert)| alert), &Logs::default())?;
            printed += page.len();
        }
        Ok(printed)
    }

    fn print<'a>(&self, alerts: impl IntoIterator<Item = &'a Event>, logs: &Logs) -> Result<()> {
        let (mut out, mut text) = (BufWriter::new(io::stdout().lock()), Vec::new());
        let render = if self.json { Format::eve } else { Format::fast };
        for alert in alerts {
            text.clear();
            render(&self.format, alert, &mut text);
            for record in logs.of(alert) {
                let line = if self.json { record.to_owned() } else { context::summary(record) };
                writeln!(text, "{line}")?;
            }
            out.write_all(&text).context("cannot print")?;
        }
        out.flush().context("cannot print")
    }

    fn follow(&mut self, dir: &Path) -> Result<()> {
        let mut identity = self.reader.identity()?;
        loop {
            thread::sleep(POLL);
            if !self.reader.is_replaced() {
                self.print_new()?;
            } else if let Ok(reader) = Reader::open(dir) {
                // A standby's copy of the store holds the alerts that were already shown.
                let theirs = reader.identity()?;
                self.after = if theirs == identity { self.after } else { 0 };
                (self.reader, identity) = (reader, theirs);
            }
        }
    }
}

fn micros(text: &str) -> Result<i64, &'static str> {
    let time = aged(text).or_else(|| zoned(text)).or_else(|| local(text));
    let expected = "expected an age such as 15m, or a time such as 2024-03-01 or 2024-03-01T12:00";
    time.map(|time| time.timestamp_micros()).ok_or(expected)
}

fn aged(text: &str) -> Option<DateTime<Local>> {
    let age = TimeDelta::from_std(humantime::parse_duration(text).ok()?).ok()?;
    Local::now().checked_sub_signed(age)
}

/// Takes EVE's timestamps too, whose offset has no colon.
fn zoned(text: &str) -> Option<DateTime<Local>> {
    let text = text.replacen(' ', "T", 1);
    let forms = ["%FT%T%.f%#z", "%FT%R%#z"];
    forms.iter().find_map(|form| DateTime::parse_from_str(&text, form).ok()).map(Into::into)
}

fn local(text: &str) -> Option<DateTime<Local>> {
    let text = text.replacen(' ', "T", 1);
    let forms = ["%FT%T%.f", "%FT%R", "%m/%d/%Y-%T%.f"];
    let time = forms.iter().find_map(|form| NaiveDateTime::parse_from_str(&text, form).ok());
    let midnight = || Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN));
    time.or_else(midnight)?.and_local_timezone(Local).earliest()
}
