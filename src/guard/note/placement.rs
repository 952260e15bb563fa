//! Puts a note where the client's model will read it, and keeps the result valid.

use super::wording::{HANDOVER_BYTES, NOTICE_BYTES, SEPARATOR};
use crate::{
    agents::{AgentProfile, ResultReading},
    guard::session::{Notice, Session},
    wire::{NOTE_MEMBER, Object, Outcome, OutputShape, json, text_block},
};

/// Whether the client of this name may hide a result's text from its model when there is
/// `structuredContent`. A client of which nothing is known may.
pub fn drops_text(client: &str) -> bool {
    !AgentProfile::of_client(client).results.shows_text
}

/// Adds the note's member to the schema of a [closed](OutputShape::Closed) tool. A client that
/// [may drop text](drops_text) must get this definition in every list, as clients cache schemas.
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
    /// The text of a result whose `structuredContent` has no room, for a client that may read either.
    /// It takes notices only, and each is said again on the next result that has room in both halves.
    DoubtfulText,
    TextAndStructure,
}

impl Room {
    pub fn in_outcome(outcome: &Outcome, shape: OutputShape, reading: &ResultReading) -> Option<Self> {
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
        let (has_structure, is_error) = (result.has("structuredContent"), is_error(result));
        let reads_structure = reading.reads_structure(has_structure, is_error);
        let extensible = shape == OutputShape::Open || (shape == OutputShape::Closed && !reading.shows_text);
        let place = match result.get("structuredContent") {
            Some([b'{', ..]) if extensible => Place::TextAndStructure,
            _ if reads_structure => return None,
            _ if has_structure && !reading.shows_text && !reading.drops_text => Place::DoubtfulText,
            _ => Place::Text,
        };
        let bytes = reading.cut(has_structure, is_error).map_or(usize::MAX, |cut| {
            let shown = result.get(if reads_structure { "structuredContent" } else { "content" });
            cut.limit.saturating_sub(shown.map_or(0, <[u8]>::len)).max(cut.kept_end)
        });
        (bytes >= NOTICE_BYTES).then_some(Self { place, bytes })
    }

    pub fn takes_steers(self) -> bool {
        matches!(self.place, Place::Text | Place::TextAndStructure)
    }

    /// Takes the session's notices that fit into this result from `server`, beside `reserved` bytes.
    pub fn take_notices(self, session: &mut Session, server: u64, reserved: usize) -> Vec<Notice> {
        let (mut spare, is_doubtful) =
            (self.bytes.saturating_sub(reserved), self.place == Place::DoubtfulText);
        let notices = session.take_notices(|notice| {
            let is_due =
                notice.server.is_none_or(|about| about == server) && !(is_doubtful && notice.was_in_text);
            let left = spare.checked_sub(SEPARATOR.len() + notice.text.len()).filter(|_| is_due);
            left.inspect(|left| spare = *left).is_some()
        });
        for notice in notices.iter().filter(|_| is_doubtful) {
            session.keep(Notice { was_in_text: true, ..notice.clone() });
        }
        notices
    }

    pub fn takes_handover(self) -> bool {
        self.takes_steers() && self.bytes >= HANDOVER_BYTES + NOTICE_BYTES
    }

    /// False if `structuredContent` has more members than can be edited. Finding that out takes a
    /// pass over it, so it is left until there is a note to place.
    pub fn is_usable(self, outcome: &Outcome) -> bool {
        self.place != Place::TextAndStructure
            || outcome.as_ref().is_ok_and(|result| result.object("structuredContent").is_some())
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
            Place::Text | Place::DoubtfulText => append_block(object, note),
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

/// The block goes last, because some clients parse the first as JSON.
fn append_block(result: &mut Object, note: &str) {
    let block = text_block(note).to_bytes();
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
        Room::in_outcome(&outcome, shape, &AgentProfile::of_client(client).results)
            .unwrap()
            .place(&mut outcome, "N");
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
            (plain, Closed, "any", Some(Place::TextAndStructure)),
            (plain, Opaque, "any", Some(Place::DoubtfulText)),
            (plain, Opaque, "gemini-cli-mcp-client", Some(Place::Text)),
            (r#"{"content":[]}"#, Opaque, "any", Some(Place::Text)),
            (plain, Opaque, "claude-code", None),
            (failed, Opaque, "claude-code", Some(Place::Text)),
            (failed, Opaque, "codex-mcp-client", None),
            (r#"{"structuredContent":[1]}"#, Open, "Visual Studio Code - Insiders", None),
            (r#"{"content":[]}"#, Opaque, "codex-mcp-client", Some(Place::Text)),
            (r#"{"content":"odd"}"#, Open, "any", None),
        ] {
            let found =
                Room::in_outcome(&Ok(object(result)), shape, &AgentProfile::of_client(client).results);
            assert_eq!(found.map(|room| room.place), place, "{result} {shape:?} {client}");
        }
    }
}
