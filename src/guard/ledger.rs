//! A bounded account of the calls that a session has made.
//!
//! It holds nothing that a server answered, so that no server's words can reach a hook's output.

use std::{collections::VecDeque, sync::Arc, time::Instant};

use bytes::Bytes;

use super::{Call, fingerprint, identity::bounded};
use crate::{
    report::{api, redact},
    wire::{
        Object,
        json::{self, Scanner},
    },
};

const ENTRIES: usize = 32;
const ARGUMENT_BYTES: usize = 200;
const VALUE_BYTES: usize = 120;

/// A tool and its arguments.
pub struct Called {
    pub hash: u64,
    pub server_hash: u64,
    pub server: Box<str>,
    pub tool: Box<str>,
    /// Not yet redacted, which would cost every call what few ever need.
    arguments: Vec<u8>,
    read_only: bool,
}

impl Called {
    pub fn of(call: &Call<'_>) -> Self {
        let server_hash = fingerprint::of_text(call.server);
        Self {
            hash: fingerprint::of_call(server_hash, call.tool, call.arguments),
            server_hash,
            server: bounded(call.server),
            tool: bounded(call.tool),
            arguments: excerpt(call.arguments.unwrap_or(b"{}")),
            read_only: call.read_only,
        }
    }
}

/// How a call ended.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Ending {
    Ok,
    Error,
    Cancelled,
}

#[derive(Clone)]
pub struct Entry {
    called: Arc<Called>,
    ending: Ending,
    times: u32,
    at: Instant,
}

impl Entry {
    pub fn report(&self, now: Instant) -> api::SessionCall {
        api::SessionCall {
            server: redact::clean(&self.called.server),
            tool: redact::clean(&self.called.tool),
            arguments: redacted(&Bytes::copy_from_slice(&self.called.arguments)),
            outcome: <&str>::from(self.ending).into(),
            read_only: self.called.read_only,
            times: self.times,
            age_seconds: now.duration_since(self.at).as_secs_f64(),
        }
    }
}

#[derive(Clone, Default)]
pub struct Ledger {
    entries: VecDeque<Entry>,
    total: u32,
}

impl Ledger {
    /// Repeats share an entry. When it is full, old reads make room before any write does.
    pub fn record(&mut self, called: &Arc<Called>, ending: Ending, now: Instant) {
        self.total = self.total.saturating_add(1);
        let same =
            self.entries.iter().rposition(|entry| entry.called.hash == called.hash && entry.ending == ending);
        let earlier = same.and_then(|index| self.entries.remove(index)).map_or(0, |entry| entry.times);
        if self.entries.len() == ENTRIES {
            self.entries.remove(self.entries.iter().position(|entry| entry.called.read_only).unwrap_or(0));
        }
        self.entries.push_back(Entry {
            called: called.clone(),
            ending,
            times: earlier.saturating_add(1),
            at: now,
        });
    }

    pub fn total(&self) -> u32 {
        self.total
    }

    /// The newest `count` entries, newest first.
    pub fn latest(&self, count: usize) -> Vec<Entry> {
        self.entries.iter().rev().take(count).cloned().collect()
    }
}

/// The members that fit. A value is kept whole or left out, as half a secret would escape redaction.
fn excerpt(arguments: &[u8]) -> Vec<u8> {
    if arguments.len() <= ARGUMENT_BYTES {
        return arguments.to_vec();
    }
    const LEFT_OUT: &[u8] = "\"…\"".as_bytes();
    let mut kept = Vec::with_capacity(ARGUMENT_BYTES + 16);
    let mut complete = true;
    let scanned = Scanner::new(arguments).and_then(|mut scanner| {
        scanner.object(|scanner, key| {
            let value = Some(&arguments[scanner.value()?]).filter(|value| value.len() <= VALUE_BYTES);
            let member =
                [if kept.is_empty() { b"{" } else { b"," }, &arguments[key], b":", value.unwrap_or(LEFT_OUT)];
            if kept.len() + member.iter().map(|part| part.len()).sum::<usize>() <= ARGUMENT_BYTES {
                member.iter().for_each(|part| kept.extend_from_slice(part));
            } else {
                complete = false;
            }
            Ok(())
        })
    });
    if scanned.is_err() || kept.is_empty() {
        return LEFT_OUT.to_vec();
    }
    kept.extend_from_slice(if complete { "}" } else { r#","…":"…"}"# }.as_bytes());
    kept
}

/// JSON on one line, with known secrets and the values of secret-sounding names as `***`.
fn redacted(raw: &Bytes) -> String {
    let quoted = |text: &str| serde_json::Value::from(redact::clean(text)).to_string();
    if let Ok(object) = Object::parse(raw) {
        let members = object.entries().map(|(name, value)| {
            // By name alone: the ids and hashes that an agent needs back look as random as keys do.
            let secret = redact::looks_secret(&name, redact::MASK);
            format!("{}:{}", quoted(&name), if secret { quoted(redact::MASK) } else { redacted(&value) })
        });
        format!("{{{}}}", members.collect::<Vec<_>>().join(","))
    } else if let Ok(elements) = json::elements(raw) {
        format!("[{}]", elements.iter().map(redacted).collect::<Vec<_>>().join(","))
    } else {
        json::text(raw).map_or_else(|| redact::clean(&String::from_utf8_lossy(raw)), |text| quoted(&text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(arguments: &str) -> String {
        redacted(&excerpt(arguments.as_bytes()).into())
    }

    #[test]
    fn a_long_value_gives_way_to_the_members_after_it() {
        let arguments = format!(r#"{{"content":"{}","path":"a.txt"}}"#, "x".repeat(100_000));
        assert_eq!(shown(&arguments), r#"{"content":"…","path":"a.txt"}"#);
    }

    #[test]
    fn members_that_do_not_fit_leave_a_mark() {
        let members: Vec<_> = (0..1000).map(|n| format!(r#""k{n}":{n}"#)).collect();
        let shown = shown(&format!("{{{}}}", members.join(",")));
        assert!(
            shown.starts_with(r#"{"k0":0,"#) && shown.ends_with(r#","…":"…"}"#) && shown.len() < 220,
            "{shown}"
        );
    }

    #[test]
    fn secrets_are_masked_however_they_are_spelled() {
        redact::register_secret("ledger-secret/42");
        let arguments = r#"{"note":"is ledger-secret\/42", "to":[{"API_Key":7}], "n":1.10}"#;
        assert_eq!(shown(arguments), r#"{"note":"is ***","to":[{"API_Key":"***"}],"n":1.10}"#);
    }
}
