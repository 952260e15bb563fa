//! What a search among 10,000 tools costs, beside a small call and FastMCP's search.

use std::time::{Duration, Instant};

use serde_json::json;
use tokio::process::Command;

use crate::{
    Options, Result,
    client::{Client, Endpoint},
    process::{Process, Scratch, free_address},
    programs::Programs,
    rows::{Era, SMALL},
    verdict,
};

pub const ROW: &str = "search-10000/http-http/old-old/1c";
const TOOLS: usize = 10_000;

/// A gateway with one client.
struct Run {
    process: Process,
    client: Client,
    serial: usize,
}

#[derive(Clone, Copy)]
enum Work {
    SmallCall,
    /// With the tool of this name.
    Search(&'static str),
}

pub async fn print_table(programs: &Programs, options: &Options) -> Result<()> {
    let (scratch, upstream) = (Scratch::new()?, free_address()?);
    let arguments = ["era=both".into(), format!("tools={TOOLS}"), format!("listen={upstream}")];
    let _mock = Process::listen(scratch.command(&programs.mock).args(arguments), &upstream).await?;
    let entry = json!({"type": "http", "url": format!("http://{upstream}/mcp")});
    scratch.write("mcp.json", json!({"mcpServers": {"mock": entry}}))?;
    let (rounds, length) = options.rounds();
    let length = length * rounds as u32;

    println!("| {ROW} | CPU µs | p50 ms | CPU target |\n| --- | --: | --: | --- |");
    let mut peer = None;
    if let Some(peers) = &programs.peers {
        let address = free_address()?;
        let mut command = scratch.command(peers.fastmcp.with_file_name("python"));
        command.arg(scratch.write("search.py", include_str!("search.py"))?).args(address.rsplit(':').take(1));
        let mut run = Run::start(command.env("FASTMCP_CHECK_FOR_UPDATES", "off"), &address).await?;
        let (cpu, p50) = run.measure(Work::Search("search_tools"), length).await?;
        println!("| FastMCP, a search | {cpu:.1} | {p50:.2} | |");
        peer = Some(cpu);
        run.process.end().await;
    }
    for binary in &programs.rollcall {
        let (address, mut command) = (free_address()?, scratch.command(binary));
        command.args(["serve", "mcp.json", "--search", "--listen", &address]);
        let mut run = Run::start(&mut command, &address).await?;
        let (cpu, p50) = run.measure(Work::Search("rollcall__search"), length).await?;
        let (call_cpu, call_p50) = run.measure(Work::SmallCall, length).await?;
        let compare = |ratio: f64, label, most: f64| {
            format!("{ratio:.4}× {label} (≤ {most:.2} {})", verdict(ratio, most))
        };
        let of_peer =
            peer.map(|peer| format!("; {}", compare(cpu / peer, "FastMCP", 0.1))).unwrap_or_default();
        println!("| rollcall, a small call | {call_cpu:.1} | {call_p50:.2} | |");
        println!(
            "| rollcall, a search | {cpu:.1} | {p50:.2} | {}{of_peer} |",
            compare(cpu / call_cpu, "a small call", 5.0)
        );
        run.process.end().await;
    }
    println!();
    Ok(())
}

impl Run {
    async fn start(command: &mut Command, address: &str) -> Result<Self> {
        let process = Process::listen(command, address).await?;
        let client = Endpoint::Http(format!("http://{address}/mcp").parse()?).client(Era::Old).await?;
        Ok(Self { process, client, serial: 0 })
    }

    /// The CPU microseconds and the median milliseconds of one request. The first, which builds the index, is left out.
    async fn measure(&mut self, work: Work, length: Duration) -> Result<(f64, f64)> {
        self.perform(work).await?;
        let (cpu, end, mut latencies) = (self.process.cpu(), Instant::now() + length, Vec::new());
        while latencies.len() < 3 || Instant::now() < end {
            let start = Instant::now();
            self.perform(work).await?;
            latencies.push(start.elapsed());
        }
        latencies.sort_unstable();
        let cpu = self.process.cpu().saturating_sub(cpu).as_secs_f64() * 1e6 / latencies.len() as f64;
        Ok((cpu, latencies[latencies.len() / 2].as_secs_f64() * 1e3))
    }

    async fn perform(&mut self, work: Work) -> Result<()> {
        let Work::Search(tool) = work else { return self.client.perform(SMALL, "mock__blob").await };
        self.serial += 1;
        // Every word but the number is in nearly every tool, which is the most work for an index.
        let wanted = 200 + self.serial % (TOOLS - 200);
        let params =
            format!(r#""name":"{tool}","arguments":{{"query":"search the records of collection {wanted}"}}"#);
        let found = self.client.request("tools/call", Some(tool), &params).await?;
        match found.text().contains(&format!("tool_{wanted}\"")) {
            true => Ok(()),
            false => Err(format!("tool_{wanted} was not found: {:.120}", found.text()).into()),
        }
    }
}
