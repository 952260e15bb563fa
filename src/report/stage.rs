//! Where a server stands, and which step of opening it is under way.

use strum::{Display, EnumIter, EnumString, IntoStaticStr};

/// Where a server stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumIter, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum State {
    /// Its first attempt, or one after a restart, is under way.
    Starting,
    /// Usable.
    Ready,
    /// Usable, and carrying a failure.
    Degraded,
    /// Not usable; the failure says why.
    Failed,
    /// Not running, and started by the next call.
    Idle,
    /// Switched off in the config.
    Disabled,
}

impl State {
    /// Whether calls to the server can be served.
    pub fn is_usable(self) -> bool {
        matches!(self, Self::Ready | Self::Degraded | Self::Idle)
    }
}

/// A step of opening a server, in order.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumIter, EnumString, IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    /// Reading the server's entry.
    Config,
    /// Waiting between attempts.
    Backoff,
    /// Launching the process, or opening the TCP and TLS connection.
    Connect,
    /// Agreeing on a protocol revision.
    Handshake,
    /// Listing tools.
    #[strum(serialize = "tools/list")]
    ToolsList,
    /// Listing resources.
    #[strum(serialize = "resources/list")]
    ResourcesList,
    /// Listing resource templates.
    #[strum(serialize = "resources/templates/list")]
    TemplatesList,
    /// Listing prompts.
    #[strum(serialize = "prompts/list")]
    PromptsList,
    /// Serving calls.
    Ready,
}
