//! The JSON scanner, the envelope and in-place edits, each against serde_json.

use bytes::Bytes;
use serde_json::{Map, Value, value::RawValue};

use crate::wire::{
    Arguments, Message, Object, PartialEnvelope, Response, Values, error,
    json::{MAX_DEPTH, Scanner},
};

pub fn check(input: &[u8]) {
    let text = Bytes::copy_from_slice(input);
    PartialEnvelope::of(input, Some(input));
    PartialEnvelope::from_server(input, Some(input));
    if input.iter().filter(|byte| b"[{".contains(byte)).count() > MAX_DEPTH {
        return drop(Message::parse(&text));
    }

    // A `RawValue` is checked for form alone, as ours are.
    let is_json = serde_json::from_slice::<&RawValue>(input).is_ok();
    let scanned = Scanner::new(input).and_then(|mut scanner| scanner.value().and_then(|_| scanner.finish()));
    assert_eq!(scanned.is_ok(), is_json);
    assert_eq!(Arguments::parse(text.clone()).is_ok(), is_json);

    let message = Message::parse(&text);
    assert_eq!(message.as_ref().is_err_and(|malformed| malformed.code == error::PARSE_ERROR), !is_json);

    if let Ok(members) = serde_json::from_slice::<Map<String, Value>>(input) {
        if let Ok(message) = message {
            envelope_agrees(&message, &members);
        }
        digest_ignores_spelling(&members);
        edits_agree(&text, members);
        is_cut_where_it_ends(input.trim_ascii());
    }
}

fn value(raw: &[u8]) -> Value {
    serde_json::from_slice(raw).expect("we wrote JSON")
}

fn envelope_agrees(message: &Message, members: &Map<String, Value>) {
    match message {
        Message::Request(request) => {
            assert_eq!(value(request.id.raw()), members["id"]);
            assert_eq!(request.method.as_str(), members["method"]);
        }
        Message::Notification(notification) => {
            assert!(!members.contains_key("id"));
            assert_eq!(notification.method.as_str(), members["method"]);
        }
        Message::Response(Response { id, outcome }) => {
            let line = Response::encode(id.as_ref(), outcome).into_line().into_bytes();
            assert_eq!(line.iter().filter(|byte| b"\r\n".contains(byte)).count(), 1);
            let key = if outcome.is_ok() { "result" } else { "error" };
            assert!(members[key].is_null() || value(&line)[key] == members[key]);
        }
    }
}

fn digest_ignores_spelling(members: &Map<String, Value>) {
    let digest = |text: String| Arguments::parse(text).expect("serde_json wrote JSON").digest();
    let members = Value::Object(members.clone());
    let respelled = format!("{members:#}").replace('/', r"\/").replace('z', r"\u007a");
    assert_eq!(digest(members.to_string()), digest(respelled));
}

fn edits_agree(text: &Bytes, mut members: Map<String, Value>) {
    let mut object = Object::parse(text).expect("serde_json read an object");
    assert_eq!(object.to_bytes(), text.trim_ascii());
    for (key, member) in &members {
        assert_eq!(&value(object.get(key).expect("serde_json found the member")), member);
    }
    object.remove("a");
    members.remove("a");
    object.set("id", "7");
    members.insert("id".into(), 7.into());
    assert_eq!(value(&object.to_bytes()), Value::Object(members));
}

fn is_cut_where_it_ends(object: &[u8]) {
    let mut values = Values::default();
    for (index, byte) in object.iter().enumerate() {
        values.push(&[*byte]);
        assert_eq!(values.next_value().as_deref(), (index + 1 == object.len()).then_some(object));
    }
}
