//! Three windows on fifteen real servers, of which they call five: `wrap --shared` beside a direct set-up.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;

use crate::{
    Figure, Result,
    client::{Client, Endpoint},
    megabytes,
    process::{Process, Scratch, nanoseconds_run, number_after, sum_over_threads},
    programs::run,
    rows::Era,
    verdict,
    work::SMALL,
};

const NPM: &str = "\
    @modelcontextprotocol/server-brave-search@0.6.2 @modelcontextprotocol/server-everything@2026.8.31 \
    @modelcontextprotocol/server-filesystem@2026.8.31 @modelcontextprotocol/server-github@2025.4.8 \
    @modelcontextprotocol/server-gitlab@2025.4.25 @modelcontextprotocol/server-memory@2026.8.31 \
    @modelcontextprotocol/server-postgres@0.6.2 @modelcontextprotocol/server-sequential-thinking@2026.8.31 \
    @modelcontextprotocol/server-slack@2025.4.25 @notionhq/notion-mcp-server@2.5.2 @playwright/mcp@0.0.88 \
    @upstash/context7-mcp@4.7.1";
const PYPI: &str =
    "mcp==2.4.1 mcp-server-fetch==2026.10.24 mcp-server-git==2026.10.19 mcp-server-time==2026.10.19";

/// Each server's command line. Those that are called come first, in the order of [`CALLS`].
const SERVERS: [&str; 15] = [
    "mcp-server-filesystem .",
    "mcp-server-memory",
    "mcp-server-everything",
    "mcp-server-git",
    "mcp-server-time",
    "mcp-server-fetch",
    "mcp-server-github",
    "mcp-server-gitlab",
    "mcp-server-slack",
    "mcp-server-brave-search",
    "mcp-server-postgres postgresql://localhost/none",
    "mcp-server-sequential-thinking",
    "notion-mcp-server",
    "context7-mcp",
    "playwright-mcp",
];
/// Each tool, its arguments, and a part of its result.
const CALLS: [(&str, &str, &str); 5] = [
    ("list_allowed_directories", "{}", "Allowed"),
    ("read_graph", "{}", "entities"),
    ("echo", r#"{"message":"hello"}"#, "hello"),
    ("git_status", r#"{"repo_path":"."}"#, "branch"),
    ("get_current_time", r#"{"timezone":"UTC"}"#, "UTC"),
];
/// Without these, some of the servers exit.
const TOKENS: [&str; 4] =
    ["GITLAB_PERSONAL_ACCESS_TOKEN", "SLACK_BOT_TOKEN", "SLACK_TEAM_ID", "BRAVE_API_KEY"];

const ROUNDS: usize = 5;
const CALLS_IN_A_ROUND: u32 = 4000;

/// The windows, and how their entries are written.
#[derive(Clone, Copy, PartialEq)]
pub enum Case {
    /// They have equal environments, and start npm's servers with `npx`, as those servers' manuals say.
    Alike,
    /// Each has its own value of a variable, so none can share.
    Unlike,
    /// They are alike, and name each server's own program, which spares a direct set-up an `npx` for each.
    WithoutNpx,
}

/// How the windows of one measurement start their servers.
struct SetUp<'a> {
    scratch: Scratch,
    servers: &'a Path,
    /// None for a direct set-up.
    rollcall: Option<&'a Path>,
    case: Case,
}

/// A window's processes, each with its client.
type Window = Vec<(Process, Client)>;

/// The memory of three windows, and the time to the second one's tools.
pub async fn windows(rollcall: &Path, case: Case) -> Result<Figure> {
    let servers = &install()?;
    let set_up = |rollcall| Scratch::new().map(|scratch| SetUp { scratch, servers, rollcall, case });
    let (direct_memory, direct_time) = set_up(None)?.measure().await?;
    let (memory, time) = set_up(Some(rollcall))?.measure().await?;
    let (of_memory, of_time) = (memory / direct_memory, time / direct_time);
    let goal = |ratio, most| {
        if case == Case::Alike {
            format!(" (at most {most}: {})", verdict(ratio, most))
        } else {
            String::new()
        }
    };
    Ok((
        format!("{memory:.0} MB; a second window has its tools in {time:.0} ms"),
        format!(
            "{of_memory:.3} of a direct set-up's {direct_memory:.0} MB{}; {of_time:.3} of its {direct_time:.0} ms{}",
            goal(of_memory, 0.2),
            goal(of_time, 0.05)
        ),
    ))
}

/// The CPU time of a small call through a shared process.
pub async fn call(rollcall: &Path, mock: &Path) -> Result<Figure> {
    let [plain, shared] = cpu_of_a_call(rollcall, mock).await?;
    let ratio = shared / plain;
    Ok((
        format!("{shared:.1} µs of CPU in the wrapper and the hub"),
        format!("{ratio:.2} times a plain wrapper's {plain:.1} µs (at most 2.5: {})", verdict(ratio, 2.5)),
    ))
}

impl SetUp<'_> {
    /// The megabytes of three windows, and the second's milliseconds to its tools.
    async fn measure(&self) -> Result<(f64, f64)> {
        let variants = if self.case == Case::Unlike { ["a", "b", "c"] } else { ["a"; 3] };
        symlink(self.servers.join("node_modules"), self.scratch.path().join("node_modules"))?;
        run(Command::new("git").args(["init", "--quiet"]).arg(self.scratch.path()))?;
        if self.rollcall.is_some() {
            // Yesterday's window, which left the lists behind.
            for (process, _) in self.open(variants[0]).await? {
                process.end().await;
            }
            self.ended().await?;
        }
        let (mut windows, mut times) = (Vec::new(), Vec::new());
        for variant in variants {
            let start = Instant::now();
            let mut window = self.open(variant).await?;
            times.push(start.elapsed());
            for ((_, client), (tool, arguments, part)) in window.iter_mut().zip(CALLS) {
                let params = format!(r#""name":"{tool}","arguments":{arguments}"#);
                let result = client.request("tools/call", Some(tool), &params).await?;
                if !result.text().contains(part) {
                    return Err(format!("{tool} answered {:.200}", result.text()).into());
                }
            }
            windows.push(window);
        }
        let memory = processes_of(&self.scratch).map(|it| kilobytes(&it) * 1024).sum();
        drop(windows);
        self.ended().await?;
        Ok((megabytes(memory), times[1].as_secs_f64() * 1e3))
    }

    /// Starts all servers at once, as agents do, and waits for their tools.
    async fn open(&self, variant: &str) -> Result<Window> {
        let folders = ["node_modules/.bin", "venv/bin"].map(|folder| self.servers.join(folder));
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = &env::join_paths(folders.into_iter().chain(env::split_paths(&inherited)))?;
        try_join_all(SERVERS.map(async |line| {
            let mut words: Vec<_> = line.split(' ').collect();
            let name = words[0];
            if self.case != Case::WithoutNpx && self.servers.join("node_modules/.bin").join(name).exists() {
                words.splice(..0, ["npx", "--offline", "--no-update-notifier"]);
            }
            let mut command = self.scratch.command(self.rollcall.unwrap_or(words[0].as_ref()));
            match self.rollcall {
                Some(_) => command.args(["wrap", "--name", name, "--shared", "--"]).args(&words),
                None => command.args(&words[1..]),
            };
            command
                .env("PATH", path)
                .env("VARIANT", variant)
                .envs(TOKENS.map(|name| (name, "unused-0123456789")));
            let mut process = Process::spawn(&mut command)?;
            let mut client = Endpoint::stdio(&mut process)?.client(Era::Old).await?;
            if client.request("tools/list", None, "").await?.tools.is_empty() {
                return Err(format!("{line} has no tools: {}", process.last_words()).into());
            }
            Ok((process, client))
        }))
        .await
    }

    /// Waits for the hubs and the servers to end, which are no children of ours and so give no event.
    async fn ended(&self) -> Result<()> {
        for _ in 0..300 {
            if processes_of(&self.scratch).next().is_none() {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Err("a process has outlasted its windows".into())
    }
}

/// The median microseconds that rollcall's processes spend on a small call: a plain wrapper, and a shared one with its hub.
async fn cpu_of_a_call(rollcall: &Path, mock: &Path) -> Result<[f64; 2]> {
    let mut wrappers = Vec::new();
    for flags in [&["--"][..], &["--shared", "--"]] {
        let scratch = Scratch::new()?;
        let mut process =
            Process::spawn(scratch.command(rollcall).args(["wrap", "--name", "mock"]).args(flags).arg(mock))?;
        let mut client = Endpoint::stdio(&mut process)?.client(Era::Old).await?;
        client.perform(SMALL, "blob").await?;
        wrappers.push((process, client, scratch, Vec::new()));
    }
    let rollcall = fs::canonicalize(rollcall)?;
    for _ in 0..ROUNDS {
        for (_, client, scratch, rounds) in &mut wrappers {
            let is_rollcall =
                |process: &PathBuf| fs::read_link(process.join("exe")).is_ok_and(|it| it == rollcall);
            let run_time = |process: PathBuf| sum_over_threads(&process, "schedstat", nanoseconds_run);
            let cpu = || Duration::from_nanos(processes_of(scratch).filter(is_rollcall).map(run_time).sum());
            let before = cpu();
            for _ in 0..CALLS_IN_A_ROUND {
                client.perform(SMALL, "blob").await?;
            }
            rounds.push(cpu().saturating_sub(before) / CALLS_IN_A_ROUND);
            rounds.sort();
        }
    }
    Ok([0, 1].map(|at| wrappers[at].3[ROUNDS / 2].as_secs_f64() * 1e6))
}

/// The folders under `/proc` of the processes that work in `scratch`, and of their children, such as watchdogs.
fn processes_of(scratch: &Scratch) -> impl Iterator<Item = PathBuf> {
    let works_here = |process: &Path| fs::read_link(process.join("cwd")).is_ok_and(|it| it == scratch.path());
    let parent =
        |process: &Path| Some(Path::new("/proc").join(number(&process.join("status"), "PPid:")?.to_string()));
    let all = fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path());
    all.filter(move |it| works_here(it) || parent(it).is_some_and(|parent| works_here(&parent)))
}

/// The proportional set size, which divides each page among the processes that share it.
fn kilobytes(process: &Path) -> u64 {
    number(&process.join("smaps_rollup"), "Pss:").unwrap_or(0)
}

fn number(file: &Path, key: &str) -> Option<u64> {
    number_after(key, &fs::read_to_string(file).ok()?)
}

/// Installs the servers once, beside the other programs that are measured.
fn install() -> Result<PathBuf> {
    let exe = env::current_exe()?;
    let folder =
        exe.ancestors().nth(2).ok_or("the benchmark is not in a target folder")?.join("bench/servers");
    let (record, wanted) = (folder.join("installed"), format!("{NPM} {PYPI}"));
    if fs::read_to_string(&record).ok().as_ref() != Some(&wanted) {
        let npm = ["install", "--silent", "--ignore-scripts", "--prefix"];
        run(Command::new("npm").args(npm).arg(&folder).args(NPM.split(' ')))?;
        run(Command::new("python3").args(["-m", "venv"]).arg(folder.join("venv")))?;
        run(Command::new(folder.join("venv/bin/pip")).args(["install", "--quiet"]).args(PYPI.split(' ')))?;
        fs::write(record, wanted)?;
    }
    Ok(folder)
}
