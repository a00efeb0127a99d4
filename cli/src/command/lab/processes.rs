//! The lab's processes and its scratch folder, of which nothing may outlive it.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tracing::Level;

/// A socket's path has at most 107 bytes, and the sockets' own names take some 40.
const LONGEST_PARENT: usize = 50;
const ETCD_PATIENCE: Duration = Duration::from_secs(30);

/// Cleans up after a lab that was killed, which it learns from the end of its input.
const JANITOR: &str =
    r#"read -r group; read -r _; kill -s KILL -- "-$group"; sleep 0.2; rm -rf -- "$1""#;

struct Process {
    name: String,
    child: Child,
    /// Passes its messages on, and returns its last words if they are an error.
    listener: JoinHandle<Option<String>>,
}

pub struct Processes {
    running: Vec<Process>,
    /// etcd's id. The nodes join its process group, where the terminal's Ctrl-C does not reach.
    group: i32,
    scratch: Option<TempDir>,
    folder: PathBuf,
    janitor: Child,
}

impl Processes {
    pub fn new() -> Result<Self> {
        let parent =
            Some(std::env::temp_dir()).filter(|dir| dir.as_os_str().len() <= LONGEST_PARENT);
        let parent = parent.unwrap_or_else(|| "/tmp".into());
        let mut builder = tempfile::Builder::new();
        let builder = builder.prefix("weir-lab-").permissions(PermissionsExt::from_mode(0o700));
        let scratch = (builder.tempdir_in(&parent))
            .with_context(|| format!("cannot make a folder in {}", parent.display()))?;
        let folder = scratch.path().to_owned();
        let mut janitor = Command::new("/bin/sh");
        janitor.args(["-c", JANITOR, "weir-lab-janitor"]).arg(&folder).process_group(0);
        janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let janitor = janitor.spawn().context("cannot start /bin/sh")?;
        Ok(Self { running: Vec::new(), group: 0, scratch: Some(scratch), folder, janitor })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Returns its URL. It picks its own port, so that labs cannot race for one.
    pub fn start_etcd(&mut self) -> Result<String> {
        let any = "http://127.0.0.1:0";
        let mut etcd = Command::new("etcd");
        etcd.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        etcd.arg("--data-dir").arg(self.folder.join("etcd"));
        etcd.args([
            "--listen-client-urls",
            any,
            "--advertise-client-urls",
            any,
            "--listen-peer-urls",
            any,
        ]);
        etcd.args(["--heartbeat-interval=20", "--election-timeout=100", "--unsafe-no-fsync"]);
        etcd.args(["--enable-grpc-gateway=false", "--auto-compaction-retention=1m"]);
        let (tell, port) = crossbeam_channel::bounded(1);
        let spawned = self.spawn("etcd", &mut etcd, move |line| {
            tracing::debug!("etcd: {line}");
            serving_port(line).into_iter().for_each(|port| _ = tell.try_send(port));
            Some(line.to_owned())
        });
        self.group = spawned.context("cannot start etcd; on Debian, install etcd-server")?;
        self.janitor.stdin.iter_mut().try_for_each(|pipe| writeln!(pipe, "{}", self.group))?;
        match port.recv_timeout(ETCD_PATIENCE) {
            Ok(port) => Ok(format!("http://127.0.0.1:{port}")),
            Err(_) => Err(anyhow!("etcd did not start: {}", self.kill("etcd").unwrap_or_default())),
        }
    }

    /// Runs `weir ROLE` with the lab's config.
    pub fn start_node(&mut self, role: &str, name: &str, config: &Path) -> Result<()> {
        let mut node = Command::new(std::env::current_exe()?);
        let level = if tracing::enabled!(Level::DEBUG) { "debug" } else { "warning" };
        node.args([role, "--log-level", level, "--config"]).arg(config);
        node.args(["--set", &format!("cluster.name={name}")]);
        node.args(["--set", &format!("sensor.state_dir={}", self.folder.join("state").display())]);
        let label = name.to_owned();
        let spawned = self.spawn(name, &mut node, move |line| relay(&label, line));
        spawned.map(drop).with_context(|| format!("cannot start {name}"))
    }

    fn spawn(
        &mut self,
        name: &str,
        command: &mut Command,
        hear: impl Fn(&str) -> Option<String> + Send + 'static,
    ) -> Result<i32> {
        command.process_group(self.group).stdin(Stdio::null()).stdout(Stdio::null());
        let mut child = command.stderr(Stdio::piped()).spawn()?;
        let (id, pipe) = (child.id() as i32, child.stderr.take());
        let listener = std::thread::spawn(move || {
            let lines = BufReader::new(pipe?).split(b'\n').map_while(Result::ok);
            lines.filter_map(|line| hear(&String::from_utf8_lossy(&line))).last()
        });
        self.running.push(Process { name: name.into(), child, listener });
        Ok(id)
    }

    pub fn signal(&mut self, name: &str, signal: Signal) -> Result<()> {
        let mut named = self.running.iter().filter(|process| process.name == name);
        Ok(named.try_for_each(|process| kill_process(Pid::from_child(&process.child), signal))?)
    }

    /// Returns its last words.
    pub fn kill(&mut self, name: &str) -> Option<String> {
        let index = self.running.iter().position(|process| process.name == name)?;
        let mut process = self.running.remove(index);
        let _ = process.child.kill().and_then(|()| process.child.wait());
        process.listener.join().ok()?
    }

    pub fn is_running(&self, name: &str) -> bool {
        self.running.iter().any(|process| process.name == name)
    }

    /// A process that has ended, how, and with what last words.
    pub fn reap(&mut self) -> Option<(String, ExitStatus, Option<String>)> {
        let ended =
            |process: &mut Process| Some((process.name.clone(), process.child.try_wait().ok()??));
        let (name, status) = self.running.iter_mut().find_map(ended)?;
        let words = self.kill(&name);
        Some((name, status, words))
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        // All at once, so that none has time to miss another.
        self.running.iter_mut().rev().for_each(|process| _ = process.child.kill());
        self.running.iter_mut().for_each(|process| _ = process.child.wait());
        self.scratch = None;
        let _ = self.janitor.kill().and_then(|()| self.janitor.wait());
    }
}

/// From the line in which etcd 3.4, or a later one, says where it serves.
fn serving_port(line: &str) -> Option<u16> {
    let (_, rest) = line.split_once("serving")?.1.split_once("127.0.0.1:")?;
    let port = rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    port.filter(|_| line.contains("insecure"))
}

/// Logs a node's line as the lab's own, or returns it if it is the error that the node ends with.
fn relay(name: &str, line: &str) -> Option<String> {
    if let Some(error) = line.strip_prefix("weir: ") {
        return Some(error.into());
    }
    let is_time =
        |word: &str| word.ends_with('Z') && word.starts_with(|c: char| c.is_ascii_digit());
    match line.split_once(' ').filter(|(time, _)| is_time(time)) {
        Some((_, text)) => match text.split_once(": ") {
            Some(("error", text)) => tracing::error!("{name}: {text}"),
            Some(("warning", text)) => tracing::warn!("{name}: {text}"),
            _ => tracing::debug!("{name}: {text}"),
        },
        None => tracing::warn!("{name}: {line}"),
    }
    None
}
