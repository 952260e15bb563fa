//! How much of a result each client shows its model, as seen in the requests that they send.

use super::placement::is_error;
use crate::wire::Object;

/// Where a client cuts the middle out of a long text, at least this much of its end is left.
const KEPT_END: usize = 4800;

/// Whether this client hides a result's text from its model when there is `structuredContent`.
pub fn drops_text(client: &str) -> bool {
    Reader::of(client).drops_text()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reader {
    ClaudeCode,
    Codex,
    Gemini,
    VsCode,
    Other,
}

impl Reader {
    /// By the name in `clientInfo`.
    pub fn of(client: &str) -> Self {
        let known = [
            ("claude-code", Self::ClaudeCode),
            ("codex", Self::Codex),
            ("gemini-cli", Self::Gemini),
            ("Visual Studio Code", Self::VsCode),
        ];
        known.into_iter().find(|(name, _)| client.starts_with(name)).map_or(Self::Other, |(_, reader)| reader)
    }

    pub fn drops_text(self) -> bool {
        matches!(self, Self::ClaudeCode | Self::Codex | Self::VsCode)
    }

    /// Whether the model is given this result's `structuredContent` in place of its text.
    pub fn reads_structure(self, result: &Object) -> bool {
        self.drops_text()
            && result.has("structuredContent")
            && !(self == Self::ClaudeCode && is_error(result))
    }

    /// The bytes that can be added at the end of `result` and still reach the model.
    pub fn spare_bytes(self, result: &Object) -> usize {
        let structure = self.reads_structure(result);
        // Each limit is somewhat under the size at which the client was seen to cut.
        let (limit, kept_end): (usize, _) = match self {
            Self::ClaudeCode if is_error(result) => (9500, KEPT_END),
            Self::ClaudeCode => (40_000, 0),
            Self::Codex if structure => (11_000, KEPT_END),
            Self::Codex => (11_000, 0),
            Self::Gemini => (60_000, 0),
            Self::VsCode | Self::Other => return usize::MAX,
        };
        let half = result.get(if structure { "structuredContent" } else { "content" });
        limit.saturating_sub(half.map_or(0, <[u8]>::len)).max(kept_end)
    }
}
