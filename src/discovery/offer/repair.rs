//! Respells a definition that strict clients refuse, where another spelling means the same.

use bytes::Bytes;

use super::List;
use crate::wire::{Object, json};

#[derive(Clone, Copy, strum::Display)]
enum Kind {
    #[strum(serialize = "a string")]
    Text,
    #[strum(serialize = "a boolean")]
    Flag,
    #[strum(serialize = "a number")]
    Number,
    #[strum(serialize = "an object")]
    Map,
    #[strum(serialize = "an array")]
    Array,
}

type Members = &'static [(&'static str, Kind)];

const ENTRY: Members = &[
    ("title", Kind::Text),
    ("description", Kind::Text),
    ("mimeType", Kind::Text),
    ("size", Kind::Number),
    ("icons", Kind::Array),
    ("annotations", Kind::Map),
    ("execution", Kind::Map),
    ("outputSchema", Kind::Map),
    ("_meta", Kind::Map),
];
const ANNOTATIONS: Members = &[
    ("title", Kind::Text),
    ("readOnlyHint", Kind::Flag),
    ("destructiveHint", Kind::Flag),
    ("idempotentHint", Kind::Flag),
    ("openWorldHint", Kind::Flag),
    ("audience", Kind::Array),
    ("priority", Kind::Number),
];
const SCHEMA: Members = &[("properties", Kind::Map), ("required", Kind::Array)];
const ARGUMENT: Members = &[("title", Kind::Text), ("description", Kind::Text), ("required", Kind::Flag)];

/// Says what was respelled, or why the definition cannot be served.
pub(super) fn repair(list: List, definition: &mut Object) -> Result<Vec<String>, String> {
    if let Some(key) = definition.duplicate(&[list.key(), "inputSchema"]) {
        return Err(format!("\"{key}\" stands twice"));
    }
    let mut repairs = Repairs(Vec::new());
    repairs.optional(definition, "", ENTRY)?;
    within(definition, "annotations", |annotations| {
        repairs.optional(annotations, "annotations.", ANNOTATIONS)
    })?;
    if definition.array("icons").is_some_and(|icons| !icons.iter().all(|icon| has_text(icon, "src"))) {
        return Err("an icon has no src".into());
    }
    match list {
        List::Tools => repairs.schemas(definition)?,
        List::Prompts => repairs.arguments(definition)?,
        List::Resources | List::Templates if definition.str("name").is_none() => {
            repairs.0.push("it has no name, so its URI stands for one".into());
            definition.set("name", definition.bytes(list.key()).unwrap_or_default());
        }
        List::Resources | List::Templates => {}
    }
    Ok(repairs.0)
}

struct Repairs(Vec<String>);

impl Repairs {
    /// Null, and PHP's `[]` for an empty object, say no more than leaving the member out.
    fn optional(&mut self, object: &mut Object, path: &str, members: Members) -> Result<(), String> {
        for &(key, kind) in members {
            match (kind, object.get(key)) {
                (_, None)
                | (Kind::Text, Some([b'"', ..]))
                | (Kind::Flag, Some(b"true" | b"false"))
                | (Kind::Number, Some([b'-' | b'0'..=b'9', ..]))
                | (Kind::Map, Some([b'{', ..]))
                | (Kind::Array, Some([b'[', ..])) => {}
                (_, Some(empty @ b"null"))
                | (Kind::Map, Some(empty @ b"[]"))
                | (Kind::Array, Some(empty @ b"{}")) => {
                    self.0.push(format!("{path}{key} was {}", String::from_utf8_lossy(empty)));
                    object.remove(key);
                }
                _ => return Err(format!("{path}{key} is not {kind}")),
            }
        }
        Ok(())
    }

    fn schemas(&mut self, tool: &mut Object) -> Result<(), String> {
        match tool.get("inputSchema") {
            None | Some(b"null" | b"[]" | b"true") => {
                self.0.push("it has no inputSchema".into());
                tool.set("inputSchema", r#"{"type":"object"}"#);
            }
            Some([b'{', ..]) => {}
            Some(_) => return Err("inputSchema is not an object".into()),
        }
        within(tool, "inputSchema", |schema| {
            // Arguments are always an object, so a schema that allows one may as well say so.
            let allows_object = schema
                .read::<Vec<String>>("type")
                .is_some_and(|types| types.iter().any(|kind| kind == "object"));
            if !schema.has("type") || allows_object {
                self.0.push("inputSchema did not have \"type\": \"object\"".into());
                schema.set("type", r#""object""#);
            }
            match schema.str("type").as_deref() {
                Some("object") => self.schema(schema, "inputSchema."),
                _ => Err("the type of inputSchema is not \"object\"".into()),
            }
        })?;
        within(tool, "outputSchema", |schema| self.schema(schema, "outputSchema."))
    }

    fn schema(&mut self, schema: &mut Object, path: &str) -> Result<(), String> {
        self.optional(schema, path, SCHEMA)?;
        if schema.array("required").is_some_and(|names| !names.iter().all(|name| name.starts_with(b"\""))) {
            return Err(format!("{path}required is not an array of strings"));
        }
        within(schema, "properties", |properties| {
            let odd: Vec<_> = properties
                .entries()
                .filter(|(_, value)| !value.starts_with(b"{"))
                .map(|(name, value)| (name.into_owned(), value))
                .collect();
            for (name, value) in odd {
                let respelled = match &value[..] {
                    b"true" | b"[]" => "{}",
                    b"false" => r#"{"not":{}}"#,
                    _ => return Err(format!("{path}properties.{name} is not a schema")),
                };
                self.0.push(format!("{path}properties.{name} was not an object"));
                properties.set(name, respelled);
            }
            Ok(())
        })
    }

    fn arguments(&mut self, prompt: &mut Object) -> Result<(), String> {
        self.optional(prompt, "", &[("arguments", Kind::Array)])?;
        let repairs_before = self.0.len();
        let mut arguments = Vec::new();
        for text in prompt.array("arguments").unwrap_or_default() {
            let mut argument = Object::parse(&text)
                .ok()
                .filter(|_| has_text(&text, "name"))
                .ok_or("an argument has no name")?;
            self.optional(&mut argument, "an argument's ", ARGUMENT)?;
            arguments.push(argument.to_bytes());
        }
        if self.0.len() > repairs_before {
            prompt.set("arguments", json::array(arguments));
        }
        Ok(())
    }
}

/// Checks a member that is an object, and writes it back only if `check` changed it.
fn within(
    parent: &mut Object,
    key: &'static str,
    check: impl FnOnce(&mut Object) -> Result<(), String>,
) -> Result<(), String> {
    let Some(mut member) = parent.object(key) else { return Ok(()) };
    check(&mut member)?;
    if member.is_edited() {
        parent.set(key, member);
    }
    Ok(())
}

fn has_text(object: &Bytes, key: &str) -> bool {
    Object::parse(object).is_ok_and(|object| object.str(key).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn repaired(tool: &'static str) -> String {
        let mut definition = Object::parse(&tool.into()).unwrap();
        repair(List::Tools, &mut definition)
            .map_or_else(|reason| reason, |repairs| format!("{definition:?} {repairs:?}"))
    }

    #[test]
    fn a_tool_is_respelled_or_refused() {
        insta::assert_snapshot!([
            repaired(r#"{"name": "a", "inputSchema": {"type": "object", "maximum": 1e400}}"#),
            repaired(r#"{"name":"a","description":null,"inputSchema":{"properties":{"x":true},"required":null}}"#),
            repaired(r#"{"name":"a","inputSchema":{"type":"string"}}"#),
            repaired(r#"{"name":"a","inputSchema":{"type":"object","required":"x"}}"#),
        ].join("\n"), @r#"
        {"name": "a", "inputSchema": {"type": "object", "maximum": 1e400}} []
        {"name":"a","inputSchema":{"properties":{"x":{}},"type":"object"}} ["description was null", "inputSchema did not have \"type\": \"object\"", "inputSchema.required was null", "inputSchema.properties.x was not an object"]
        the type of inputSchema is not "object"
        inputSchema.required is not an array
        "#);
    }
}
