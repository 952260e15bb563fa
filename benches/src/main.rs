//! The benchmark: `cargo run --release -p rollcall-bench`. It runs on Linux, on loopback only.
//!
//! `relay` compares what a request costs each gateway; `footprint` measures memory, start-up and idling.

mod client;
mod collector;
mod contender;
mod footprint;
mod http_server;
mod manual;
mod process;
mod programs;
mod relay;
mod rows;
mod sharing;
mod team;
mod work;

use std::{collections::HashMap, path::PathBuf, time::Duration};

use clap::Parser;

use programs::Programs;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// What was measured, and how it stands to others and to its goal.
type Figure = (String, String);

/// Measures rollcall beside nginx and other MCP gateways, and prints a Markdown table.
#[derive(Parser)]
struct Options {
    /// Run only the rows whose names contain one of these, such as `100KB`, `/16c` or `memory`
    rows: Vec<String>,
    /// Run only the rows of the manual's table, and print that table last
    #[arg(long)]
    manual: bool,
    /// Short rounds, and no direct or peer runs: for tuning
    #[arg(long)]
    quick: bool,
    /// Leave out the mcp-proxy crate and FastMCP, which take minutes to install
    #[arg(long)]
    no_peers: bool,
    /// Measure this binary and build none; give several to compare them
    #[arg(long, value_name = "PATH")]
    rollcall: Vec<PathBuf>,
    /// The length of a round
    #[arg(long, value_name = "SECONDS")]
    round: Option<f64>,
    /// Print the rows' names
    #[arg(long)]
    list: bool,
}

impl Options {
    fn selects(&self, row: &str) -> bool {
        (self.rows.is_empty() || self.rows.iter().any(|part| row.contains(part)))
            && (!self.manual || manual::ROWS.iter().any(|(name, _)| *name == row))
    }

    fn rounds(&self) -> (usize, Duration) {
        let (count, seconds) = if self.quick { (4, 0.25) } else { (5, 0.6) };
        (count, Duration::from_secs_f64(self.round.unwrap_or(seconds)))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    let rows: Vec<_> = rows::all().into_iter().filter(|row| options.selects(&row.to_string())).collect();
    let measures: Vec<_> = footprint::MEASURES.iter().copied().filter(|name| options.selects(name)).collect();
    if options.list {
        rows.iter().for_each(|row| println!("{row}"));
        measures.iter().for_each(|name| println!("{name}"));
        return Ok(());
    }
    if rows.is_empty() && measures.is_empty() {
        return Err("no row has such a name; --list shows them".into());
    }
    rollcall::internal::raise_descriptor_limit();
    let has_peers = !rows.is_empty() || measures.contains(&"search/10000-tools");
    let programs = Programs::prepare(&options.rollcall, has_peers && !(options.quick || options.no_peers))?;
    let mut figures = HashMap::new();
    if !rows.is_empty() {
        figures.extend(relay::print_table(&rows, &programs, &options).await?);
    }
    if !measures.is_empty() {
        figures.extend(footprint::print_table(&measures, &programs, options.quick).await?);
    }
    if options.manual {
        manual::print_table(&figures);
    }
    Ok(())
}

/// How a figure stands to the most that it may be.
fn verdict(figure: f64, most: f64) -> &'static str {
    if figure <= most { "met" } else { "**missed**" }
}

fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / 1e6
}
