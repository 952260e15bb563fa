//! The capabilities and instructions that the gateway offers for its servers.

use super::{client::capabilities::without_tasks, extensions};
use crate::{
    catalog::{Catalog, Member},
    discovery::List,
    wire::{Object, Revision, json},
};

/// What the gateway offers for servers that it knows nothing of yet, since capabilities are said only once.
const EVERYTHING: &str = r#"{"tools":{"listChanged":true},"resources":{"listChanged":true,"subscribe":true},"prompts":{"listChanged":true},"logging":{},"completions":{}}"#;

pub(super) fn introduce(catalog: &Catalog, revision: Revision) -> Object {
    let mut introduction = Object::default().with("capabilities", capabilities(catalog, revision));
    let instructions = catalog.instructions();
    if !instructions.is_empty() {
        introduction.set("instructions", json::string(&instructions));
    }
    introduction
}

fn capabilities(catalog: &Catalog, revision: Revision) -> Object {
    let of = |member: &Member| {
        let agreement = member.status.offer.agreement.as_ref()?;
        let capabilities = agreement.capabilities.clone();
        Some(if agreement.revision.is_stateless() == revision.is_stateless() {
            capabilities
        } else {
            without_tasks(capabilities)
        })
    };
    if let Some(mut own) = catalog.members.first().filter(|_| !catalog.is_merged).and_then(of) {
        // Any list can change here, if only because its server fails.
        for list in List::ALL {
            if own.has(list.capability()) || !catalog.members[0].status.offer[list].entries.is_empty() {
                own.update(list.capability(), |capability| capability.set("listChanged", "true"));
            }
        }
        return own;
    }
    let mut merged = Object::parse(&EVERYTHING.into()).unwrap_or_default();
    for capabilities in catalog.members.iter().filter_map(of) {
        if let Some(tasks) = capabilities.bytes("tasks") {
            merged.set_default("tasks", tasks);
        }
        for (name, settings) in capabilities.object("extensions").unwrap_or_default().entries() {
            if let Some(settings) = extensions::when_merged(catalog, &name, settings) {
                merged.update("extensions", |extensions| extensions.set(name.into_owned(), settings));
            }
        }
    }
    merged
}
