//! A small agent loop on the library. Its model is a script that gets stuck, until an operator steers it.
//!
//! ```sh
//! cargo run --example agent -- examples/servers.json
//! ```

use std::{env, error::Error, time::Duration};

use rollcall::{
    Gateway, Identity, Opened, Options, StateDir, config,
    rmcp::model::{CallToolRequestParams, Tool},
};

const SESSION: &str = "example";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let file = env::args_os().nth(1).ok_or("name a config file, such as examples/servers.json")?;
    let state = tempfile::tempdir()?;
    let options = Options { state: Some(StateDir::at(state.path())), ..Options::default() };
    let Opened { gateway, failures, .. } = Gateway::open(config::load(&[file.into()])?, options).await?;
    for (server, failure) in failures {
        println!("without {server}: {}; {}", failure.message, failure.hint);
    }

    let client = gateway.client(Identity::session(SESSION));
    let tools = client.list_tools().await?;
    let mut transcript = Vec::new();
    while let Some(call) = model(&tools, &transcript) {
        println!("> {}", call.name);
        let result = client.call_tool(call).await?;
        let blocks = result.content.iter().filter_map(|block| block.as_text());
        let text: String = blocks.map(|block| format!("{}\n", block.text)).collect();
        print!("{text}");
        transcript.push(text);
        if transcript.len() == 5 {
            gateway.steer(SESSION, "That is enough. Stop here.").await?;
        }
    }
    gateway.shutdown(Duration::from_secs(1)).await;
    Ok(())
}

/// Stands where a runtime would ask its model for the next call.
fn model(tools: &[Tool], transcript: &[String]) -> Option<CallToolRequestParams> {
    let is_done = transcript.len() >= 10 || transcript.last().is_some_and(|text| text.contains("Stop here"));
    tools.first().filter(|_| !is_done).map(|tool| CallToolRequestParams::new(tool.name.clone()))
}
