//! The names of MCP's requests and notifications.

use std::fmt;

macro_rules! methods {
    ($($variant:ident = $name:literal,)*) => {
        /// The method of a request or a notification.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub enum Method {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
            /// One that no known revision defines.
            Other(Box<str>),
        }

        impl Method {
            /// The name of a known method. Unknown ones share one, so that telemetry stays bounded.
            pub fn label(&self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Other(_) => "_OTHER",
                }
            }
        }

        impl From<&str> for Method {
            fn from(name: &str) -> Self {
                match name {
                    $($name => Self::$variant,)*
                    _ => Self::Other(name.into()),
                }
            }
        }
    };
}

methods! {
    CallTool = "tools/call",
    GetPrompt = "prompts/get",
    ReadResource = "resources/read",
    Complete = "completion/complete",
    ListTools = "tools/list",
    ListResources = "resources/list",
    ListTemplates = "resources/templates/list",
    ListPrompts = "prompts/list",
    Initialize = "initialize",
    Discover = "server/discover",
    Ping = "ping",
    SetLevel = "logging/setLevel",
    Subscribe = "resources/subscribe",
    Unsubscribe = "resources/unsubscribe",
    Listen = "subscriptions/listen",
    GetTask = "tasks/get",
    TaskResult = "tasks/result",
    UpdateTask = "tasks/update",
    CancelTask = "tasks/cancel",
    ListTasks = "tasks/list",
    CreateMessage = "sampling/createMessage",
    Elicit = "elicitation/create",
    ListRoots = "roots/list",
    Initialized = "notifications/initialized",
    Cancelled = "notifications/cancelled",
    Progress = "notifications/progress",
    Log = "notifications/message",
    ToolsChanged = "notifications/tools/list_changed",
    ResourcesChanged = "notifications/resources/list_changed",
    PromptsChanged = "notifications/prompts/list_changed",
    RootsChanged = "notifications/roots/list_changed",
    ResourceUpdated = "notifications/resources/updated",
    ElicitationComplete = "notifications/elicitation/complete",
    TaskStatus = "notifications/tasks/status",
    TaskChanged = "notifications/tasks",
    Acknowledged = "notifications/subscriptions/acknowledged",
}

impl Method {
    /// The name on the wire.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Other(name) => name,
            known => known.label(),
        }
    }

    /// The parameter that says what a request is about, which `Mcp-Name` repeats.
    pub fn subject(&self) -> Option<&'static str> {
        match self {
            Self::CallTool | Self::GetPrompt => Some("name"),
            Self::ReadResource => Some("uri"),
            Self::GetTask | Self::UpdateTask | Self::CancelTask => Some("taskId"),
            _ => None,
        }
    }

    /// Whether only a client sends such a request. From a server it is a quotation, as in a log.
    pub fn is_for_servers(&self) -> bool {
        use Method::*;
        matches!(
            self,
            CallTool
                | GetPrompt
                | ReadResource
                | Complete
                | ListTools
                | ListResources
                | ListTemplates
                | ListPrompts
                | Initialize
                | Discover
                | SetLevel
                | Subscribe
                | Unsubscribe
                | Listen
        )
    }

    /// Whether a notification names its own subject, and so belongs to no request on whichever stream it came.
    pub fn stands_alone(&self) -> bool {
        use Method::*;
        matches!(
            self,
            ToolsChanged
                | ResourcesChanged
                | PromptsChanged
                | ResourceUpdated
                | TaskStatus
                | TaskChanged
                | ElicitationComplete
        )
    }

    /// Whether the answer may be `input_required`.
    pub fn may_require_input(&self) -> bool {
        matches!(self, Self::CallTool | Self::GetPrompt | Self::ReadResource)
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
