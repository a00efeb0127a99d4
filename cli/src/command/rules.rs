//! `weir rules`.

mod change;
pub mod check;
pub mod history;
pub mod keywords;
pub mod load;
pub mod partition;
pub mod push;
pub mod tailor;
pub mod why;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

impl Args {
    pub fn is_listing(&self) -> bool {
        !matches!(self.command, Command::Push(_) | Command::Rollback(_))
    }
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Say which rules load, and why the others do not
    Check(check::Args),
    /// Say how far each flow of a capture came towards firing a rule
    Why(Box<why::Args>),
    /// List every keyword that is evaluated, in every spelling
    Keywords(keywords::Args),
    /// Switch the running cluster to a new rule set
    Push(push::Args),
    /// List the cluster's last rule sets
    History(history::Args),
    /// Bring an earlier rule set back, with its variables and tuning
    Rollback(history::RollbackArgs),
    /// Show how a rule set splits into shards
    Partition(partition::Args),
    /// Cut a rule set down to the services of one host
    Tailor(tailor::Args),
}

pub fn run(args: Args) -> anyhow::Result<()> {
    match args.command {
        Command::Check(args) => check::run(args),
        Command::Why(args) => why::run(*args),
        Command::Keywords(args) => keywords::run(args),
        Command::Push(args) => push::run(args),
        Command::History(args) => history::list(args),
        Command::Rollback(args) => history::roll_back(args),
        Command::Partition(args) => partition::run(args),
        Command::Tailor(args) => tailor::run(args),
    }
}
