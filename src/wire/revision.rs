//! The protocol revisions that rollcall speaks.

use strum::{Display, EnumString, IntoStaticStr, VariantArray};

/// A revision of MCP. Later ones compare greater.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumString, IntoStaticStr, VariantArray,
)]
pub enum Revision {
    /// The first, with the HTTP+SSE transport.
    #[strum(serialize = "2024-11-05")]
    Nov2024,
    /// Adds Streamable HTTP, audio and batches.
    #[strum(serialize = "2025-03-26")]
    Mar2025,
    /// Drops batches; adds elicitation, resource links and structured content.
    #[strum(serialize = "2025-06-18")]
    Jun2025,
    /// The last with a handshake; adds URL elicitation and tasks.
    #[strum(serialize = "2025-11-25")]
    Nov2025,
    /// Stateless: every request carries its revision and the client's capabilities.
    #[strum(serialize = "2026-07-28")]
    Jul2026,
}

impl Revision {
    /// The latest revision that opens with `initialize`.
    pub const LATEST_HANDSHAKE: Self = Self::Nov2025;
    /// The latest revision.
    pub const LATEST: Self = Self::Jul2026;

    /// Whether the revision does without a handshake and sessions.
    pub fn is_stateless(self) -> bool {
        self >= Self::Jul2026
    }

    /// The revision as the wire spells it.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}
