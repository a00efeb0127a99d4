//! `weir alerts`: searches the store, and follows it.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Local, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use weir_collector::{Event, Filter, Format, Network, Reader, parse_network};

use crate::{config, terminal};

const PAGE: u32 = 4096;
const POLL: Duration = Duration::from_millis(200);
/// How many earlier alerts `--follow` shows first, unless told otherwise.
const BACKLOG: u32 = 10;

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
    /// Only alerts of these rules
    #[arg(long, value_name = "SID", value_delimiter = ',')]
    sid: Vec<u32>,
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
    #[command(flatten)]
    config: config::Args,
}

pub fn run(args: Args) -> Result<()> {
    let outputs = args.config.load()?.config.with_tap_named().outputs;
    let dir = args.log_dir.unwrap_or_else(|| outputs.dir.clone());
    let Args { since, until, sid: sids, address: networks, severity, .. } = args;
    ensure!(since.zip(until).is_none_or(|(a, b)| a < b), "--since must be earlier than --until");

    let mut listing = Listing {
        reader: Reader::open(&dir)?,
        filter: Filter { since, until, sids, networks, severity },
        format: Format::new(&outputs),
        render: if args.json { Format::eve } else { Format::fast },
        after: 0,
    };
    if let Some(count) = args.last.or((args.follow && since.is_none()).then_some(BACKLOG)) {
        listing.after = listing.reader.before_last(&listing.filter, count)?;
    }
    let printed = listing.print_new()?;
    if args.follow {
        return listing.follow(&dir);
    }
    if printed == 0 && !args.json {
        terminal::note("no alerts found");
    }
    Ok(())
}

struct Listing {
    reader: Reader,
    filter: Filter,
    format: Format,
    render: fn(&Format, &Event, &mut Vec<u8>),
    after: u64,
}

impl Listing {
    fn print_new(&mut self) -> Result<usize> {
        let mut out = BufWriter::new(io::stdout().lock());
        let (mut printed, mut line) = (0, Vec::new());
        loop {
            let searched = self.reader.last()?;
            let alerts = self.reader.search(&self.filter, self.after, PAGE)?;
            for (id, alert) in &alerts {
                line.clear();
                (self.render)(&self.format, alert, &mut line);
                out.write_all(&line).context("cannot print")?;
                self.after = *id;
            }
            printed += alerts.len();
            if alerts.len() < PAGE as usize {
                self.after = self.after.max(searched);
                return out.flush().context("cannot print").map(|()| printed);
            }
        }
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
