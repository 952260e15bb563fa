//! Puts a note where the client's model will read it, and keeps the result valid.

use bytes::Bytes;

use super::{
    reader::Reader,
    wording::{HANDOVER_BYTES, NOTICE_BYTES, SEPARATOR},
};
use crate::wire::{NOTE_MEMBER, Object, Outcome, OutputShape, json};

/// Adds the note's member to the schema of a [closed](OutputShape::Closed) tool. A client that
/// [drops text](super::drops_text) must get this definition in every list, as clients cache schemas.
pub fn declare_note(tool: &mut Object) {
    let declare = |properties: &mut Object| properties.set(NOTE_MEMBER, r#"{"type":"string"}"#);
    tool.update("outputSchema", |schema| schema.update("properties", declare));
}

/// Where an outcome has room for a note that will be read, and how much.
#[derive(Clone, Copy)]
pub struct Room {
    place: Place,
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    /// The message of a JSON-RPC error, which takes notices only.
    Message,
    Text,
    TextAndStructure,
}

impl Room {
    pub fn in_outcome(outcome: &Outcome, shape: OutputShape, reader: Reader) -> Option<Self> {
        let result = match outcome {
            Ok(result) => result,
            Err(error) => {
                let room = Self { place: Place::Message, bytes: usize::MAX };
                return matches!(error.get("message"), Some([b'"', ..])).then_some(room);
            }
        };
        if !matches!(result.get("content"), None | Some(b"null" | [b'[', ..])) {
            return None;
        }
        let extensible = shape == OutputShape::Open || (shape == OutputShape::Closed && reader.drops_text());
        let place = match result.get("structuredContent") {
            Some([b'{', ..]) if extensible => Place::TextAndStructure,
            _ if reader.reads_structure(result) => return None,
            _ => Place::Text,
        };
        let bytes = reader.spare_bytes(result);
        (bytes >= NOTICE_BYTES).then_some(Self { place, bytes })
    }

    pub fn takes_steers(self) -> bool {
        self.place != Place::Message
    }

    pub fn takes_handover(self) -> bool {
        self.takes_steers() && self.bytes >= HANDOVER_BYTES + NOTICE_BYTES
    }

    /// Splices `note` into the outcome that this room was found in.
    pub fn place(self, outcome: &mut Outcome, note: &str) {
        let (Ok(object) | Err(object)) = outcome;
        match self.place {
            Place::Message => {
                let message = object.get("message").unwrap_or(b"\"\"");
                let added = json::string(&format!("{SEPARATOR}{note}"));
                // The two strings become one, less the quotes where they meet.
                object.set("message", [&message[..message.len() - 1], &added[1..]].concat());
            }
            Place::Text => append_block(object, note),
            Place::TextAndStructure => {
                append_block(object, note);
                object.update("structuredContent", |structured| add_member(structured, note));
            }
        }
    }
}

pub fn is_error(result: &Object) -> bool {
    result.get("isError") == Some(b"true")
}

pub fn text_block(text: &str) -> Bytes {
    Object::default().with("type", r#""text""#).with("text", json::string(text)).to_bytes()
}

/// The block goes last, because some clients parse the first as JSON.
fn append_block(result: &mut Object, note: &str) {
    let block = text_block(note);
    let open = result.get("content").and_then(|content| content.strip_suffix(b"]")).unwrap_or(b"[");
    let comma: &[u8] = if open.trim_ascii_end() == b"[" { b"" } else { b"," };
    result.set("content", [open, comma, &block, b"]"].concat());
}

fn add_member(structured: &mut Object, note: &str) {
    if let Some(theirs) = structured.bytes(NOTE_MEMBER) {
        let mut name = format!("{NOTE_MEMBER}_server");
        while structured.get(&name).is_some() {
            name.push('_');
        }
        structured.set(name, theirs);
    }
    structured.set(NOTE_MEMBER, json::string(note));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(text: &str) -> Object {
        Object::parse(&text.to_owned().into()).unwrap()
    }

    fn noted(mut outcome: Outcome, shape: OutputShape, client: &str) -> String {
        Room::in_outcome(&outcome, shape, Reader::of(client)).unwrap().place(&mut outcome, "N");
        format!("{:?}", outcome.unwrap_or_else(|error| error))
    }

    #[test]
    fn schemas_are_classified() {
        for (schema, shape) in [
            ("null", OutputShape::Open),
            (r#"{"type":"object","properties":{"a":{"anyOf":[]}}}"#, OutputShape::Open),
            (r#"{"type":"object","additionalProperties":{ }}"#, OutputShape::Open),
            (r#"{"type":"object","additionalProperties":false}"#, OutputShape::Closed),
            (r#"{"type":"object","additionalProperties":{"type":"number"}}"#, OutputShape::Closed),
            (r##"{"type":"object","$ref":"#/$defs/a"}"##, OutputShape::Opaque),
            (r#"{"type":"object","maxProperties":1}"#, OutputShape::Opaque),
            (r#"{"type":"object","unevaluatedProperties":false}"#, OutputShape::Opaque),
            (r#"{"properties":{"_rollcall":{"type":"number"}}}"#, OutputShape::Opaque),
        ] {
            assert_eq!(
                OutputShape::of_tool(&object(&format!(r#"{{"outputSchema":{schema}}}"#))),
                shape,
                "{schema}"
            );
        }
    }

    #[test]
    fn declaring_adds_one_optional_property() {
        let mut tool = object(r#"{"outputSchema":{"properties":{"a":{}},"additionalProperties":false}}"#);
        declare_note(&mut tool);
        insta::assert_snapshot!(format!("{tool:?}"), @r#"{"outputSchema":{"properties":{"a":{},"_rollcall":{"type":"string"}},"additionalProperties":false}}"#);
    }

    #[test]
    fn a_note_goes_into_both_halves_and_changes_no_other_byte() {
        let result = object(r#"{"content":[ {"n":1.10} ],"structuredContent":{"_rollcall":1e400}}"#);
        insta::assert_snapshot!(noted(Ok(result), OutputShape::Open, "any"), @r#"{"content":[ {"n":1.10} ,{"type":"text","text":"N"}],"structuredContent":{"_rollcall":"N","_rollcall_server":1e400}}"#);
        for empty in ["{}", r#"{"content":[]}"#, r#"{"content":null}"#] {
            assert_eq!(
                noted(Ok(object(empty)), OutputShape::Open, "any"),
                r#"{"content":[{"type":"text","text":"N"}]}"#
            );
        }
    }

    #[test]
    fn an_error_takes_it_at_the_end_of_its_message() {
        let error = object(r#"{"code":1,"message":"no \ud800"}"#);
        assert_eq!(noted(Err(error), OutputShape::Open, "any"), r#"{"code":1,"message":"no \ud800\n\nN"}"#);
    }

    #[test]
    fn the_room_depends_on_the_schema_and_the_reader() {
        use OutputShape::{Closed, Opaque, Open};
        let (plain, failed) = (r#"{"structuredContent":{}}"#, r#"{"structuredContent":{},"isError":true}"#);
        for (result, shape, client, place) in [
            (plain, Closed, "gemini-cli-mcp-client", Some(Place::Text)),
            (plain, Closed, "claude-code", Some(Place::TextAndStructure)),
            (plain, Opaque, "any", Some(Place::Text)),
            (plain, Opaque, "claude-code", None),
            (failed, Opaque, "claude-code", Some(Place::Text)),
            (failed, Opaque, "codex-mcp-client", None),
            (r#"{"structuredContent":[1]}"#, Open, "Visual Studio Code - Insiders", None),
            (r#"{"content":[]}"#, Opaque, "codex-mcp-client", Some(Place::Text)),
            (r#"{"content":"odd"}"#, Open, "any", None),
        ] {
            let found = Room::in_outcome(&Ok(object(result)), shape, Reader::of(client));
            assert_eq!(found.map(|room| room.place), place, "{result} {shape:?} {client}");
        }
    }
}
