//! The checks that need only the schema at hand.

use std::collections::HashSet;

use bytes::Bytes;

use super::{findings::Findings, keywords::Kind, pattern};
use crate::{
    agents::tool_rules::Flaw,
    wire::{Object, json},
};

pub(super) fn parameter_names(findings: &mut Findings<'_>, root: &Object) {
    let is_plain = |name: &str| {
        (1..=64).contains(&name.len())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || "_.-".contains(it))
    };
    let properties = root.object("properties").unwrap_or_default();
    if let Some((name, _)) = properties.entries().find(|(name, _)| !is_plain(name)) {
        findings.note(Flaw::ParameterName, "", || format!("has a parameter named \"{name}\""), false);
    }
}

/// Drafts 3 and 4 had flags where later ones have a list and a number.
pub(super) fn old_spellings(findings: &mut Findings<'_>, schema: &mut Object, is_property: bool) {
    if let Some(flag) = schema.read::<bool>("required")
        && findings.note(Flaw::RequiredFlag, "required", || format!("is {flag}"), is_property || !flag)
    {
        schema.remove("required");
    }
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(flag) = schema.read::<bool>(exclusive)
            && findings.invalid(exclusive, || format!("is {flag}"), true)
        {
            let bound = schema.bytes(bound).filter(|it| flag && Kind::Number.takes(it));
            schema.set_or_remove(exclusive, bound);
        }
    }
}

/// Lists in `required` the properties whose own flag was taken away.
pub(super) fn required_flags(findings: &mut Findings<'_>, original: &Object, schema: &mut Object) {
    if !schema.is_edited() || !findings.mended.contains(&findings.on_this_side(Flaw::RequiredFlag)) {
        return;
    }
    let properties = original.object("properties").unwrap_or_default();
    let is_flagged = |text: &Bytes| Object::parse(text).is_ok_and(|it| it.read("required") == Some(true));
    let flagged = properties.entries().filter(|(_, text)| is_flagged(text)).map(|(name, _)| name.into());
    let mut required: Vec<String> = schema.read("required").unwrap_or_default();
    let mut listed: HashSet<_> = required.iter().cloned().collect();
    let before = required.len();
    required.extend(flagged.filter(|name: &String| listed.insert(name.clone())));
    if required.len() > before {
        schema.set("required", json::encode(&required));
    }
}

/// Keywords outside JSON Schema that make Ajv, the TypeScript SDK's validator, throw.
pub(super) fn extension(findings: &mut Findings<'_>, schema: &mut Object, keyword: &str, value: &Bytes) {
    let has = |name: &str| contains(value, name);
    let is_refused = match keyword {
        "id" | "$async" => true,
        "nullable" => {
            let allows_null = schema.get("type").map(|types| contains(types, "null"));
            !Kind::Flag.takes(value) || allows_null.is_none_or(|allows| allows && &value[..] == b"false")
        }
        "const" | "default" => false,
        "formatMinimum" | "formatMaximum" | "formatExclusiveMinimum" | "formatExclusiveMaximum" => true,
        _ => has("$id\"") || has("$anchor\"") || has("$dynamicAnchor\""),
    };
    if is_refused && findings.invalid(keyword, || "cannot be compiled".into(), keyword == "id") {
        schema.remove("id");
    }
}

pub(super) fn patterns(findings: &mut Findings<'_>, schema: &mut Object) {
    let problem = || "is not a JavaScript regular expression".into();
    if let Some(invalid) = schema.str("pattern").filter(|it| !pattern::is_valid(it)) {
        let respelled = pattern::respell(&invalid).map(|it| json::string(&it));
        if let Some(respelled) = findings.mend(Flaw::InvalidPattern, "pattern", problem, respelled) {
            schema.set("pattern", respelled);
        }
    }
    if schema
        .object("patternProperties")
        .is_some_and(|it| it.entries().any(|(key, _)| !pattern::is_valid(&key)))
    {
        findings.note(Flaw::InvalidPattern, "patternProperties", problem, false);
    }
}

pub(super) fn contains(text: &[u8], part: &str) -> bool {
    memchr::memmem::find(text, part.as_bytes()).is_some()
}
