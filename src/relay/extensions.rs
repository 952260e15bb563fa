//! Which of the servers' extensions the merged gateway offers, and which server a method of one is for.

use bytes::Bytes;

use super::client::capabilities::TASKS_EXTENSION;
use crate::{
    catalog::{Catalog, Member},
    wire::{Method, Object},
};

pub(super) const SKILLS: &str = "io.modelcontextprotocol/skills";

/// The extensions whose messages the gateway knows how to route between several servers.
const MERGED: [&str; 3] = [TASKS_EXTENSION, "io.modelcontextprotocol/ui", SKILLS];

/// The settings to advertise for an extension that some server has. None if it could not be served.
pub(super) fn when_merged(catalog: &Catalog, name: &str, settings: Bytes) -> Option<Bytes> {
    let reads_directories =
        |member| settings_of(member, SKILLS).and_then(|it| it.read("directoryRead")) == Some(true);
    match name {
        SKILLS if !offering(catalog, SKILLS).all(reads_directories) => Some("{}".into()),
        _ => (MERGED.contains(&name) || offering(catalog, name).count() == 1).then_some(settings),
    }
}

/// The servers that declare the extension of that name.
pub(super) fn offering<'a>(catalog: &'a Catalog, name: &str) -> impl Iterator<Item = &'a Member> {
    catalog.members.iter().filter(move |member| settings_of(member, name).is_some())
}

/// The server for a method that no revision defines: the only one in sight, or the only one with an
/// extension of its own. Among several, `example.com/notes` is taken to define `notes/…`.
pub(super) fn owner_of<'a>(catalog: &'a Catalog, method: &Method) -> Option<&'a Member> {
    if !catalog.is_merged {
        return catalog.members.first();
    }
    let mut unshared = Vec::new();
    for member in &catalog.members {
        let names: Vec<_> = declared_by(member).entries().map(|(name, _)| name.into_owned()).collect();
        let is_unshared =
            |name: &String| !MERGED.contains(&name.as_str()) && offering(catalog, name).count() == 1;
        unshared.extend(names.into_iter().filter(is_unshared).map(|name| (member, name)));
    }
    let defines = |name: &str| method.as_str().split('/').any(|part| name.rsplit('/').next() == Some(part));
    let named = unshared.iter().find(|(_, name)| defines(name));
    let only = || {
        unshared.first().filter(|(first, _)| unshared.iter().all(|(other, _)| std::ptr::eq(*first, *other)))
    };
    named.or_else(only).map(|(member, _)| *member)
}

fn settings_of(member: &Member, name: &str) -> Option<Object> {
    declared_by(member).object(name)
}

fn declared_by(member: &Member) -> Object {
    let agreement = member.status.offer.agreement.as_ref();
    agreement.and_then(|agreement| agreement.capabilities.object("extensions")).unwrap_or_default()
}
