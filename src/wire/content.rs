//! The content blocks that rollcall writes itself.

use super::{Object, json};

/// A content block of text.
pub fn text_block(text: &str) -> Object {
    Object::default().with("type", r#""text""#).with("text", json::string(text))
}
