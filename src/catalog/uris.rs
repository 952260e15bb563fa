//! Which server a resource URI belongs to, and the marker that it gets where two servers collide.
//!
//! The later server's `memo://a` becomes `via-NAME+memo://a`, and its `ui://a` becomes `ui://via-NAME/a`.

use std::collections::{HashMap, HashSet};

use super::{Catalog, Member, route::Route};
use crate::{
    discovery::List,
    wire::{Object, json, meta::META},
};

const APP_SCHEME: &str = "ui://";
const MARKER: &str = "via-";

pub(super) struct Uris {
    /// The first member that lists a URI or a template, or names it as a tool's app.
    owners: HashMap<String, usize>,
    /// The literal parts of each template, the most specific first.
    templates: Vec<(Vec<String>, usize)>,
    markers: Vec<String>,
}

impl Uris {
    pub fn new(members: &[Member]) -> Self {
        let mut uris = Self { owners: HashMap::new(), templates: Vec::new(), markers: Vec::new() };
        let mut taken = HashSet::new();
        for (index, Member { server, status, .. }) in members.iter().enumerate() {
            let slug =
                server.name().to_lowercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
            let suffix = if taken.insert(slug.clone()) { String::new() } else { format!(".{index}") };
            uris.markers.push(format!("{MARKER}{slug}{suffix}"));

            let mut claim = |uri: &str| _ = uris.owners.entry(uri.into()).or_insert(index);
            let templates = &status.offer[List::Templates].entries;
            for entry in status.offer[List::Resources].entries.iter().chain(templates) {
                claim(&entry.key);
            }
            for tool in status.offer[List::Tools].entries.iter().filter(|tool| tool.definition.has(META)) {
                map_app_uri(&mut tool.definition.clone(), |uri| {
                    claim(uri);
                    None
                });
            }
            uris.templates.extend(templates.iter().map(|template| (literals(&template.key), index)));
        }
        uris.templates
            .sort_by_key(|(parts, _)| std::cmp::Reverse(parts.iter().map(String::len).sum::<usize>()));
        uris
    }

    pub fn assign(&self, routes: &mut [Route]) {
        for route in routes.iter_mut().filter(|route| self.owners[&route.entry.key] != route.member) {
            route.name = self.mark(route.member, &route.entry.key).into();
        }
    }

    fn owner(&self, uri: &str) -> Option<usize> {
        let by_template =
            || self.templates.iter().find(|(parts, _)| expands_to(parts, uri)).map(|(_, member)| *member);
        self.owners.get(uri).copied().or_else(by_template)
    }

    fn mark(&self, member: usize, uri: &str) -> String {
        let marker = &self.markers[member];
        uri.strip_prefix(APP_SCHEME)
            .map_or_else(|| format!("{marker}+{uri}"), |rest| format!("{APP_SCHEME}{marker}/{rest}"))
    }

    fn unmark(&self, uri: &str) -> Option<(usize, String)> {
        let (scheme, (marker, rest)) = match uri.strip_prefix(APP_SCHEME) {
            Some(rest) => (APP_SCHEME, rest.split_once('/')?),
            None => ("", uri.split_once('+')?),
        };
        Some((self.markers.iter().position(|known| known == marker)?, format!("{scheme}{rest}")))
    }
}

impl Catalog {
    /// The member that a client's URI or template leads to, and that server's own form of it.
    pub fn locate_uri(&self, uri: &str) -> Option<(usize, String)> {
        if !self.is_merged {
            return (!self.members.is_empty()).then(|| (0, uri.into()));
        }
        self.index.uris.unmark(uri).or_else(|| Some((self.index.uris.owner(uri)?, uri.into())))
    }

    /// Whether one of the listed tools of `server` has its MCP App at `own_uri`.
    pub fn has_app_at(&self, server: &str, own_uri: &str) -> bool {
        let mut is_found = false;
        for tool in self.member(server).iter().flat_map(|member| &member.status.offer[List::Tools].entries) {
            map_app_uri(&mut tool.definition.clone(), |uri| {
                is_found |= uri == own_uri;
                None
            });
        }
        is_found
    }

    /// The form that a member's URI must take for clients, if as it stands it would lead to another server.
    pub fn expose_uri(&self, member: usize, uri: &str) -> Option<String> {
        self.locate_uri(uri)
            .filter(|(owner, own)| *owner != member || own != uri)
            .map(|_| self.mark_uri(member, uri))
    }

    /// A member's URI in the form that leads to that member whatever the others list.
    pub fn mark_uri(&self, member: usize, uri: &str) -> String {
        self.index.uris.mark(member, uri)
    }
}

/// Shows `map` the URI of the app that a tool or a result names, in either spelling, and puts in what it gives.
pub fn map_app_uri(holder: &mut Object, mut map: impl FnMut(&str) -> Option<String>) {
    let Some(mut meta) = holder.object(META) else { return };
    let mut replace = |object: &mut Object, key| {
        if let Some(uri) = object.str(key).and_then(|uri| map(&uri)) {
            object.set(key, json::string(&uri));
        }
    };
    replace(&mut meta, "ui/resourceUri");
    let mut app = meta.object("ui").unwrap_or_default();
    replace(&mut app, "resourceUri");
    if app.is_edited() {
        meta.set("ui", app);
    }
    if meta.is_edited() {
        holder.set(META, meta);
    }
}

/// The text of a template between its expressions.
pub(crate) fn literals(template: &str) -> Vec<String> {
    template
        .split('{')
        .map(|part| part.split_once('}').map_or(part, |(_, literal)| literal).to_owned())
        .collect()
}

/// Lets any text stand for an expression, since servers read their own templates loosely too.
pub(crate) fn expands_to(literals: &[String], uri: &str) -> bool {
    let [first, middle @ .., last] = literals else {
        return literals.first().is_some_and(|only| only == uri);
    };
    let inner = uri.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    inner
        .and_then(|inner| middle.iter().try_fold(inner, |rest, literal| Some(rest.split_once(literal)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_matches_its_expansions() {
        let template = literals("repo://{owner}/issues/{id}{?page}");
        assert!(expands_to(&template, "repo://a/issues/7?page=2"));
        assert!(!expands_to(&template, "repo://a/pulls/7"));
        assert!(!expands_to(&literals("memo://one"), "memo://one/two"));
    }
}
