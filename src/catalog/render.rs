//! The definitions and lists that a client is given.

use bytes::Bytes;

use super::{Catalog, route::Route, uris::map_app_uri};
use crate::{
    agents::{AgentProfile, tool_rules::ToolRules},
    discovery::List,
    wire::{Object, json},
};

/// What decides in which form a client gets a tool's definition.
#[derive(Clone, Copy, PartialEq)]
pub struct ToolFormat {
    pub rules: &'static ToolRules,
    pub is_stateless: bool,
}

impl ToolFormat {
    /// For the client that has this name in its `clientInfo`.
    pub fn new(client: &str, is_stateless: bool) -> Self {
        Self { rules: AgentProfile::of_client(client).tool_rules, is_stateless }
    }
}

/// A list, its format if it is that of tools, and the caller's number for what else it varies by.
pub(super) type Form = (List, Option<ToolFormat>, u8);

/// A list as a JSON array.
#[derive(Clone)]
pub struct Rendered {
    pub json: Bytes,
    /// How many entries it has.
    pub count: usize,
}

impl Catalog {
    /// A list other than that of tools.
    pub fn render(&self, list: List) -> Rendered {
        let definition = |route: &Route| self.expose(list, route, route.entry.definition.clone()).into();
        self.render_once((list, None, 0), || self.listed(list).map(definition).collect())
    }

    /// The list of these `tools`, which are asked for only once for each format and `variant`.
    pub fn render_tools(
        &self,
        format: ToolFormat,
        variant: u8,
        tools: impl FnOnce() -> Vec<Bytes>,
    ) -> Rendered {
        self.render_once((List::Tools, Some(format), variant), || {
            for member in &self.members {
                member.status.offer[List::Tools].serve_to(format.rules);
            }
            tools()
        })
    }

    /// A tool's definition in this format, unless the client cannot be given the tool.
    pub fn tool(&self, route: &Route, format: ToolFormat) -> Option<Object> {
        let mut tool =
            route.entry.definition_for(format.rules).filter(|_| !self.needs_other_era(route, format))?;
        if route.entry.has_other_output && !format.is_stateless {
            tool.remove("outputSchema");
        }
        Some(self.expose(List::Tools, route, tool))
    }

    /// Whether the tool runs only as a task of the handshake era, which a stateless client cannot start. A client that
    /// sees one server is given it all the same, since with no gateway it would have fallen back to that era.
    pub(super) fn needs_other_era(&self, route: &Route, format: ToolFormat) -> bool {
        let agreement = self.members[route.member].status.offer.agreement.as_ref();
        let needs_task = |execution: Object| execution.str("taskSupport").as_deref() == Some("required");
        format.is_stateless
            && self.is_merged
            && agreement.is_some_and(|agreement| !agreement.revision.is_stateless())
            && route.entry.definition.object("execution").is_some_and(needs_task)
    }

    /// `definition`, which is that of `route`, under the names that clients know.
    pub(super) fn expose(&self, list: List, route: &Route, mut definition: Object) -> Object {
        if *route.name != route.entry.key {
            definition.set(list.key(), json::string(&route.name));
        }
        if list == List::Tools && self.members.len() > 1 {
            map_app_uri(&mut definition, |uri| self.expose_uri(route.member, uri));
        }
        definition
    }

    fn render_once(&self, form: Form, definitions: impl FnOnce() -> Vec<Bytes>) -> Rendered {
        let mut rendered = self.rendered.lock();
        if let Some((_, known)) = rendered.iter().find(|(known, _)| *known == form) {
            return known.clone();
        }
        let definitions = definitions();
        let new = Rendered { count: definitions.len(), json: json::array(definitions) };
        rendered.push((form, new.clone()));
        new
    }
}
