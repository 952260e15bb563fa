//! The names under which clients see tools and prompts.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use xxhash_rust::xxh3::xxh3_64;

use super::{Member, route::Route};
use crate::config::ServerConfig;

/// One of the gateway's own tools. No server's tool gets its name.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::IntoStaticStr)]
pub enum OwnTool {
    #[strum(serialize = "rollcall__status")]
    Status,
    #[strum(serialize = "rollcall__refresh")]
    Refresh,
    #[strum(serialize = "rollcall__search")]
    Search,
    #[strum(serialize = "rollcall__read")]
    Read,
    #[strum(serialize = "rollcall__call")]
    Call,
}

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

/// The name of a member's entry where no other wants it.
pub(super) fn unrivalled(member: &Member, own_name: &str, max_length: usize) -> String {
    match wanted(member, own_name) {
        name if member.stem.is_empty() || name.len() <= max_length => name,
        name => hashed(&name, &format!("{}\0{own_name}", member.server.name()), max_length),
    }
}

/// The name of a server's tool where that is too long, or another wants it.
pub(super) fn with_hash(config: &ServerConfig, own_name: &str, max_length: usize) -> String {
    hashed(&(stem(config) + own_name), &format!("{}\0{own_name}", config.name), max_length)
}

/// Names the routes. Each of several servers that want one name gets a hash, so that no name depends on
/// their order, and none passes from one server to another when a second one comes up.
pub(super) fn assign(routes: &mut [Route], members: &[Member], max_length: usize) {
    let mut wanted_by = HashMap::<Arc<str>, Vec<usize>>::new();
    for route in routes.iter_mut() {
        route.name = wanted(&members[route.member], &route.entry.key).into();
        wanted_by.entry(route.name.clone()).or_default().push(route.member);
    }
    let (mut taken, mut unnamed) = (HashSet::new(), Vec::new());
    for route in routes {
        let stem = &members[route.member].stem;
        let rivals = &wanted_by[&route.name];
        let is_exact = route.name[stem.len()..] == route.entry.key;
        let has_claim = rivals.len() == 1 || (is_exact && rivals.iter().all(|&rival| rival == route.member));
        let fits = stem.is_empty() || route.name.len() <= max_length;
        if has_claim && fits && route.name.parse::<OwnTool>().is_err() {
            taken.insert(route.name.clone());
        } else {
            unnamed.push((format!("{}\0{}", members[route.member].server.name(), route.entry.key), route));
        }
    }
    // A hash has 32 bits, so among many names two may get the same. Both then try another.
    while !unnamed.is_empty() {
        let mut by_name = HashMap::<Arc<str>, Vec<_>>::new();
        for (identity, route) in unnamed.drain(..) {
            by_name
                .entry(hashed(&route.name, &identity, max_length).into())
                .or_default()
                .push((identity, route));
        }
        for (name, mut rivals) in by_name {
            match (taken.insert(name.clone()), &mut rivals[..]) {
                (true, [(_, only)]) => only.name = name,
                _ => unnamed.extend(
                    rivals
                        .into_iter()
                        .map(|(identity, route)| (format!("{identity}\0{}", route.member), route)),
                ),
            }
        }
    }
}

fn wanted(member: &Member, own_name: &str) -> String {
    if member.stem.is_empty() { own_name.into() } else { member.stem.clone() + &safe(own_name) }
}

fn hashed(name: &str, identity: &str, max_length: usize) -> String {
    let mut name = safe(name);
    name.truncate(max_length.saturating_sub(HASH_LENGTH));
    format!("{name}_{:08x}", xxh3_64(identity.as_bytes()) as u32)
}

/// `name` in the characters that every model API allows.
fn safe(name: &str) -> String {
    name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_")
}
