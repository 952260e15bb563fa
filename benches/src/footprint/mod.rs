//! What rollcall costs apart from requests: memory, start-up, commands, idling, scale, and what one
//! party can do to another.

mod bystander;
mod commands;
mod history;
mod noisy_server;
mod scale;
mod search;

use std::{
    path::Path,
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command, time::sleep};

use crate::{
    Figure, Result,
    client::Endpoint,
    contender::{Contender, Started, Upstream},
    megabytes,
    process::{Process, Scratch, free_address},
    programs::{Peers, Programs},
    relay::load,
    rows::{Era, Row, Setup, Transport},
    sharing::{self, Case},
    verdict,
    work::{HUGE, SMALL, Work},
};

pub const MEASURES: &[&str] = &[
    "search/10000-tools",
    "memory/wrapper",
    "memory/idle",
    "memory/256-connections",
    "memory/10MB-from-http",
    "memory/10MB-from-stdio",
    "start/one-server",
    "start/ten-known-servers",
    "start/status",
    "start/hook",
    "wrappers/status",
    "wrappers/hook",
    "wrappers/tools",
    "wrappers/search",
    "wrappers/calls",
    "wrappers/page",
    "sharing/like-windows",
    "sharing/unlike-windows",
    "sharing/without-npx",
    "sharing/call",
    "file/tools",
    "file/lock",
    "file/reload",
    "history/1000000-calls",
    "open/200-instant-servers",
    "open/200-slow-servers",
    "idle/wake-ups",
    "scale/first-start",
    "scale/second-start",
    "scale/all-calling",
    "bystander/crash",
    "bystander/slow-readers",
    "bystander/large-results",
    "bystander/huge-batch",
    "bystander/large-sessions",
    "bystander/gzip-comments",
    "bystander/huge-log",
];

const HOOK_EVENT: &str = r#"{"session_id":"bench","hook_event_name":"UserPromptSubmit","prompt":"go on"}"#;

struct Bench<'a> {
    rollcall: &'a Path,
    mock: &'a Path,
    peers: Option<&'a Peers>,
    scratch: Scratch,
    quick: bool,
}

/// Returns each measure's figure.
pub async fn print_table(
    measures: &[&str],
    programs: &Programs,
    quick: bool,
) -> Result<Vec<(String, Figure)>> {
    let (mock, peers, mut figures) = (&programs.mock, programs.peers.as_ref(), Vec::new());
    let line =
        |name: &str, (figure, target): (&str, &str)| println!("| {name:24} | {figure:60} | {target} |");
    line("measure", ("rollcall", "target"));
    line("---", ("---", "---"));
    for name in measures {
        for rollcall in &programs.rollcall {
            let bench = Bench { rollcall, mock, peers, scratch: Scratch::new()?, quick };
            let (figure, target) =
                bench.measure(name).await.unwrap_or_else(|error| (format!("failed: {error}"), String::new()));
            line(name, (&figure, &target));
            figures.push((name.to_string(), (figure, target)));
        }
    }
    println!();
    Ok(figures)
}

impl Bench<'_> {
    async fn measure(&self, name: &str) -> Result<Figure> {
        match name {
            "search/10000-tools" => self.search().await,
            "sharing/like-windows" => sharing::windows(self.rollcall, Case::Alike).await,
            "sharing/unlike-windows" => sharing::windows(self.rollcall, Case::Unlike).await,
            "sharing/without-npx" => sharing::windows(self.rollcall, Case::WithoutNpx).await,
            "sharing/call" => sharing::call(self.rollcall, self.mock).await,
            "memory/wrapper" => {
                Ok(memory_figure(self.wrapper("mock").await?.0.private_memory(), "private", 1.5))
            }
            "memory/idle" => Ok(memory_figure(self.serve(10, 20).await?.0.private_memory(), "private", 4.0)),
            "memory/256-connections" => self.many_connections().await,
            "memory/10MB-from-http" => self.huge_result(Transport::Http).await,
            "memory/10MB-from-stdio" => self.huge_result(Transport::Stdio).await,
            "start/one-server" => self.first_answer(1, false).await,
            "start/ten-known-servers" => self.first_answer(10, true).await,
            "start/status" => self.short_command(&["status"], "").await,
            "start/hook" => self.short_command(&["hook", "claude-code"], HOOK_EVENT).await,
            _ if let Some(what) = name.strip_prefix("wrappers/") => self.among_wrappers(what).await,
            "file/tools" => self.with_file("tools").await,
            "file/lock" => self.with_file("lock").await,
            "file/reload" => self.reload().await,
            "history/1000000-calls" => self.summary().await,
            "open/200-instant-servers" => self.open(0).await,
            "open/200-slow-servers" => self.open(1000).await,
            "idle/wake-ups" => self.wake_ups().await,
            "scale/first-start" => self.scale(false).await,
            "scale/second-start" => self.scale(true).await,
            "scale/all-calling" => self.busy_crowd().await,
            _ => self.bystander(name).await,
        }
    }

    async fn many_connections(&self) -> Result<Figure> {
        let (_upstream, started) = self.relay(Transport::Http).await?;
        load(
            &mut started.endpoint.clients(Era::Old, 256).await?,
            &SMALL.with_tool("mock__blob"),
            Duration::from_secs(2),
        )
        .await?;
        Ok(memory_figure(started.processes[0].peak_memory(), "resident", 25.0))
    }

    async fn huge_result(&self, back: Transport) -> Result<Figure> {
        let (_upstream, started) = self.relay(back).await?;
        let gateway = &started.processes[0];
        let mut client = started.endpoint.client(Era::Old).await?;
        client.perform(SMALL, "mock__blob").await?;
        let before = gateway.memory();
        // An allocator may treat the second large block differently from the first.
        for work in [HUGE, HUGE, HUGE, SMALL] {
            client.perform(work, "mock__blob").await?;
        }
        let [added, kept] =
            [gateway.peak_memory(), gateway.memory()].map(|now| megabytes(now.saturating_sub(before)));
        let target = format!("≤ 25 MB {}; ≤ 2 MB {}", verdict(added, 25.0), verdict(kept, 2.0));
        Ok((format!("adds {added:.1} MB; keeps {kept:.1} MB"), target))
    }

    /// From launching `serve` on stdio to the answer to `initialize`.
    async fn first_answer(&self, servers: usize, known: bool) -> Result<Figure> {
        self.configure(servers, &["tools=20"])?;
        if known {
            self.serve(servers, 20).await?.0.end().await;
        }
        self.beside_nothing(async || {
            let mut command = self.command(&["serve", "mcp.json"]);
            let fresh = Scratch::new()?;
            if !known {
                command.env("XDG_STATE_HOME", fresh.path());
            }
            let start = Instant::now();
            let mut process = Process::spawn(&mut command)?;
            let _client = Endpoint::stdio(&mut process)?.client(Era::Old).await?;
            let time = start.elapsed();
            process.end().await;
            Ok(time)
        })
        .await
    }

    /// A command that speaks to a running gateway.
    async fn short_command(&self, args: &[&str], input: &str) -> Result<Figure> {
        let _gateway = self.serve(10, 20).await?;
        self.beside_nothing(async || time_to_exit(&mut self.command(args), input).await).await
    }

    /// The median of many runs, in turns with a process that does nothing.
    async fn beside_nothing(&self, run: impl AsyncFn() -> Result<Duration>) -> Result<Figure> {
        let (mut own, mut nothing) = (Vec::new(), Vec::new());
        for _ in 0..if self.quick { 11 } else { 41 } {
            own.push(run().await?);
            nothing.push(time_to_exit(&mut self.scratch.command("true"), "").await?);
        }
        let (own, nothing) = (median_ms(own), median_ms(nothing));
        let most = f64::max(10.0, 5.0 * nothing);
        Ok((
            format!("{own:.1} ms; `true` takes {nothing:.1} ms"),
            format!("≤ {most:.0} ms {}", verdict(own, most)),
        ))
    }

    /// `open`, in turns with a bare client that launches the same servers and asks them the same.
    async fn open(&self, delay_ms: u64) -> Result<Figure> {
        let args = ["tools=20", &format!("delay_ms={delay_ms}")];
        self.configure(200, &args)?;
        let (mut own, mut bare) = (Vec::new(), Vec::new());
        for _ in 0..if self.quick { 3 } else { 7 } {
            own.push(time_to_exit(&mut self.command(&["open", "mcp.json", "--json"]), "").await?);
            let start = Instant::now();
            try_join_all((0..200).map(|_| self.open_bare(&args))).await?;
            bare.push(start.elapsed());
        }
        let (own, bare) = (median_ms(own), median_ms(bare));
        let figure = format!("{own:.0} ms; a bare client takes {bare:.0} ms: {:.2}×", own / bare);
        Ok((figure, format!("≤ 1.10× {}", verdict(own / bare, 1.1))))
    }

    async fn open_bare(&self, args: &[&str]) -> Result<()> {
        let mut process = Process::spawn(self.scratch.command(self.mock).args(args))?;
        let mut client = Endpoint::stdio(&mut process)?.client(Era::Old).await?;
        for list in ["tools/list", "resources/list", "resources/templates/list", "prompts/list"] {
            client.request(list, None, "").await?;
        }
        drop(client);
        process.child.wait().await?;
        Ok(())
    }

    /// Counted after the threads that helped at the start have left, and before the first heartbeat.
    async fn wake_ups(&self) -> Result<Figure> {
        let (gateway, endpoint) = self.serve(10, 20).await?;
        let mut client = endpoint.client(Era::Old).await?;
        client.perform(SMALL, "s0__blob").await?;
        let _stream = client.listen().await?;
        sleep(Duration::from_secs(12)).await;
        let (before, seconds) = (gateway.wake_ups(), if self.quick { 3 } else { 15 });
        sleep(Duration::from_secs(seconds)).await;
        let count = gateway.wake_ups().saturating_sub(before);
        Ok((
            format!("{count} in {seconds} s, with ten servers and a listening client"),
            format!("none {}", verdict(count as f64, 0.0)),
        ))
    }

    /// rollcall on HTTP, once it lists the tools of all its launched servers.
    async fn serve(&self, servers: usize, tools: usize) -> Result<(Process, Endpoint)> {
        self.configure(servers, &[&format!("tools={tools}")])?;
        let (gateway, endpoint) = self.listen().await?;
        endpoint.client(Era::Old).await?.perform(Work::List(servers * tools), "").await?;
        Ok((gateway, endpoint))
    }

    /// rollcall on HTTP, with the config that has been written.
    async fn listen(&self) -> Result<(Process, Endpoint)> {
        let address = free_address()?;
        let gateway =
            Process::listen(&mut self.command(&["serve", "mcp.json", "--listen", &address]), &address)
                .await?;
        Ok((gateway, Endpoint::http(&address)?))
    }

    /// rollcall on HTTP, in front of one server.
    async fn relay(&self, back: Transport) -> Result<(Upstream, Started)> {
        let row = Row { back, ..crate::rows::all()[0] };
        let upstream = Upstream::start(&row, self.mock, false).await?;
        let started = Contender::Rollcall(self.rollcall, Setup::Plain).start(&row, &upstream).await?;
        Ok((upstream, started))
    }

    fn configure(&self, servers: usize, args: &[&str]) -> Result<()> {
        let servers: Value =
            (0..servers).map(|n| (format!("s{n}"), json!({"command": self.mock, "args": args}))).collect();
        self.scratch.write("mcp.json", json!({"mcpServers": servers})).map(drop)
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.scratch.command(self.rollcall);
        command.args(args);
        command
    }
}

async fn time_to_exit(command: &mut Command, input: &str) -> Result<Duration> {
    let start = Instant::now();
    let mut child = command.stderr(std::process::Stdio::piped()).spawn()?;
    child.stdin.take().ok_or("no stdin")?.write_all(input.as_bytes()).await?;
    let output = child.wait_with_output().await?;
    if !output.status.success() {
        return Err(format!("{}: {:.200}", output.status, String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(start.elapsed())
}

fn median_ms(mut times: Vec<Duration>) -> f64 {
    times.sort_unstable();
    times[times.len() / 2].as_secs_f64() * 1e3
}

fn memory_figure(bytes: u64, kind: &str, most: f64) -> Figure {
    let figure = megabytes(bytes);
    (format!("{figure:.1} MB {kind}"), format!("≤ {most} MB {}", verdict(figure, most)))
}
