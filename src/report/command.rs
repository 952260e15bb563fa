//! How hints name rollcall, for a person who has no `rollcall` on their `PATH`.

use std::sync::OnceLock;

static COMMAND: OnceLock<String> = OnceLock::new();

/// Has hints name `command`, such as `npx mcp-rollcall`. Only the first call counts.
pub fn set(command: String) {
    COMMAND.get_or_init(|| command);
}

/// What a person types to run rollcall.
pub fn get() -> &'static str {
    COMMAND.get().map_or("rollcall", String::as_str)
}

/// `text`, with each `` `rollcall …` `` as a person can type it.
pub fn spell(text: &str) -> String {
    text.replace("`rollcall ", &format!("`{} ", get()))
}
