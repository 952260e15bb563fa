//! What JSON Schema allows as the value of each keyword, and how near misses are respelled.

use std::{collections::HashSet, sync::LazyLock};

use bytes::Bytes;
use foldhash::HashMap;

use crate::wire::{Object, json};

#[derive(Clone, Copy, PartialEq, strum::Display)]
pub(super) enum Kind {
    #[strum(serialize = "a schema")]
    Schema,
    #[strum(serialize = "an array of schemas")]
    Schemas,
    #[strum(serialize = "an object")]
    SchemasByName,
    #[strum(serialize = "an object of arrays of names")]
    NamesByName,
    #[strum(serialize = "an array of distinct names")]
    Names,
    #[strum(serialize = "a type of JSON Schema")]
    Types,
    #[strum(serialize = "an array of distinct values")]
    Choices,
    #[strum(serialize = "an array")]
    Array,
    #[strum(serialize = "a string")]
    Text,
    #[strum(serialize = "a number")]
    Number,
    #[strum(serialize = "a number above 0")]
    Positive,
    #[strum(serialize = "a whole number")]
    Count,
    #[strum(serialize = "a boolean")]
    Flag,
}

const KEYWORDS: &[(Kind, &str)] = &[
    (Kind::Schema, "items additionalItems unevaluatedItems contains contentSchema not if then else"),
    (Kind::Schema, "additionalProperties unevaluatedProperties propertyNames"),
    (Kind::Schemas, "allOf anyOf oneOf prefixItems"),
    (Kind::SchemasByName, "properties patternProperties $defs definitions dependentSchemas dependencies"),
    (Kind::NamesByName, "dependentRequired"),
    (Kind::Names, "required"),
    (Kind::Types, "type"),
    (Kind::Choices, "enum"),
    (Kind::Array, "examples"),
    (Kind::Text, "title description format pattern contentEncoding contentMediaType"),
    (Kind::Text, "$comment $schema $id $anchor $dynamicAnchor $ref $dynamicRef"),
    (Kind::Number, "minimum maximum exclusiveMinimum exclusiveMaximum"),
    (Kind::Positive, "multipleOf"),
    (
        Kind::Count,
        "minLength maxLength minItems maxItems minProperties maxProperties minContains maxContains",
    ),
    (Kind::Flag, "uniqueItems deprecated readOnly writeOnly"),
];
const TYPES: [&str; 7] = ["string", "number", "integer", "boolean", "object", "array", "null"];

/// Whether the keyword only describes, so that a schema without it takes the same values.
pub(super) fn is_annotation(keyword: &str) -> bool {
    matches!(keyword, "title" | "description" | "examples" | "deprecated" | "readOnly" | "writeOnly")
        || matches!(keyword, "format" | "contentEncoding" | "contentMediaType" | "$comment" | "$schema")
}

impl Kind {
    /// The keyword, if JSON Schema has it, and its kind.
    pub fn of(keyword: &str) -> Option<(&'static str, Self)> {
        static BY_NAME: LazyLock<HashMap<&str, Kind>> = LazyLock::new(|| {
            let pairs = KEYWORDS.iter().flat_map(|(kind, names)| names.split(' ').map(|name| (name, *kind)));
            pairs.collect()
        });
        BY_NAME.get_key_value(keyword).map(|(name, kind)| (*name, *kind))
    }

    /// Whether `value` is of this kind. Schemas within it are not looked into.
    pub fn takes(self, value: &Bytes) -> bool {
        let number = || str::from_utf8(value).ok()?.parse::<f64>().ok().filter(|it| it.is_finite());
        let all = |takes: fn(&Bytes) -> bool, least| {
            json::elements(value).is_ok_and(|elements| {
                elements.len() >= least
                    && elements.iter().all(takes)
                    && elements.iter().collect::<HashSet<_>>().len() == elements.len()
            })
        };
        match self {
            Self::Schema => value.starts_with(b"{") || Self::Flag.takes(value),
            Self::Schemas => json::elements(value).is_ok_and(|schemas| !schemas.is_empty()),
            Self::SchemasByName => value.starts_with(b"{"),
            Self::NamesByName => Object::parse(value)
                .is_ok_and(|names| names.entries().all(|(_, names)| Self::Names.takes(&names))),
            Self::Names => all(|name| Self::Text.takes(name), 0),
            Self::Types => is_type(value) || all(is_type, 1),
            Self::Choices => all(|_| true, 1),
            Self::Array => value.starts_with(b"["),
            Self::Text => value.starts_with(b"\""),
            Self::Number => number().is_some(),
            Self::Positive => number().is_some_and(|number| number > 0.0),
            Self::Count => number().is_some_and(|number| number >= 0.0 && number.fract() == 0.0),
            Self::Flag => matches!(&value[..], b"true" | b"false"),
        }
    }

    /// What a value that is not of this kind must have meant.
    pub fn respell(self, value: &Bytes) -> Option<Bytes> {
        let respelled = match (self, json::elements(value)) {
            // PHP writes an empty object so.
            (Self::Schema | Self::SchemasByName, Ok(elements)) if elements.is_empty() => "{}".into(),
            (Self::Types, Ok(types)) => distinct(types.iter().map(type_meant).collect::<Option<_>>()?),
            (Self::Types, _) => type_meant(value)?,
            (Self::Schema, _) => {
                format!(r#"{{"type":{}}}"#, str::from_utf8(&type_meant(value)?).ok()?).into()
            }
            (Self::Names | Self::Choices, Ok(elements)) => distinct(elements),
            (Self::Number | Self::Positive | Self::Count | Self::Flag, _) => {
                json::encode(&serde_json::from_str::<serde_json::Value>(&json::text(value)?).ok()?)
            }
            _ => return None,
        };
        self.takes(&respelled).then_some(respelled)
    }
}

fn is_type(name: &Bytes) -> bool {
    json::text(name).is_some_and(|name| TYPES.contains(&&*name))
}

/// The type behind its name in a programming language.
fn type_meant(name: &Bytes) -> Option<Bytes> {
    let name = json::text(name)?.to_lowercase();
    let meant = match name.as_str() {
        "str" => "string",
        "int" => "integer",
        "float" | "double" => "number",
        "bool" => "boolean",
        "dict" => "object",
        "list" => "array",
        other => other,
    };
    TYPES.contains(&meant).then(|| json::string(meant))
}

fn distinct(elements: Vec<Bytes>) -> Bytes {
    let mut seen = HashSet::new();
    json::array(elements.iter().filter(|element| seen.insert(*element)))
}
