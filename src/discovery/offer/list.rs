//! The four lists that a server can have, and the protocol's words for each.

use crate::{report::Stage, wire::Method};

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

    /// What one entry is called.
    pub fn noun(self) -> &'static str {
        ["tool", "resource", "resource template", "prompt"][self as usize]
    }
}
