//! Gives a definition the shape that the protocol demands of it, where another spelling means the same.

use bytes::Bytes;

use super::list::List;
use crate::wire::{Object, json};

/// serde_json reads 128 levels and pydantic 200, and both refuse the whole message for more.
const MAX_DEPTH: usize = 100;
/// Python refuses the whole message for an integer of more digits.
const MAX_DIGITS: usize = 4300;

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
    ("annotations", Kind::Map),
    ("execution", Kind::Map),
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
const ICON: Members = &[("mimeType", Kind::Text), ("sizes", Kind::Array), ("theme", Kind::Text)];
const SCHEMA: Members = &[("$schema", Kind::Text), ("properties", Kind::Map), ("required", Kind::Array)];
const ARGUMENT: Members = &[("title", Kind::Text), ("description", Kind::Text), ("required", Kind::Flag)];

/// The definition and what was respelled in it, or why it cannot be served.
pub(super) fn repair(list: List, sent: &Object) -> Result<(Object, Vec<String>), String> {
    let mut repairs = Repairs(Vec::new());
    let mut definition = match without_lone_surrogates(sent.original()) {
        Some(text) => {
            repairs.0.push("half of a surrogate pair became U+FFFD".into());
            Object::parse(&text).map_err(|error| error.to_string())?
        }
        None => sent.clone(),
    };
    if let Some(key) = definition.duplicate(&[list.key(), "description", "inputSchema", "outputSchema"]) {
        return Err(format!("\"{key}\" stands twice"));
    }
    repairs.optional(&mut definition, "", ENTRY)?;
    within(&mut definition, "annotations", |hints| repairs.optional(hints, "annotations.", ANNOTATIONS))?;
    repairs.dispensable(&mut definition, "icons", Repairs::icons);
    match list {
        List::Tools => {
            repairs.input_schema(&mut definition)?;
            repairs.dispensable(&mut definition, "outputSchema", Repairs::output_schema);
            within(&mut definition, "execution", |execution| repairs.execution(execution))?;
        }
        List::Prompts => repairs.arguments(&mut definition)?,
        List::Resources | List::Templates if definition.str("name").is_none() => {
            repairs.0.push("it has no name, so its URI stands for one".into());
            definition.set("name", definition.bytes(list.key()).unwrap_or_default());
        }
        List::Resources | List::Templates => {}
    }
    if definition.is_edited() {
        definition = Object::parse(&definition.to_bytes()).map_err(|error| error.to_string())?;
    }
    within_limits(definition.original())?;
    Ok((definition, repairs.0))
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

    /// Leaves out a member that the entry can do without, if `check` finds it beyond repair.
    fn dispensable(
        &mut self,
        entry: &mut Object,
        key: &'static str,
        check: fn(&mut Self, &mut Object) -> Result<(), String>,
    ) {
        let before = self.0.len();
        if let Err(reason) = check(self, entry) {
            self.0.truncate(before);
            self.0.push(format!("{key} is left out, since {reason}"));
            entry.remove(key);
        }
    }

    fn icons(&mut self, entry: &mut Object) -> Result<(), String> {
        self.optional(entry, "", &[("icons", Kind::Array)])?;
        self.each(entry, "icons", |repairs, icon| {
            repairs.optional(icon, "an icon's ", ICON)?;
            let is_sound = icon.str("src").is_some()
                && (!icon.has("sizes") || icon.read::<Vec<String>>("sizes").is_some())
                && icon.str("theme").is_none_or(|theme| theme == "light" || theme == "dark");
            if is_sound { Ok(()) } else { Err("an icon has no src, or invalid sizes or theme".into()) }
        })
    }

    fn execution(&mut self, execution: &mut Object) -> Result<(), String> {
        self.optional(execution, "execution.", &[("taskSupport", Kind::Text)])?;
        match execution.str("taskSupport").as_deref() {
            None | Some("required" | "optional" | "forbidden") => Ok(()),
            Some(_) => Err("execution.taskSupport is not required, optional or forbidden".into()),
        }
    }

    fn output_schema(&mut self, tool: &mut Object) -> Result<(), String> {
        self.optional(tool, "", &[("outputSchema", Kind::Map)])?;
        within_limits(tool.get("outputSchema").unwrap_or_default())?;
        within(tool, "outputSchema", |schema| self.schema(schema, "outputSchema."))
    }

    fn input_schema(&mut self, tool: &mut Object) -> Result<(), String> {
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
        })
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
        self.each(prompt, "arguments", |repairs, argument| {
            argument.str("name").ok_or("an argument has no name")?;
            repairs.optional(argument, "an argument's ", ARGUMENT)
        })
    }

    /// Checks the elements of a member that is an array, and writes it back only if `check` changed one.
    fn each(
        &mut self,
        parent: &mut Object,
        key: &'static str,
        check: impl Fn(&mut Self, &mut Object) -> Result<(), String>,
    ) -> Result<(), String> {
        let texts = parent.array(key).unwrap_or_default();
        let mut elements: Vec<_> = texts.iter().map(|text| Object::parse(text).unwrap_or_default()).collect();
        elements.iter_mut().try_for_each(|element| check(self, element))?;
        if elements.iter().any(Object::is_edited) {
            parent.set(key, json::array(elements.iter().map(Object::to_bytes)));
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

/// Fails for JSON that the parsers of common clients cannot read.
fn within_limits(json: &[u8]) -> Result<(), String> {
    let (mut depth, mut digits, mut in_string, mut bytes) = (0, 0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'{' | b'[', false) => depth += 1,
            (b'}' | b']', false) => depth -= 1,
            _ => {}
        }
        digits = if !in_string && byte.is_ascii_digit() { digits + 1 } else { 0 };
        if depth > MAX_DEPTH {
            return Err(format!("it has more than {MAX_DEPTH} levels of nesting"));
        } else if digits >= MAX_DIGITS {
            return Err(format!("it has a number of {MAX_DIGITS} digits or more"));
        }
    }
    Ok(())
}

/// A server that cuts a text in the middle of an emoji leaves half of a surrogate pair, for which the Python SDK
/// and serde_json refuse the whole message. None if `json` has no such half.
fn without_lone_surrogates(json: &[u8]) -> Option<Bytes> {
    let unit_at = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (None::<Vec<u8>>, 0);
    while let Some(found) = memchr::memchr(b'\\', json.get(at..)?) {
        at += found;
        match unit_at(at) {
            Some(0xd800..0xdc00) if matches!(unit_at(at + 6), Some(0xdc00..0xe000)) => at += 6,
            Some(0xd800..0xe000) => {
                mended.get_or_insert_with(|| json.into())[at + 2..at + 6].copy_from_slice(b"fffd")
            }
            _ => {}
        }
        at += 2;
    }
    mended.map(Bytes::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn repaired(tool: &'static str) -> String {
        repair(List::Tools, &Object::parse(&tool.into()).unwrap())
            .map_or_else(|reason| reason, |(definition, repairs)| format!("{definition:?} {repairs:?}"))
    }

    #[test]
    fn a_tool_is_respelled_or_refused() {
        insta::assert_snapshot!([
            repaired(r#"{"name": "a", "inputSchema": {"type": "object", "maximum": 1e400}}"#),
            repaired(r#"{"name":"a","description":null,"inputSchema":{"properties":{"x":true},"required":null}}"#),
            repaired(r#"{"name":"a","inputSchema":{"type":"string"}}"#),
            repaired(r#"{"name":"a","inputSchema":{"type":"object","required":"x"}}"#),
            repaired(r#"{"name":"a","title":"\ud83d\ude00\\ud83d\ud83d","inputSchema":{"type":"object"},"outputSchema":7}"#),
        ].join("\n"), @r#"
        {"name": "a", "inputSchema": {"type": "object", "maximum": 1e400}} []
        {"name":"a","inputSchema":{"properties":{"x":{}},"type":"object"}} ["description was null", "inputSchema did not have \"type\": \"object\"", "inputSchema.required was null", "inputSchema.properties.x was not an object"]
        the type of inputSchema is not "object"
        inputSchema.required is not an array
        {"name":"a","title":"\ud83d\ude00\\ud83d\ufffd","inputSchema":{"type":"object"}} ["half of a surrogate pair became U+FFFD", "outputSchema is left out, since outputSchema is not an object"]
        "#);
    }
}
