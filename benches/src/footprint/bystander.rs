//! How long a client's small calls to a sound server can take while another party misbehaves.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;
use http_body_util::BodyExt;
use hyper::{Response, body::Incoming};
use serde_json::{Value, json};
use tokio::{runtime, task::spawn_blocking, time::sleep};

use super::{Bench, noisy_server};
use crate::{
    Figure, Result,
    client::{Client, Endpoint},
    megabytes,
    rows::Era,
    verdict,
    work::SMALL,
};

/// The bystander pauses between calls, so that it leaves the cores to the others.
const PAUSE: Duration = Duration::from_millis(2);

impl Bench<'_> {
    pub async fn bystander(&self, name: &str) -> Result<Figure> {
        let noisy = noisy_server::start(name.ends_with("gzip-comments")).await?;
        let ledger = self.scratch.path().join("ledger");
        let servers = json!({
            "calm": {"command": self.mock},
            "rowdy": {"command": self.mock, "args": [format!("ledger={}", ledger.display())]},
            "noisy": {"url": format!("{}/mcp", noisy.url), "protocol": "2025-11-25"},
        });
        self.scratch.write("mcp.json", json!({"mcpServers": servers}))?;
        let (gateway, endpoint) = self.listen().await?;
        let mut other = endpoint.client(Era::Old).await?;
        other.perform(SMALL, "calm__blob").await?;

        let is_over = Arc::new(AtomicBool::new(false));
        let bystander = spawn_blocking({
            let (endpoint, is_over) = (endpoint.clone(), is_over.clone());
            move || {
                runtime::Builder::new_current_thread()
                    .enable_all()
                    .build()?
                    .block_on(worst_wait(endpoint, &is_over))
            }
        });
        let outcome = match name.trim_start_matches("bystander/") {
            "crash" => {
                crash(&other, || fs::read_to_string(&ledger).unwrap_or_default().lines().count()).await
            }
            "slow-readers" => slow_readers(&other).await,
            "large-results" => large_results(&other).await,
            "huge-batch" => huge_batch(&other).await,
            "large-sessions" => large_sessions(&endpoint).await,
            _ => noise(&mut other).await,
        };
        is_over.store(true, Ordering::Relaxed);
        let (outcome, worst) = (outcome?, bystander.await??.as_secs_f64() * 1e3);
        let peak = megabytes(gateway.peak_memory());
        gateway.end().await;
        Ok((
            format!("{worst:.0} ms; peak {peak:.0} MB; {outcome}"),
            format!("≤ 100 ms {}", verdict(worst, 100.0)),
        ))
    }
}

async fn worst_wait(endpoint: Endpoint, is_over: &AtomicBool) -> Result<Duration> {
    let (mut client, mut worst) = (endpoint.client(Era::Old).await?, Duration::ZERO);
    while !is_over.load(Ordering::Relaxed) {
        let start = Instant::now();
        client.perform(SMALL, "calm__blob").await?;
        worst = worst.max(start.elapsed());
        sleep(PAUSE).await;
    }
    Ok(worst)
}

async fn crash(client: &Client, arrived: impl Fn() -> usize) -> Result<String> {
    const CALLS: usize = 1000;
    let held = try_join_all(
        (0..CALLS).map(async |n| length(call(client, n, "rowdy__hold", json!({"n": n})).await?).await),
    );
    let exit = async {
        // The ledger is a file, which announces no change.
        while arrived() < CALLS {
            sleep(Duration::from_millis(10)).await;
        }
        let stderr: String =
            (0..1000).map(|n| format!("    at handler{n} (/srv/app/dist/index.js:{n}:17)\n")).collect();
        length(call(client, CALLS, "rowdy__exit", json!({"stderr": stderr, "code": 1})).await?).await
    };
    tokio::try_join!(held, exit)?;
    Ok(format!("{CALLS} calls failed"))
}

async fn slow_readers(client: &Client) -> Result<String> {
    let unread = try_join_all((0..30).map(|n| blob(client, n, 60_000_000))).await?;
    tally(try_join_all(unread.into_iter().map(length)).await?, 60_000_000)
}

async fn large_results(client: &Client) -> Result<String> {
    tally(
        try_join_all((0..40).map(async |n| length(blob(client, n, 8_000_000).await?).await)).await?,
        8_000_000,
    )
}

async fn huge_batch(client: &Client) -> Result<String> {
    let response = client.post(format!("[{}1]", "1,".repeat(30_000_000))).await?;
    Ok(format!("answered {}", response.status().as_u16()))
}

async fn large_sessions(endpoint: &Endpoint) -> Result<String> {
    let client = json!({"name": "bench", "version": "1", "description": "x".repeat(500_000)});
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    let hello = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}).to_string();
    let (stranger, mut opened) = (endpoint.connect(Era::Old).await?, 0);
    for _ in 0..500 {
        opened += usize::from(stranger.post(hello.clone()).await?.headers().contains_key("mcp-session-id"));
    }
    Ok(format!("{opened} sessions"))
}

async fn noise(client: &mut Client) -> Result<String> {
    let start = Instant::now();
    length(call(client, 0, "noisy__noise", json!({})).await?).await?;
    Ok(format!("the call took {:.1} s", start.elapsed().as_secs_f64()))
}

async fn blob(client: &Client, id: usize, bytes: usize) -> Result<Response<Incoming>> {
    call(client, id, "rowdy__blob", json!({"bytes": bytes, "n": id})).await
}

async fn call(client: &Client, id: usize, tool: &str, arguments: Value) -> Result<Response<Incoming>> {
    let params = json!({"name": tool, "arguments": arguments});
    client
        .post(json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).to_string())
        .await
}

/// Reads an answer and keeps none of it.
async fn length(response: Response<Incoming>) -> Result<usize> {
    let (mut body, mut length) = (response.into_body(), 0);
    while let Some(frame) = body.frame().await {
        length += frame?.data_ref().map_or(0, |data| data.len());
    }
    Ok(length)
}

fn tally(lengths: Vec<usize>, whole: usize) -> Result<String> {
    match lengths.iter().filter(|length| **length >= whole).count() {
        0 => Err("no result came whole".into()),
        served => Ok(format!("{served} of {} served", lengths.len())),
    }
}
