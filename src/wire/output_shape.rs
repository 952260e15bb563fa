//! Whether a tool's structured results can take one more member.

use super::Object;

/// The member of `structuredContent` that repeats a note from rollcall.
pub const NOTE_MEMBER: &str = "_rollcall";

/// At a schema's root, any of these could forbid one more member.
const RESTRICTIVE: [&str; 17] = [
    "$ref",
    "$dynamicRef",
    "$recursiveRef",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "const",
    "enum",
    "dependencies",
    "dependentSchemas",
    "dependentRequired",
    "propertyNames",
    "patternProperties",
    "maxProperties",
    "unevaluatedProperties",
];

/// Whether a tool's `outputSchema` leaves room for a note.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum OutputShape {
    /// There is no schema, or it takes any member.
    #[default]
    Open,
    /// A plain object that takes the note only once it is declared.
    Closed,
    /// Anything else.
    Opaque,
}

impl OutputShape {
    /// The shape of a tool's definition.
    pub fn of_tool(tool: &Object) -> Self {
        if !tool.has("outputSchema") {
            return Self::Open;
        }
        let Some(schema) = tool.object("outputSchema") else { return Self::Opaque };
        let taken = schema.has("properties")
            && schema.object("properties").is_none_or(|properties| properties.get(NOTE_MEMBER).is_some());
        if taken || RESTRICTIVE.iter().any(|keyword| schema.get(keyword).is_some()) {
            Self::Opaque
        } else if schema.get("additionalProperties").is_none_or(|extra| extra == b"true")
            || schema.object("additionalProperties").is_some_and(|extra| extra.is_empty())
        {
            Self::Open
        } else {
            Self::Closed
        }
    }
}
