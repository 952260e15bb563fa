//! Reading the top-level `"rollcall"` object.

use super::{
    keys::{self, Key, count, globs, period, wait},
    spelling::nearest,
    team,
    tree::{Flaw, Node},
};
use crate::config::model::{GuardSettings, Limits, Search, Settings};

/// The most of anything that a setting counts.
const MOST: usize = 1_000_000;

pub const GATEWAY: &[Key<Settings>] = &[
    ("startupWait", |it, node| wait(node).map(|value| it.startup_wait = value)),
    ("maxNameLength", |it, node| count(node, 16..=128).map(|value| it.max_name_length = value)),
    ("minReady", |it, node| count(node, 0..=MOST).map(|value| it.min_ready = value)),
    ("allowedOrigins", |it, node| origins(node).map(|value| it.allowed_origins = value)),
    ("heartbeatInterval", |it, node| period(node).map(|value| it.heartbeat_interval = value)),
    ("heartbeatTimeout", |it, node| period(node).map(|value| it.heartbeat_timeout = value)),
    ("drainTimeout", |it, node| wait(node).map(|value| it.drain_timeout = value)),
    ("sessionTimeout", |it, node| period(node).map(|value| it.session_timeout = value)),
    ("parkTimeout", |it, node| period(node).map(|value| it.park_timeout = value)),
    ("sharedCapabilities", |it, node| object(node).map(|value| it.shared_capabilities = value)),
    ("search", |it, node| {
        let is_on = node.is_map() || node.bool().ok_or("true, false or an object")?;
        it.search = is_on.then(Search::default);
        Ok(())
    }),
    ("limits", |_, node| object(node).map(drop)),
    ("guard", |_, node| object(node).map(drop)),
    // A team's settings are checked in `team` and `access`.
    ("auth", |_, _| Ok(())),
    ("users", |_, _| Ok(())),
    ("access", |_, _| Ok(())),
    ("audit", |_, _| Ok(())),
    ("tls", |_, _| Ok(())),
    ("store", |_, _| Ok(())),
];

pub const LIMITS: &[Key<Limits>] = &[
    ("messageBytes", |it, node| count(node, 1024..=1 << 30).map(|value| it.message_bytes = value)),
    ("bytesInFlight", |it, node| {
        count(node, 1 << 20..=u32::MAX as usize).map(|value| it.bytes_in_flight = value)
    }),
    ("listPages", |it, node| count(node, 1..=MOST).map(|value| it.list_pages = value)),
    ("listEntries", |it, node| count(node, 1..=MOST).map(|value| it.list_entries = value)),
    ("sessions", |it, node| count(node, 1..=MOST).map(|value| it.sessions = value)),
    ("callsInFlight", |it, node| count(node, 1..=MOST).map(|value| it.calls_in_flight = value)),
    ("parkedCalls", |it, node| count(node, 1..=MOST).map(|value| it.parked_calls = value)),
    ("connections", |it, node| count(node, 1..=MOST).map(|value| it.connections = value)),
    ("instances", |it, node| count(node, 1..=MOST).map(|value| it.instances = value)),
    ("users", |it, node| count(node, 1..=MOST).map(|value| it.users = value)),
    ("requestTimeout", |it, node| period(node).map(|value| it.request_timeout = value)),
];

pub const GUARD: &[Key<GuardSettings>] = &[
    ("sessions", |it, node| count(node, 1..=MOST).map(|value| it.sessions = value)),
    ("ring", |it, node| count(node, 2..=4096).map(|value| it.ring = value)),
    ("threshold", |it, node| count(node, 2..=4096).map(|value| it.threshold = value)),
    ("window", |it, node| period(node).map(|value| it.window = value)),
    ("ttl", |it, node| period(node).map(|value| it.ttl = value)),
    ("steerQueue", |it, node| count(node, 1..=MOST).map(|value| it.steer_queue = value)),
    ("exemptTools", |it, node| globs(node).map(|value| it.exempt_tools = value)),
    ("refuseTools", |it, node| globs(node).map(|value| it.refuse_tools = value)),
];

pub const SEARCH: &[Key<Search>] = &[
    ("alwaysList", |it, node| globs(node).map(|value| it.always_list = value)),
    ("embeddings", |_, node| object(node).map(drop)),
];

/// These are only checked here, since their values need variables.
const EMBEDDINGS: &[Key<()>] = &[
    ("url", |_, node| node.text().map(drop).ok_or("a string".into())),
    ("model", |_, node| node.text().map(drop).ok_or("a string".into())),
    ("headers", |_, node| object(node).map(drop)),
];

impl Settings {
    /// Takes over what the `"rollcall"` object `node` says, and returns its unknown keys.
    pub(in crate::config) fn update(&mut self, node: &Node) -> Result<Vec<Flaw>, Flaw> {
        if !node.is_map() {
            return Err(node.must_be("rollcall", "an object"));
        }
        team::check(node, &Vec::from_iter(GATEWAY.iter().map(|(name, _)| *name)))?;
        let mut unknown = read(node, "rollcall", GATEWAY, self)?;
        if let Some((search, node)) = self.search.as_mut().zip(node.get("search")) {
            unknown.extend(read(node, "rollcall.search", SEARCH, search)?);
            if let Some(node) = node.get("embeddings") {
                unknown.extend(read(node, "rollcall.search.embeddings", EMBEDDINGS, &mut ())?);
                if node.get("url").and(node.get("model")).is_none() {
                    return Err(node.flaw("\"rollcall.search.embeddings\" needs a \"url\" and a \"model\""));
                }
            }
        }
        if let Some(limits) = node.get("limits") {
            unknown.extend(read(limits, "rollcall.limits", LIMITS, &mut self.limits)?);
        }
        if let Some(guard) = node.get("guard") {
            unknown.extend(read(guard, "rollcall.guard", GUARD, &mut self.guard)?);
            let GuardSettings { ring, threshold, .. } = self.guard;
            if threshold > ring {
                return Err(guard.flaw(format!(
                    "a \"threshold\" of {threshold} is never reached with a \"ring\" of {ring} calls; raise \"ring\""
                )));
            }
        }
        Ok(unknown)
    }
}

fn read<T>(node: &Node, path: &str, keys: &[Key<T>], into: &mut T) -> Result<Vec<Flaw>, Flaw> {
    let mut unknown = Vec::new();
    for (key, value) in node.members() {
        let full = format!("{path}.{key}");
        match keys.iter().find(|(name, _)| *name == key) {
            Some((_, read)) => {
                read(into, value).map_err(|it| value.flaw(keys::complaint(&full, &it, value)))?
            }
            None => unknown.push(value.flaw(match nearest(key, keys.iter().map(|(name, _)| *name)) {
                Some(near) => format!("\"{full}\" is no setting; did you mean \"{near}\"?"),
                None => format!("\"{full}\" is no setting, and is ignored"),
            })),
        }
    }
    Ok(unknown)
}

fn object(node: &Node) -> Result<serde_json::Map<String, serde_json::Value>, String> {
    match node.to_json() {
        serde_json::Value::Object(members) => Ok(members),
        _ => Err("an object".to_owned()),
    }
}

/// Origins as browsers send them: no path, no default port, in lower case.
fn origins(node: &Node) -> Result<Vec<String>, String> {
    let origin = |text: &String| {
        let url = url::Url::parse(text).ok().filter(|url| url.has_host() && url.path().len() <= 1);
        let expected =
            || format!("a list of origins such as \"https://app.example.com\"; \"{text}\" is none");
        Ok(url.filter(|_| !text.contains('*')).ok_or_else(expected)?[..url::Position::AfterPort].to_owned())
    };
    keys::strings(node)?.iter().map(origin).collect()
}
