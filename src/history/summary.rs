//! What each server and tool was used for, and what it cost.

use std::{cmp::Reverse, io};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{
    kept::{Kept, Tools},
    reader::{Filter, scan},
};
use crate::{
    report::{BYTES_PER_TOKEN, redact::clean},
    state::StateDir,
};

#[derive(Serialize)]
pub struct Summary {
    /// The most called first, and their tools likewise.
    pub servers: Vec<ServerUsage>,
    /// What could not be read.
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct ServerUsage {
    #[serde(flatten)]
    pub total: Usage,
    /// The tools that were called.
    pub tools: Vec<Usage>,
    /// The others that the server last offered.
    pub unused: Vec<String>,
    /// What their definitions take.
    pub unused_tokens: u64,
}

#[derive(Serialize)]
pub struct Usage {
    pub name: String,
    pub calls: usize,
    pub errors: usize,
    pub median_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    /// The context that all results took together.
    pub result_tokens: u64,
    /// The context that the definitions take in each request of a client.
    pub definition_tokens: u64,
}

/// What a [`Summary`] is made of, by server and tool. Unlike medians, those of several machines add up.
#[derive(Default, Serialize, Deserialize)]
pub struct Tallies {
    servers: HashMap<String, HashMap<String, Tally>>,
    warnings: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Tally {
    micros: Vec<u64>,
    errors: usize,
    result_bytes: u64,
    definition_bytes: u64,
}

/// The calls that pass `filter`, by server and tool.
pub fn summary(state: &StateDir, filter: &Filter) -> io::Result<Summary> {
    Ok(Tallies::read(state, filter)?.summary())
}

impl Tallies {
    /// Those of the calls that pass `filter`.
    pub fn read(state: &StateDir, filter: &Filter) -> io::Result<Self> {
        let mut servers = HashMap::<String, HashMap<String, Tally>>::default();
        let mut warnings = scan(state, filter, |call| {
            let tally = entry(entry(&mut servers, call.server), call.tool);
            tally.micros.push(call.duration.as_micros() as u64);
            tally.errors += usize::from(call.outcome.is_error());
            tally.result_bytes = tally.result_bytes.saturating_add(call.result_bytes);
        })?;
        // Among the errors alone, a tool without any would pass for unused.
        for offer in if filter.only_errors { Vec::new() } else { Kept::<Tools>::all(state)? } {
            match offer {
                Ok(kept) if filter.server.as_ref().is_some_and(|wanted| *wanted != kept.server) => {}
                Ok(Kept { server, value: Tools(tools), .. }) => {
                    let tallies = entry(&mut servers, &server);
                    for (tool, bytes) in tools {
                        entry(tallies, &tool).definition_bytes = bytes;
                    }
                }
                Err(error) => warnings.push(clean(&error.to_string())),
            }
        }
        Ok(Self { servers, warnings })
    }

    pub fn merge(parts: Vec<Self>) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.warnings.extend(part.warnings);
            for (server, tools) in part.servers {
                let tallies = all.servers.entry(server).or_default();
                for (tool, tally) in tools {
                    let sum = tallies.entry(tool).or_default();
                    sum.add_calls(&tally);
                    sum.definition_bytes = sum.definition_bytes.max(tally.definition_bytes);
                }
            }
        }
        all
    }

    pub fn summary(self) -> Summary {
        let mut servers: Vec<_> =
            self.servers.into_iter().map(|(name, tools)| server_usage(&name, tools)).collect();
        servers.sort_by_cached_key(|server| server.total.rank());
        Summary { servers, warnings: self.warnings }
    }
}

/// `HashMap::entry` that copies the name only when it is new.
fn entry<'a, T: Default>(map: &'a mut HashMap<String, T>, name: &str) -> &'a mut T {
    if !map.contains_key(name) {
        map.insert(name.to_owned(), T::default());
    }
    map.get_mut(name).expect("it was just put in")
}

fn server_usage(name: &str, tallies: HashMap<String, Tally>) -> ServerUsage {
    let (mut total, mut tools) = (Tally::default(), Vec::new());
    for (tool, tally) in tallies {
        total.add_calls(&tally);
        total.definition_bytes = total.definition_bytes.saturating_add(tally.definition_bytes);
        tools.push(tally.usage(&tool));
    }
    tools.sort_by_cached_key(Usage::rank);
    let unused = tools.split_off(tools.partition_point(|tool| tool.calls > 0));
    ServerUsage {
        total: total.usage(name),
        tools,
        unused_tokens: unused.iter().fold(0, |sum, tool| tool.definition_tokens.saturating_add(sum)),
        unused: unused.into_iter().map(|tool| tool.name).collect(),
    }
}

impl Tally {
    fn add_calls(&mut self, other: &Self) {
        self.micros.extend(&other.micros);
        self.errors = self.errors.saturating_add(other.errors);
        self.result_bytes = self.result_bytes.saturating_add(other.result_bytes);
    }

    fn usage(mut self, name: &str) -> Usage {
        let calls = self.micros.len();
        let mut percentile = |percent: usize| {
            let rank = (calls * percent).div_ceil(100).checked_sub(1)?;
            Some(*self.micros.select_nth_unstable(rank).1 as f64 / 1000.0)
        };
        Usage {
            name: clean(name),
            calls,
            errors: self.errors,
            median_ms: percentile(50),
            p95_ms: percentile(95),
            result_tokens: self.result_bytes / BYTES_PER_TOKEN as u64,
            definition_tokens: self.definition_bytes / BYTES_PER_TOKEN as u64,
        }
    }
}

impl Usage {
    fn rank(&self) -> (Reverse<usize>, String) {
        (Reverse(self.calls), self.name.clone())
    }
}
