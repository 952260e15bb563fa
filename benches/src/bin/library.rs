//! What a call costs a program that embeds a gateway: `cargo run --release -p rollcall-bench --bin library`.
//!
//! It is a program of its own, so that the process holds nothing but the library and its caller. The server is the
//! mock that the main benchmark builds, and its `echo` tool gives the arguments back as text and as structure.

use std::{
    env,
    error::Error,
    fs,
    time::{Duration, Instant},
};

use rollcall::{Gateway, Identity, Options, StateDir, config::Roster, rmcp::model::CallToolRequestParams};
use serde_json::{Value, json, value::to_raw_value};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const TOOL: &str = "mock__echo";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (state, mock) = (tempfile::tempdir()?, env::current_exe()?.with_file_name("rollcall-mock"));
    let config = json!({"mcpServers": {"mock": {"command": mock, "args": ["tools=200"]}}});
    let options = Options { state: Some(StateDir::at(state.path())), ..Options::default() };
    let gateway = Gateway::open(Roster::parse(&config.to_string())?, options).await?.gateway;
    let client = gateway.client(Identity::session("bench"));

    println!("| through the library | CPU µs as JSON | CPU µs in rmcp's types |\n|---|--:|--:|");
    for count in [1, 1000, 10_000] {
        let record = |n| json!({"id": n, "name": format!("record number {n}"), "tags": ["alpha", "beta"]});
        // More distinct calls than the guard's window holds, so that none is a repeat.
        let arguments =
            |serial| json!({"serial": serial, "items": (0..count).map(record).collect::<Value>()});
        let values: Vec<_> = (0..41).map(arguments).collect();
        let texts = values.iter().map(to_raw_value).collect::<serde_json::Result<Vec<_>>>()?;
        let raw = cpu_of(async |n| {
            let result = client.call_tool_raw(TOOL, &texts[n % 41]).await?;
            Ok(result.get().contains("structuredContent"))
        });
        let raw = raw.await?;
        let typed = cpu_of(async |n| {
            let arguments = values[n % 41].as_object().cloned().unwrap_or_default();
            let result = client.call_tool(CallToolRequestParams::new(TOOL).with_arguments(arguments)).await?;
            Ok(result.structured_content.is_some_and(|echo| echo["serial"] == n % 41))
        });
        println!("| an echo of an array of {count} | {raw:.1} | {:.1} |", typed.await?);
    }
    let list = cpu_of(async |_| Ok(client.list_tools().await?.len() >= 200)).await?;
    println!("| a list of 200 tools | | {list:.1} |");
    gateway.shutdown(Duration::from_secs(1)).await;
    Ok(())
}

/// The process's CPU microseconds for each request of those made in two seconds. `request` checks its answer.
async fn cpu_of(request: impl AsyncFn(usize) -> Result<bool>) -> Result<f64> {
    let (before, start, mut count) = (cpu_ticks()?, Instant::now(), 0);
    while start.elapsed() < Duration::from_secs(2) {
        if !request(count).await? {
            return Err("a wrong answer".into());
        }
        count += 1;
    }
    Ok((cpu_ticks()? - before) as f64 * 1e4 / count as f64)
}

/// User and kernel time, in hundredths of a second.
fn cpu_ticks() -> Result<u64> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    fields.skip(11).take(2).map(|field| Ok(field.parse::<u64>()?)).sum()
}
