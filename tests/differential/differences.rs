//! Where two JSON values differ.

use serde_json::Value;

/// Adds a line to `found` for each difference, but for those that a wrapper is meant to make.
pub fn differences(place: &str, direct: &Value, wrapped: &Value, found: &mut Vec<String>) {
    match (direct, wrapped) {
        // A wrapper announces the lists of a server that has restarted, and speaks every revision.
        (_, Value::Bool(true)) if place.ends_with("/listChanged") => {}
        (Value::Array(own), Value::Array(all)) if place.ends_with("/supportedVersions") => {
            assert!(own.iter().all(|revision| all.contains(revision)), "{all:?}");
        }
        (Value::Object(one), Value::Object(other)) => {
            // The guard's notes need this member of a closed output schema.
            let keys =
                one.keys().chain(other.keys().filter(|key| !one.contains_key(*key) && *key != "_rollcall"));
            keys.for_each(|key| differences(&format!("{place}/{key}"), &direct[key], &wrapped[key], found));
        }
        (Value::Array(one), Value::Array(other)) if one.len() == other.len() => {
            for (index, (one, other)) in one.iter().zip(other).enumerate() {
                differences(&format!("{place}/{index}"), one, other, found);
            }
        }
        _ if direct != wrapped => {
            found.push(format!("{place}: {:.300} and {:.300}", direct.to_string(), wrapped.to_string()))
        }
        _ => {}
    }
}
