//! How long `rollcall calls --summary` takes over a million calls.

use std::{
    fmt::Write,
    fs,
    path::Path,
    time::{Instant, SystemTime, UNIX_EPOCH},
};

use super::{Bench, median_ms};
use crate::{Figure, Result, verdict};

const FILES: usize = 1000;
const CALLS_IN_A_FILE: usize = 1000;

impl Bench<'_> {
    pub async fn summary(&self) -> Result<Figure> {
        write_calls(&self.scratch.path().join("rollcall/history/calls"))?;
        let mut times = Vec::new();
        for _ in 0..5 {
            let start = Instant::now();
            let output = self.command(&["calls", "--summary", "--json"]).output().await?;
            times.push(start.elapsed());
            let summary: serde_json::Value = serde_json::from_slice(&output.stdout)?;
            let servers = summary["servers"].as_array().into_iter().flatten();
            let calls: u64 = servers.filter_map(|server| server["calls"].as_u64()).sum();
            if calls != (FILES * CALLS_IN_A_FILE) as u64 {
                return Err("the summary does not count every call".into());
            }
        }
        let millis = median_ms(times);
        Ok((format!("{millis:.0} ms"), format!("≤ 1 s {}", verdict(millis, 1000.0))))
    }
}

fn write_calls(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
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
    Ok(())
}
