//! What one server offers: its four lists, checked entry by entry.

mod repair;

use std::{
    collections::HashSet,
    ops::{Index, IndexMut},
    sync::Arc,
};

use bytes::Bytes;

use super::Agreement;
use crate::{
    config::ToolFilter,
    report::{Stage, redact::excerpt},
    wire::{Method, Object, mirror::Mirror},
};

const MAX_WARNINGS: usize = 32;

/// One of the lists that a server can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum List {
    Tools,
    Resources,
    Templates,
    Prompts,
}

impl List {
    /// All four, in the order of their stages.
    pub const ALL: [Self; 4] = [Self::Tools, Self::Resources, Self::Templates, Self::Prompts];

    /// The stage that fetches it.
    pub fn stage(self) -> Stage {
        [Stage::ToolsList, Stage::ResourcesList, Stage::TemplatesList, Stage::PromptsList][self as usize]
    }

    /// The request that fetches it.
    pub fn method(self) -> Method {
        [Method::ListTools, Method::ListResources, Method::ListTemplates, Method::ListPrompts][self as usize]
            .clone()
    }

    /// The notification that says that it has changed.
    pub fn changed(self) -> Method {
        [Method::ToolsChanged, Method::ResourcesChanged, Method::ResourcesChanged, Method::PromptsChanged]
            [self as usize]
            .clone()
    }

    /// The lists that `notification` says have changed.
    pub fn changed_by(notification: &Method) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(move |list| list.changed() == *notification)
    }

    /// The flag by which a listen asks for that notification.
    pub fn listen_key(self) -> &'static str {
        ["toolsListChanged", "resourcesListChanged", "resourcesListChanged", "promptsListChanged"]
            [self as usize]
    }

    /// The server capability that announces it.
    pub fn capability(self) -> &'static str {
        ["tools", "resources", "resources", "prompts"][self as usize]
    }

    /// The member of the result that holds it.
    pub fn member(self) -> &'static str {
        ["tools", "resources", "resourceTemplates", "prompts"][self as usize]
    }

    /// The member that identifies an entry.
    pub fn key(self) -> &'static str {
        ["name", "uri", "uriTemplate", "name"][self as usize]
    }

    fn noun(self) -> &'static str {
        ["tool", "resource", "resource template", "prompt"][self as usize]
    }
}

/// A server's handshake and its lists, as last seen.
#[derive(Clone, Debug, Default)]
pub struct Offer {
    /// None until a handshake has succeeded, in this run or in the one that was cached.
    pub agreement: Option<Arc<Agreement>>,
    lists: [Arc<Listing>; 4],
}

impl Offer {
    /// Whether both hold the very same lists. No entry is compared.
    pub(crate) fn shares_lists_with(&self, other: &Self) -> bool {
        self.lists.iter().zip(&other.lists).all(|(ours, theirs)| Arc::ptr_eq(ours, theirs))
    }
}

impl Index<List> for Offer {
    type Output = Arc<Listing>;

    fn index(&self, list: List) -> &Arc<Listing> {
        &self.lists[list as usize]
    }
}

impl IndexMut<List> for Offer {
    fn index_mut(&mut self, list: List) -> &mut Arc<Listing> {
        &mut self.lists[list as usize]
    }
}

/// The entries of one list that are fit to be served.
#[derive(Debug, Default)]
pub struct Listing {
    pub entries: Vec<Arc<Entry>>,
    /// What was repaired or withheld.
    pub warnings: Vec<String>,
    /// The length of all definitions together.
    pub bytes: usize,
}

/// A tool, resource, template or prompt.
#[derive(Debug)]
pub struct Entry {
    /// The server's own name or URI for it.
    pub key: String,
    /// Its definition as the server sent it, but for repairs.
    pub definition: Object,
    /// A tool's arguments that travel in headers too.
    pub mirrors: Vec<Mirror>,
    /// A tool's `readOnlyHint`.
    pub is_read_only: bool,
}

/// What decides whether an entry is served.
#[derive(Clone, Copy)]
pub(super) struct Rules<'a> {
    pub tools: &'a ToolFilter,
    /// Requests carry `Mcp-Param-*` headers, so a tool that declares them wrongly cannot be called.
    pub mirrors_arguments: bool,
}

impl Listing {
    /// Keeps the definitions that no client would choke on, since one bad one can cost every server.
    pub(super) fn check(list: List, definitions: &[Bytes], rules: Rules<'_>) -> Self {
        let mut listing = Self::default();
        let mut seen = HashSet::new();
        for text in definitions {
            let definition = Object::parse(text).unwrap_or_default();
            let Some(key) = definition.str(list.key()).filter(|key| !key.is_empty()).map(String::from) else {
                listing.warn(format!(
                    "a {} with no {} is withheld: {}",
                    list.noun(),
                    list.key(),
                    String::from_utf8_lossy(text)
                ));
                continue;
            };
            if list == List::Tools && !rules.tools.allows(&key) {
                continue;
            }
            let checked = match seen.contains(&key) {
                true => Err("it is listed twice; the first is served".into()),
                false => Entry::check(list, key.clone(), definition, rules),
            };
            match checked {
                Ok((entry, repairs)) => {
                    if !repairs.is_empty() {
                        listing.warn(format!(
                            "{} \"{key}\" was repaired: {}",
                            list.noun(),
                            repairs.join("; ")
                        ));
                    }
                    listing.bytes += entry.definition.original().len();
                    listing.entries.push(Arc::new(entry));
                    seen.insert(key);
                }
                Err(reason) => listing.warn(format!("{} \"{key}\" is withheld: {reason}", list.noun())),
            }
        }
        listing
    }

    /// Whether clients would see no difference.
    pub fn same_as(&self, other: &Self) -> bool {
        self.definitions().eq(other.definitions())
    }

    pub(super) fn definitions(&self) -> impl Iterator<Item = &Bytes> {
        self.entries.iter().map(|entry| entry.definition.original())
    }

    pub(super) fn warn(&mut self, warning: String) {
        let warning = excerpt(&warning, 300);
        match self.warnings.len() {
            ..MAX_WARNINGS => self.warnings.push(warning),
            MAX_WARNINGS => {
                self.warnings.push("more entries were repaired or withheld; the log names them".into())
            }
            _ => tracing::warn!("{warning}"),
        }
    }
}

impl Entry {
    fn check(
        list: List,
        key: String,
        mut definition: Object,
        rules: Rules<'_>,
    ) -> Result<(Self, Vec<String>), String> {
        let repairs = repair::repair(list, &mut definition)?;
        if definition.is_edited() {
            definition = Object::parse(&definition.to_bytes()).map_err(|error| error.to_string())?;
        }
        let mirrors = match definition.bytes("inputSchema").map(|schema| Mirror::declared_in(&schema)) {
            Some(Err(reason)) if rules.mirrors_arguments => return Err(reason),
            declared => declared.and_then(Result::ok).unwrap_or_default(),
        };
        let is_read_only =
            definition.object("annotations").and_then(|hints| hints.read("readOnlyHint")) == Some(true);
        Ok((Self { key, definition, mirrors, is_read_only }, repairs))
    }
}
