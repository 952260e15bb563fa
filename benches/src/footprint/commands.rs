//! What the commands, the page and a reload take, with 5 servers and with 50.

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use http_body_util::BodyExt;
use hyper::Uri;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{Bench, HOOK_EVENT, median_ms, time_to_exit};
use crate::{
    Figure, Result,
    client::{self, Client},
    process::Process,
    rows::Era,
    work::SMALL,
};

const TOOLS: &str = "tools=30";
/// What the page fetches when it is opened.
const PAGE_PARTS: [&str; 4] = ["/v1/status", "/v1/tools", "/v1/sessions", "/v1/waterfall"];

impl Bench<'_> {
    /// A command, or the page, that asks running wrappers.
    pub async fn among_wrappers(&self, what: &str) -> Result<Figure> {
        at_both_sizes("wrappers", async |count| {
            let wrappers =
                try_join_all((0..count).map(async |n| self.wrapper(&format!("s{n}")).await)).await?;
            let millis = match what {
                "page" => self.page().await,
                "hook" => self.time_command(&["hook", "claude-code"], HOOK_EVENT).await,
                "search" => self.time_command(&["tools", "--search", "records"], "").await,
                command => self.time_command(&[command], "").await,
            };
            for (wrapper, _) in wrappers {
                wrapper.end().await;
            }
            millis
        })
        .await
    }

    /// A command that launches the servers of a file.
    pub async fn with_file(&self, command: &str) -> Result<Figure> {
        at_both_sizes("servers", async |count| {
            self.configure(count, &[TOOLS])?;
            self.time_command(&[command, "mcp.json"], "").await
        })
        .await
    }

    /// The gateway's CPU time from an edit that renames one server until its tools can be called.
    pub async fn reload(&self) -> Result<Figure> {
        at_both_sizes("servers, in CPU time", async |count| {
            let (gateway, endpoint) = self.serve(count, 30).await?;
            let mut client = endpoint.client(Era::Old).await?;
            let (mut changes, mut costs) = (client.listen().await?, Vec::new());
            for edit in 0..5 {
                let (renamed, before) = (format!("renamed{edit}"), gateway.cpu());
                let names = (1..count).map(|n| format!("s{n}")).chain([renamed.clone()]);
                let entry = json!({"command": self.mock, "args": [TOOLS]});
                let servers: Value = names.map(|name| (name, entry.clone())).collect();
                self.scratch.write("mcp.json", json!({"mcpServers": servers}))?;
                while client.perform(SMALL, &format!("{renamed}__blob")).await.is_err() {
                    let change = tokio::time::timeout(client::PATIENCE, changes.frame()).await?;
                    change.ok_or("the stream has ended")??;
                }
                costs.push(gateway.cpu().saturating_sub(before));
            }
            gateway.end().await;
            Ok(median_ms(costs))
        })
        .await
    }

    /// A wrapper with its agent, which has listed the tools and made a hundred calls.
    pub async fn wrapper(&self, name: &str) -> Result<(Process, Client)> {
        let mut command = self.command(&["wrap", "--name", name, "--"]);
        let mut wrapper = Process::spawn(command.arg(self.mock).arg(TOOLS))?;
        let mut agent = client::Endpoint::stdio(&mut wrapper)?.client(Era::Old).await?;
        let task = SMALL.with_tool(&agent.find_tool().await?);
        for _ in 0..100 {
            task.perform(&mut agent).await?;
        }
        Ok((wrapper, agent))
    }

    async fn page(&self) -> Result<f64> {
        let mut page = Process::spawn(&mut self.command(&["ui"]))?;
        let mut lines = BufReader::new(page.child.stdout.take().ok_or("no pipe")?).lines();
        let address = lines.next_line().await?.ok_or("the page has no address")?;
        let (origin, token) = address.split_once("/?token=").ok_or("the address has no token")?;
        median_of_runs(async || {
            let start = Instant::now();
            let fetch = async |path| client::get(&format!("{origin}{path}").parse::<Uri>()?, token).await;
            try_join_all(PAGE_PARTS.map(fetch)).await?;
            Ok(start.elapsed())
        })
        .await
    }

    async fn time_command(&self, args: &[&str], input: &str) -> Result<f64> {
        median_of_runs(async || time_to_exit(&mut self.command(args), input).await).await
    }
}

async fn at_both_sizes(of: &str, millis: impl AsyncFn(usize) -> Result<f64>) -> Result<Figure> {
    let (few, many) = (millis(5).await?, millis(50).await?);
    Ok((format!("{few:.1} ms with 5 and {many:.1} ms with 50 {of}"), String::new()))
}

async fn median_of_runs(run: impl AsyncFn() -> Result<Duration>) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..11 {
        times.push(run().await?);
    }
    Ok(median_ms(times))
}
