//! `weir top`.

use std::io::{IsTerminal, Read, Write, stdin, stdout};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};

use super::status::{Rates, Remote, page};
use crate::config;
use crate::signals::Signals;
use crate::terminal::safe;

const PACE: Duration = Duration::from_secs(1);

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: config::Args,
}

pub fn run(args: Args) -> Result<()> {
    ensure!(
        stdout().is_terminal() && stdin().is_terminal(),
        "top needs a terminal; `weir status` prints the same once"
    );
    let mut remote = Remote::connect(&args.config.load()?.config.cluster)?;
    let mut earlier = (remote.status()?, Instant::now());
    remote.client = remote.client.with_patience(PACE);
    let signals = Signals::install_patient()?;
    let screen = Screen::enter()?;
    screen.draw(&page(&earlier.0, None, columns()))?;
    while screen.pause(&signals)? {
        match remote.status() {
            Ok(status) => {
                let rates =
                    Rates { earlier: &earlier.0, seconds: earlier.1.elapsed().as_secs_f64() };
                screen.draw(&page(&status, Some(rates), columns()))?;
                earlier = (status, Instant::now());
            }
            Err(error) => screen.draw(&[safe(&format!("{error:#}; trying again")).into_owned()])?,
        }
    }
    Ok(())
}

/// A terminal that does not say is taken to have 80.
fn columns() -> usize {
    let told = termios::tcgetwinsize(stdout()).ok().map(|size| usize::from(size.ws_col));
    told.filter(|&columns| columns > 0).unwrap_or(80)
}

/// The terminal's second screen, with keys read as they are pressed. Dropping it restores both.
struct Screen(Termios);

impl Screen {
    fn enter() -> Result<Self> {
        let screen = Self(termios::tcgetattr(stdin())?);
        let mut mode = screen.0.clone();
        mode.local_modes.remove(LocalModes::ICANON | LocalModes::ECHO);
        // A read returns after a tenth of a second, with or without a key.
        mode.special_codes[SpecialCodeIndex::VMIN] = 0;
        mode.special_codes[SpecialCodeIndex::VTIME] = 1;
        termios::tcsetattr(stdin(), OptionalActions::Now, &mode)?;
        write!(stdout(), "\x1b[?1049h\x1b[?25l\x1b[?7l")?;
        Ok(screen)
    }

    fn draw(&self, lines: &[String]) -> Result<()> {
        let rows = termios::tcgetwinsize(stdout()).map_or(0, |size| usize::from(size.ws_row));
        let room = rows.checked_sub(1).unwrap_or(lines.len());
        let mut text = String::from("\x1b[H");
        text.extend(lines.iter().take(room).map(|line| format!("\x1b[2K{line}\n")));
        let hidden = if lines.len() > room { "; a taller window shows more" } else { "" };
        write!(stdout(), "{text}\x1b[J\x1b[2mq quits{hidden}\x1b[0m")?;
        Ok(stdout().flush()?)
    }

    /// Waits for the next refresh. False if the user has had enough.
    fn pause(&self, signals: &Signals) -> Result<bool> {
        let (start, mut keys) = (Instant::now(), [0; 16]);
        while start.elapsed() < PACE {
            let count = stdin().read(&mut keys).unwrap_or(0);
            if keys[..count].contains(&b'q') || signals.stopping() || signals.take_reopen() {
                return Ok(false);
            }
            // Fails once the terminal is gone, when reads no longer wait.
            termios::tcgetattr(stdin())?;
        }
        Ok(true)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = write!(stdout(), "\x1b[?7h\x1b[?25h\x1b[?1049l").and_then(|()| stdout().flush());
        let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &self.0);
    }
}
