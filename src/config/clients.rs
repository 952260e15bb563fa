//! The old names of the dialects, until `cli/install/client.rs` uses the profiles.

pub use crate::agents::clients::{CLAUDE_FOLDER, CODEX_FOLDER, GEMINI_HOME};
use crate::agents::{Dialect, clients};

pub const CLAUDE_CODE: Dialect = clients::CLAUDE_CODE.dialect;
pub const CLAUDE_DESKTOP: Dialect = clients::CLAUDE_DESKTOP.dialect;
pub const CODEX: Dialect = clients::CODEX.dialect;
pub const CURSOR: Dialect = clients::CURSOR.dialect;
pub const VS_CODE: Dialect = clients::VS_CODE.dialect;
pub const GEMINI: Dialect = clients::GEMINI.dialect;
