//! A measured process, and what Linux says of it.

use std::{
    env,
    ffi::OsStr,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use tempfile::{NamedTempFile, TempDir};
use tokio::process::{Child, Command};

use crate::Result;

pub const TOKEN: &str = "bench-token-0123456789abcdef";

/// The working, home and state folder of the processes of one measurement.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Result<Self> {
        Ok(Self(tempfile::tempdir()?))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, contents: impl ToString) -> Result<PathBuf> {
        let path = self.path().join(name);
        fs::write(&path, contents.to_string())?;
        Ok(path)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path()).env_clear().env("PATH", env::var_os("PATH").unwrap_or_default());
        command.env("HOME", self.path()).env("XDG_STATE_HOME", self.path()).env("ROLLCALL_TOKEN", TOKEN);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        command
    }
}

/// Dropping it kills the process.
pub struct Process {
    pub child: Child,
    proc: PathBuf,
    log: NamedTempFile,
}

impl Process {
    /// Starts a process whose stdin and stdout carry messages.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        Self::start(command, NamedTempFile::new()?)
    }

    /// Starts a process that listens on `address`, and waits until it does.
    pub async fn listen(command: &mut Command, address: &str) -> Result<Self> {
        let log = NamedTempFile::new()?;
        let mut process = Self::start(command.stdout(File::options().append(true).open(&log)?), log)?;
        // The other gateways have no common way to say that they listen.
        for _ in 0..6000 {
            if tokio::net::TcpStream::connect(address).await.is_ok() {
                return Ok(process);
            }
            if process.child.try_wait()?.is_some() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Err(format!("it does not listen: {}", process.last_words()).into())
    }

    fn start(command: &mut Command, log: NamedTempFile) -> Result<Self> {
        let child = command.stderr(File::options().append(true).open(&log)?).spawn()?;
        Ok(Self { proc: format!("/proc/{}", child.id().ok_or("no process id")?).into(), child, log })
    }

    /// Sends SIGTERM, and gives the process time to flush what it holds.
    pub async fn end(mut self) {
        if let Some(id) = self.child.id() {
            let _ = Command::new("sh").args(["-c", &format!("kill {id}")]).status().await;
            let _ = tokio::time::timeout(Duration::from_secs(10), self.child.wait()).await;
        }
    }

    pub fn last_words(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default().lines().last().unwrap_or_default().to_owned()
    }

    /// The CPU time of all its threads, in user and kernel mode, without that of its children.
    pub fn cpu(&self) -> Duration {
        // The threads' own counts are exact, but leave with them; the process's comes in 10 ms ticks.
        let living = sum_over_threads(&self.proc, "schedstat", nanoseconds_run);
        let stat = fs::read_to_string(self.proc.join("stat")).unwrap_or_default();
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        let ticks: u64 = fields.skip(11).take(2).filter_map(|field| field.parse::<u64>().ok()).sum();
        Duration::from_nanos(living).max(Duration::from_millis(ticks * 10))
    }

    /// The CPU time of the processes that it has launched and that still run.
    pub fn children_cpu(&self) -> Duration {
        let of_child =
            |pid: &str| sum_over_threads(&Path::new("/proc").join(pid), "schedstat", nanoseconds_run);
        let of_children = |pids: &str| Some(pids.split_whitespace().map(of_child).sum());
        Duration::from_nanos(sum_over_threads(&self.proc, "children", of_children))
    }

    /// How often its threads have gone to sleep, and so how often they have woken.
    pub fn wake_ups(&self) -> u64 {
        sum_over_threads(&self.proc, "status", |text| number_after("voluntary_ctxt_switches:", text))
    }

    /// Resident bytes, shared pages of the program included.
    pub fn memory(&self) -> u64 {
        self.status_bytes("VmRSS:")
    }

    /// Resident bytes that no other process can share: what one more gateway costs.
    pub fn private_memory(&self) -> u64 {
        self.status_bytes("RssAnon:")
    }

    pub fn peak_memory(&self) -> u64 {
        self.status_bytes("VmHWM:")
    }

    fn status_bytes(&self, key: &str) -> u64 {
        let status = fs::read_to_string(self.proc.join("status")).unwrap_or_default();
        number_after(key, &status).unwrap_or(0) * 1024
    }
}

pub fn sum_over_threads(proc: &Path, file: &str, read: impl Fn(&str) -> Option<u64>) -> u64 {
    let threads = fs::read_dir(proc.join("task")).into_iter().flatten().flatten();
    threads.filter_map(|thread| read(&fs::read_to_string(thread.path().join(file)).ok()?)).sum()
}

pub fn nanoseconds_run(schedstat: &str) -> Option<u64> {
    schedstat.split(' ').next()?.parse().ok()
}

pub fn number_after(key: &str, text: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}

/// A loopback address on which nothing listens yet.
pub fn free_address() -> Result<String> {
    Ok(std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string())
}
