//! `weir gen`.

mod capture;

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use weir_gen::{Coverage, Flaw, Flood, NearMiss, Patterns, Scan, Traffic, demo};
use weir_rules::{RuleSet, Skipped};
use weir_wire::Time;

use crate::terminal::{bytes, count, counted, note};
use crate::{config, flags};
use capture::{PayloadKind, Writer};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  weir gen --demo -o demo.pcap --demo-rules demo.rules
  weir gen --from-rules et-open.rules -o proof.pcap
  weir gen -r office.pcap --flood syn --flood-packets 5000000 -o flood.pcap
  weir gen -r office.pcap --payloads none -o shareable.pcap
  weir gen --permute-rules et-open.rules --count 100000 -o large.rules")]
pub struct Args {
    /// The pcap file to write, or with --permute-rules the rule file; - is standard output
    #[arg(
        short,
        long,
        short_alias = 'w',
        value_name = "FILE",
        required_unless_present = "demo_rules"
    )]
    output: Option<PathBuf>,
    /// The same seed and flags give the same file
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    kinds: Kinds,
    #[command(flatten)]
    shape: Shape,
    #[command(flatten)]
    synthesis: Synthesis,
    /// Write the demo's rules to this file
    #[arg(long, value_name = "FILE")]
    demo_rules: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Configuration")]
    config: config::Args,
    #[command(flatten)]
    tuning: flags::Tuning,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Kinds of traffic, mixed evenly")]
struct Kinds {
    /// Ordinary HTTP, TLS and DNS flows [default: 1000, but 0 with -r, --heavy-flow, or --from-rules alone]
    #[arg(long, value_name = "N")]
    flows: Option<u64>,
    /// The packets of these captures, at their own times
    #[arg(short, long, value_name = "PCAP|DIR", num_args = 1..)]
    read: Vec<PathBuf>,
    /// Rounds of incidents that fire the demo's rules
    #[arg(long, value_name = "ROUNDS", num_args = 0..=1, default_missing_value = "5")]
    demo: Option<u32>,
    /// For each of these rules, a flow that fires it and near misses
    #[arg(long, value_name = "RULES", num_args = 1..)]
    from_rules: Vec<PathBuf>,
    /// Near misses for each rule
    #[arg(long, value_name = "N", default_value_t = 1, requires = "from_rules")]
    near_misses: u8,
    /// Write what each near miss lacks to this file, as JSON lines
    #[arg(long, value_name = "FILE", requires = "from_rules")]
    list_near_misses: Option<PathBuf>,
    /// List the rules that got no flow, with the reason
    #[arg(long, requires = "from_rules")]
    explain: bool,
    /// In place of a flow for each rule: this share of all packets (0 to 1) fires a rule of --from-rules
    #[arg(long, value_name = "SHARE", requires = "from_rules", value_parser = share)]
    alerting: Option<f64>,
    /// One HTTP connection that carries this much, such as 500MB
    #[arg(long, value_name = "SIZE")]
    heavy_flow: Option<ByteSize>,
    /// A flood against one host
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    flood: Vec<FloodKind>,
    /// Packets in each flood
    #[arg(long, value_name = "N", default_value_t = 100_000, requires = "flood")]
    flood_packets: u64,
    /// A SYN scan
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    scan: Vec<ScanKind>,
    /// Ports or addresses in each scan
    #[arg(long, value_name = "N", default_value_t = 1000, requires = "scan")]
    scan_targets: u32,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "The capture")]
struct Shape {
    /// What the packets carry
    #[arg(long, value_name = "KIND", default_value = "real")]
    payloads: PayloadKind,
    /// Refill a payload-free capture from these captures, or without any from ordinary generated flows
    #[arg(long, value_name = "PCAP|DIR", num_args = 0.., requires = "read")]
    refill: Option<Vec<PathBuf>>,
    /// Stop after this many packets; without --flows, ordinary flows go on until then
    #[arg(long, value_name = "N")]
    packets: Option<u64>,
    /// Packets per second of capture time
    #[arg(long, value_name = "N", default_value = "20000", conflicts_with = "read")]
    pps: NonZeroU64,
    /// Start the capture's time now, not on 1 January 2025
    #[arg(long, conflicts_with = "read")]
    now: bool,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Rules in place of traffic")]
struct Synthesis {
    /// Write rules like these, with the bytes of each content in another order
    #[arg(long, value_name = "RULES", num_args = 1.., conflicts_with_all = ["Kinds", "Shape"])]
    permute_rules: Vec<PathBuf>,
    /// How many rules [default: as many as were given]
    #[arg(long, value_name = "N", requires = "permute_rules")]
    count: Option<u32>,
    /// Make each content random bytes
    #[arg(long, requires = "permute_rules")]
    random_contents: bool,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum FloodKind {
    /// Spoofed SYNs
    Syn,
    /// Fragments of datagrams that never become whole
    Fragments,
    /// TCP segments behind gaps
    Segments,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum ScanKind {
    /// The ports of one host
    Ports,
    /// One port of many hosts
    Addresses,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let share = text
        .strip_suffix('%')
        .map_or(text.parse(), |percent| percent.parse().map(|n: f64| n / 100.0));
    share
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("expected 0 to 1, or a percentage such as 10%")
}

pub fn run(args: Args) -> Result<()> {
    if let Some(path) = &args.demo_rules {
        let mut out = create(path)?;
        let written = out.write_all(demo::RULES.as_bytes()).and_then(|()| out.flush());
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let Some(path) = &args.output else { return Ok(()) };
    let inputs = [&args.kinds.read, &args.kinds.from_rules, &args.synthesis.permute_rules];
    let is_output = |input: &PathBuf| {
        input.canonicalize().is_ok_and(|input| path.canonicalize().is_ok_and(|path| path == input))
    };
    let mut inputs = inputs.into_iter().chain(&args.shape.refill).flatten();
    ensure!(!inputs.any(is_output), "{} is also an input; write to another file", path.display());
    let made = if args.synthesis.permute_rules.is_empty() {
        args.traffic(path)?
    } else {
        args.rules(path)?
    };
    note(&format!("{}: {made}", path.display()));
    Ok(())
}

fn create(path: &Path) -> Result<BufWriter<Box<dyn Write>>> {
    let out: Box<dyn Write> = match path.to_str() {
        Some("-") => Box::new(io::stdout().lock()),
        _ => Box::new(
            File::create(path).with_context(|| format!("cannot create {}", path.display()))?,
        ),
    };
    Ok(BufWriter::with_capacity(1 << 20, out))
}

fn list(path: &Path, near_misses: &[NearMiss]) -> Result<()> {
    let mut out = create(path)?;
    let written = near_misses.iter().try_for_each(|&NearMiss { rule, client, server, flaw }| {
        let (lacks, keyword) = match flaw {
            Flaw::Keyword(position) => ("keyword", Some(position)),
            Flaw::NoSetter => ("setter", None),
            Flaw::OneMatchTooFew => ("repeat", None),
        };
        let line = serde_json::json!({
            "sid": rule.sid, "client": client, "server": server, "lacks": lacks, "keyword": keyword
        });
        writeln!(out, "{line}")
    });
    written.and_then(|()| out.flush()).with_context(|| format!("cannot write {}", path.display()))
}

impl Args {
    fn rule_config(&self, files: &[PathBuf]) -> Result<weir_rules::Config> {
        let mut settings = self.config.load()?;
        self.tuning.apply(files, &mut settings)?;
        Ok(settings.config.rules)
    }

    fn rules(&self, path: &Path) -> Result<String> {
        let Synthesis { permute_rules, count, random_contents } = &self.synthesis;
        let (set, texts) = RuleSet::load_with_text(&self.rule_config(permute_rules)?)?;
        let patterns = if *random_contents { Patterns::Random } else { Patterns::Permuted };
        let models = set.rules().iter().zip(texts.iter().map(String::as_str));
        let count = count.unwrap_or(texts.len() as u32);
        let mut rules = weir_gen::synthetic_rules(models, patterns, count, self.seed).peekable();
        ensure!(count == 0 || rules.peek().is_some(), "none of the rules has a content to change");
        let mut out = create(path)?;
        let written = rules.try_for_each(|rule| writeln!(out, "{rule}")).and_then(|()| out.flush());
        written.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(counted(count.into(), "rule"))
    }

    fn traffic(&self, path: &Path) -> Result<String> {
        ensure!(
            path != "-" || !io::stdout().is_terminal(),
            "a capture is not for the terminal; give -o a file"
        );
        let mut traffic = self.mix()?;
        let changes =
            capture::changes(self.shape.payloads, self.shape.refill.as_deref(), self.seed)?;
        let size = capture::survey(&self.kinds.read)?;
        let mut writer = Writer::new(path, create(path)?, changes, self.shape.packets);
        if let Some(packets) = size {
            writer.mix(&self.kinds.read, packets, &mut traffic)?;
        } else {
            let now = Time::from_secs(SystemTime::UNIX_EPOCH.elapsed()?.as_secs());
            writer.pace(
                traffic,
                if self.shape.now { now } else { Traffic::START },
                self.shape.pps,
            )?;
        }
        let (packets, size) = writer.finish()?;
        Ok(format!("{}, {}", counted(packets, "packet"), bytes(size)))
    }

    fn mix(&self) -> Result<Traffic> {
        let kinds = &self.kinds;
        let mut traffic = Traffic::new(self.seed);
        let proof = !kinds.from_rules.is_empty() && kinds.alerting.is_none();
        let has_own = proof || !kinds.read.is_empty() || kinds.heavy_flow.is_some();
        // An ordinary flow has over 20 packets on average, and 2 at least.
        let enough = self.shape.packets.map_or(1000, |packets| packets / 20 + 100);
        traffic
            .ordinary(kinds.flows.unwrap_or(if has_own { 0 } else { enough }))
            .demo(kinds.demo.unwrap_or(0));
        if let Some(size) = kinds.heavy_flow {
            traffic.heavy_flow(size.0);
        }
        for &kind in &kinds.flood {
            traffic.flood(
                [Flood::Syn, Flood::Fragments, Flood::Segments][kind as usize],
                kinds.flood_packets,
            );
        }
        for &kind in &kinds.scan {
            traffic.probes([Scan::Ports, Scan::Addresses][kind as usize], kinds.scan_targets);
        }
        if !kinds.from_rules.is_empty() {
            self.add_rules(&mut traffic)?;
        }
        Ok(traffic)
    }

    fn add_rules(&self, traffic: &mut Traffic) -> Result<()> {
        let set = RuleSet::load(&self.rule_config(&self.kinds.from_rules)?)?;
        let Some(share) = self.kinds.alerting else {
            let coverage = traffic.rules(&set, self.kinds.near_misses.into());
            self.report(&set, &coverage);
            return self
                .kinds
                .list_near_misses
                .iter()
                .try_for_each(|path| list(path, &coverage.flaws));
        };
        ensure!(
            share < 1.0 || self.shape.packets.is_some(),
            "with only alerting packets, say how many with --packets"
        );
        let rules = traffic.alerting(&set, share);
        ensure!(
            rules > 0,
            "--alerting needs rules that one UDP or ICMP packet fires, without a threshold or flowbit"
        );
        Ok(())
    }

    fn report(&self, set: &RuleSet, coverage: &Coverage) {
        let missed = coverage.missed.iter().filter(|_| self.kinds.explain);
        for (rule, obstacle) in missed.filter_map(|(id, obstacle)| Some((set.get(*id)?, obstacle)))
        {
            note(&Skipped::of(rule, obstacle).to_string());
        }
        let [covered, near_misses] =
            [coverage.covered, coverage.near_misses].map(|number| count(number as u64));
        let rules = counted(set.rules().len() as u64, "rule");
        let hint = if self.kinds.explain || coverage.missed.is_empty() {
            ""
        } else {
            "; --explain lists the others"
        };
        note(&format!(
            "built traffic for {covered} of {rules}, and {near_misses} near misses{hint}"
        ));
    }
}
