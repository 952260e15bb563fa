//! What a search among 10,000 tools costs, beside a small call and FastMCP's search.

use std::time::{Duration, Instant};

use serde_json::json;
use tokio::process::Command;

use super::Bench;
use crate::{
    Figure, Result,
    client::{Client, Endpoint},
    process::{Process, free_address},
    rows::Era,
    verdict,
    work::SMALL,
};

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

impl Bench<'_> {
    pub async fn search(&self) -> Result<Figure> {
        let (scratch, upstream) = (&self.scratch, free_address()?);
        let arguments = ["era=both".into(), format!("tools={TOOLS}"), format!("listen={upstream}")];
        let _mock = Process::listen(scratch.command(self.mock).args(arguments), &upstream).await?;
        let entry = json!({"type": "http", "url": format!("http://{upstream}/mcp")});
        scratch.write("mcp.json", json!({"mcpServers": {"mock": entry}}))?;
        let length = Duration::from_secs(if self.quick { 1 } else { 3 });

        let address = free_address()?;
        let mut command = self.command(&["serve", "mcp.json", "--search", "--listen", &address]);
        let mut run = Run::start(&mut command, &address).await?;
        let cpu = run.measure(Work::Search("rollcall__search"), length).await?;
        let calls = cpu / run.measure(Work::SmallCall, length).await?;
        let mut standing = format!("{calls:.2}× a small call (≤ 5.00 {})", verdict(calls, 5.0));
        run.process.end().await;

        if let Some(peers) = self.peers {
            let address = free_address()?;
            let mut command = scratch.command(peers.fastmcp.with_file_name("python"));
            command
                .arg(scratch.write("search.py", include_str!("search.py"))?)
                .args(address.rsplit(':').take(1));
            let mut run = Run::start(command.env("FASTMCP_CHECK_FOR_UPDATES", "off"), &address).await?;
            let peer = run.measure(Work::Search("search_tools"), length).await?;
            standing +=
                &format!("; FastMCP takes {:.0} ms (≤ 0.10× {})", peer / 1e3, verdict(cpu / peer, 0.1));
            run.process.end().await;
        }
        Ok((format!("{cpu:.1} µs"), standing))
    }
}

impl Run {
    async fn start(command: &mut Command, address: &str) -> Result<Self> {
        let process = Process::listen(command, address).await?;
        let client = Endpoint::http(address)?.client(Era::Old).await?;
        Ok(Self { process, client, serial: 0 })
    }

    /// The CPU microseconds of one request. The first, which builds the index, is left out.
    async fn measure(&mut self, work: Work, length: Duration) -> Result<f64> {
        self.perform(work).await?;
        let (cpu, end, mut count) = (self.process.cpu(), Instant::now() + length, 0);
        while count < 3 || Instant::now() < end {
            self.perform(work).await?;
            count += 1;
        }
        Ok(self.process.cpu().saturating_sub(cpu).as_secs_f64() * 1e6 / f64::from(count))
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
