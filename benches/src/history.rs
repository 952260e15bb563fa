//! How long `rollcall calls --summary` takes over a million calls.

use std::{
    fmt::Write,
    fs,
    time::{Instant, SystemTime, UNIX_EPOCH},
};

use crate::{Result, process::Scratch, programs::Programs, verdict};

pub const ROW: &str = "history-summary-1000000";
const FILES: usize = 1000;
const CALLS_IN_A_FILE: usize = 1000;

pub async fn print_table(programs: &Programs) -> Result<()> {
    let scratch = Scratch::new()?;
    let folder = scratch.path().join("rollcall/history/calls");
    fs::create_dir_all(&folder)?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis();
    for file in 0..FILES {
        let mut lines = String::new();
        for call in 0..CALLS_IN_A_FILE {
            let (server, tool, micros) = (file % 15, call % 30, (file * 31 + call * 7919) % 900_000);
            let (outcome, error) =
                if call % 20 == 0 { ("tool_error", "there is no such issue") } else { ("ok", "") };
            writeln!(
                lines,
                "{now}\t{micros}\t{outcome}\t2048\tserver-{server}\tsearch_issues_{tool}\t{file:036}\t\t{error}\t\t"
            )?;
        }
        fs::write(folder.join(format!("{file}.v1.tsv")), lines)?;
    }
    println!("\n| row | seconds, the median of 5 | under 1 s |\n|---|---|---|");
    for rollcall in &programs.rollcall {
        let mut seconds = Vec::new();
        for _ in 0..5 {
            let (mut command, began) = (scratch.command(rollcall), Instant::now());
            let output = command
                .env("XDG_STATE_HOME", scratch.path())
                .args(["calls", "--summary", "--json"])
                .output()
                .await?;
            seconds.push(began.elapsed().as_secs_f64());
            let summary: serde_json::Value = serde_json::from_slice(&output.stdout)?;
            let servers = summary["servers"].as_array().into_iter().flatten();
            if servers.filter_map(|server| server["calls"].as_u64()).sum::<u64>()
                != (FILES * CALLS_IN_A_FILE) as u64
            {
                return Err("the summary does not count every call".into());
            }
        }
        seconds.sort_by(f64::total_cmp);
        println!("| {ROW} | {:.2} | {} |", seconds[2], verdict(seconds[2], 1.0));
    }
    Ok(())
}
