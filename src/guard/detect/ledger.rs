//! A bounded account of the calls that a session has made.
//!
//! It holds nothing that a server answered, so that no server's words can reach a hook's output.

use std::{cmp::Reverse, collections::VecDeque, sync::Arc, time::Instant};

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use super::{arguments, fingerprint};
use crate::{
    guard::request::{Call, bounded},
    report::{api, redact::clean},
    wire::{Arguments, Outcome},
};

const ENTRIES: usize = 32;

/// A tool and its arguments.
#[derive(Clone)]
pub struct Called {
    pub hash: u64,
    tool_hash: u64,
    pub server_hash: u64,
    /// The server, the tool and the arguments, end to end. It is redacted only when it is shown, which
    /// most calls never are.
    text: SmallVec<[u8; 96]>,
    tool_at: u16,
    arguments_at: u16,
    read_only: bool,
}

impl Called {
    pub fn of(call: &Call<'_>) -> Self {
        let (server, tool) = (bounded(call.server), bounded(call.tool));
        let arguments = call.arguments.map_or(b"{}".into(), arguments::excerpt);
        let mut text = SmallVec::with_capacity(server.len() + tool.len() + arguments.len());
        for part in [server.as_bytes(), tool.as_bytes(), &arguments] {
            text.extend_from_slice(part);
        }
        let server_hash = fingerprint::of_text(call.server);
        let tool_hash = fingerprint::of_tool(server_hash, call.tool);
        Self {
            hash: fingerprint::of_call(tool_hash, call.arguments),
            tool_hash,
            server_hash,
            text,
            tool_at: server.len() as u16,
            arguments_at: (server.len() + tool.len()) as u16,
            read_only: call.read_only,
        }
    }

    /// What repeats in a loop. An agent that gets an error often varies its arguments and gets the
    /// same error again, so an error's fingerprint leaves them out. A success's does not, since many
    /// tools answer every good call alike.
    pub fn fingerprint(&self, outcome: &Outcome, ending: Ending) -> u64 {
        fingerprint::of_outcome(if ending == Ending::Error { self.tool_hash } else { self.hash }, outcome)
    }

    /// The server's name, fit to be shown.
    pub fn server(&self) -> String {
        clean(&String::from_utf8_lossy(&self.text[..self.tool_at.into()]))
    }

    /// The tool's name, likewise.
    pub fn tool(&self) -> String {
        clean(&String::from_utf8_lossy(&self.text[self.tool_at.into()..self.arguments_at.into()]))
    }

    fn arguments(&self) -> String {
        arguments::redacted(&Bytes::copy_from_slice(&self.text[self.arguments_at.into()..]))
    }
}

/// A [`Called`] as it is stored, with its secrets masked.
#[derive(Serialize, Deserialize)]
struct Masked {
    server: String,
    tool: String,
    arguments: String,
    read_only: bool,
    hash: u64,
}

impl Serialize for Called {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (server, tool, arguments) = (self.server(), self.tool(), self.arguments());
        Masked { server, tool, arguments, read_only: self.read_only, hash: self.hash }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Called {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Masked { server, tool, arguments, read_only, hash } = Masked::deserialize(deserializer)?;
        let arguments = Arguments::parse(arguments).ok();
        let arguments = arguments.as_ref();
        Ok(Self {
            hash,
            ..Self::of(&Call { server: &server, tool: &tool, arguments, read_only, ..Call::default() })
        })
    }
}

/// How a call ended.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Ending {
    Ok,
    Error,
    Cancelled,
}

#[derive(Clone)]
pub struct Entry {
    called: Arc<Called>,
    /// That of `called`. Every call searches the entries, and would otherwise follow each one's pointer.
    hash: u64,
    ending: Ending,
    times: u32,
    /// The session's total of calls when this one was last made.
    number: u32,
    at: Instant,
}

impl Entry {
    pub fn report(&self, now: Instant) -> api::SessionCall {
        api::SessionCall {
            server: self.called.server(),
            tool: self.called.tool(),
            arguments: self.called.arguments(),
            outcome: <&str>::from(self.ending).into(),
            read_only: self.called.read_only,
            times: self.times,
            age_seconds: now.duration_since(self.at).as_secs_f64(),
        }
    }
}

#[derive(Clone, Default)]
pub struct Ledger {
    reads: VecDeque<Entry>,
    writes: VecDeque<Entry>,
    total: u32,
}

impl Ledger {
    /// Repeats share an entry. When it is full, old reads make room before any write does.
    pub fn record(&mut self, called: &Arc<Called>, ending: Ending, now: Instant) {
        self.total = self.total.saturating_add(1);
        let entries = self.entries_like(called);
        let same = entries.iter().rposition(|entry| entry.hash == called.hash && entry.ending == ending);
        let earlier = same.and_then(|index| entries.remove(index)).map_or(0, |entry| entry.times);
        if self.reads.len() + self.writes.len() == ENTRIES && self.reads.pop_front().is_none() {
            self.writes.pop_front();
        }
        let (times, number) = (earlier.saturating_add(1), self.total);
        let entry = Entry { called: called.clone(), hash: called.hash, ending, times, number, at: now };
        self.entries_like(called).push_back(entry);
    }

    /// Adds another ledger's entries, each as one call.
    pub fn absorb(&mut self, other: Self) {
        for Entry { called, ending, at, .. } in other.reads.into_iter().chain(other.writes) {
            self.record(&called, ending, at);
        }
    }

    /// Adds calls of which nothing is known to the total.
    pub fn count_unlisted(&mut self, calls: u32) {
        self.total = self.total.saturating_add(calls);
    }

    pub fn total(&self) -> u32 {
        self.total
    }

    /// The newest `count` entries, newest first.
    pub fn latest(&self, count: usize) -> Vec<Entry> {
        let mut entries: Vec<_> = self.reads.iter().chain(&self.writes).collect();
        entries.sort_by_key(|entry| Reverse(entry.number));
        entries.into_iter().take(count).cloned().collect()
    }

    fn entries_like(&mut self, called: &Called) -> &mut VecDeque<Entry> {
        if called.read_only { &mut self.reads } else { &mut self.writes }
    }
}
