//! The names under which clients see tools and prompts.

use std::{collections::HashMap, sync::Arc};

use xxhash_rust::xxh3::xxh3_64;

use super::{Member, Route};
use crate::config::ServerConfig;

/// The gateway's tool that returns the report.
pub const STATUS_TOOL: &str = "rollcall__status";
/// The gateway's tool that marks lists stale.
pub const REFRESH_TOOL: &str = "rollcall__refresh";

const SEPARATOR: &str = "__";
const HASH_LENGTH: usize = "_12345678".len();

/// The server's prefix and the separator, or nothing.
pub(super) fn stem(config: &ServerConfig) -> String {
    match config.options.prefix.as_deref().unwrap_or(&config.name) {
        "" => String::new(),
        prefix => safe(prefix) + SEPARATOR,
    }
}

/// Whether `name` starts as the names of this server's tools do.
pub fn has_prefix_of(name: &str, config: &ServerConfig, max_length: usize) -> bool {
    may_start(name, &stem(config), max_length)
}

/// Whether `name` could have been made from `stem`, which a long name holds only the start of.
pub(super) fn may_start(name: &str, stem: &str, max_length: usize) -> bool {
    name.starts_with(stem)
        || (name.len() == max_length
            && name.starts_with(&stem[..stem.len().min(max_length.saturating_sub(HASH_LENGTH))]))
}

/// Names the routes. Each of several servers that want one name gets a hash, so that no name depends on
/// their order, and none passes from one server to another when a second one comes up.
pub(super) fn assign(routes: &mut [Route], members: &[Member], max_length: usize) {
    let mut wanted_by = HashMap::<Arc<str>, Vec<usize>>::new();
    for route in routes.iter_mut() {
        let stem = &members[route.member].stem;
        if !stem.is_empty() {
            route.name = (stem.clone() + &safe(&route.entry.key)).into();
        }
        wanted_by.entry(route.name.clone()).or_default().push(route.member);
    }
    for route in routes.iter_mut() {
        let Member { server, stem, .. } = &members[route.member];
        let rivals = &wanted_by[&route.name];
        let is_exact = route.name[stem.len()..] == route.entry.key;
        let has_claim = rivals.len() == 1 || (is_exact && rivals.iter().all(|&rival| rival == route.member));
        let fits = stem.is_empty() || route.name.len() <= max_length;
        if !has_claim || !fits || [STATUS_TOOL, REFRESH_TOOL].contains(&&*route.name) {
            route.name = hashed(&route.name, server.name(), &route.entry.key, max_length).into();
        }
    }
}

fn hashed(name: &str, server: &str, own_name: &str, max_length: usize) -> String {
    let mut name = safe(name);
    name.truncate(max_length.saturating_sub(HASH_LENGTH));
    format!("{name}_{:08x}", xxh3_64(format!("{server}\0{own_name}").as_bytes()) as u32)
}

/// `name` in the characters that every model API allows.
fn safe(name: &str) -> String {
    name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_")
}
