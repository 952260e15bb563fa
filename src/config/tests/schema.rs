//! Keeps `docs/rollcall.schema.json` equal to what is parsed.

use std::collections::BTreeSet;

use super::*;
use crate::config::parse::{access, keys::Key, options, settings, team};

fn properties(definition: &str) -> serde_json::Map<String, Value> {
    let schema: Value = serde_json::from_str(include_str!("../../../docs/rollcall.schema.json")).unwrap();
    schema["definitions"][definition]["properties"].as_object().unwrap().clone()
}

fn keys<T>(table: &[Key<T>]) -> BTreeSet<String> {
    table.iter().map(|(key, _)| key.to_string()).collect()
}

/// A file with `value` at `key` of the object that `definition` describes.
fn parse(definition: &str, key: &str, value: &Value) -> Option<Roster> {
    let file = match definition {
        "server" => json!({"mcpServers": {"a": {"command": "x", key: value}}}),
        "settings" => json!({"rollcall": {key: value}}),
        "guard" if key == "ring" => {
            json!({"rollcall": {"guard": {key: value, "threshold": value.as_u64().map_or(2, |it| it.clamp(2, 5))}}})
        }
        "guard" if key == "threshold" => {
            json!({"rollcall": {"guard": {key: value, "ring": value.as_u64().map_or(16, |it| it.clamp(16, 4096))}}})
        }
        nested => json!({"rollcall": {nested: {key: value}}}),
    };
    let roster = Site::with(&[]).load("mcp.json", file.to_string()).ok()?;
    roster.servers.iter().all(|server| server.target.is_ok()).then_some(roster)
}

#[test]
fn the_schema_and_the_manual_have_every_key() {
    let mut server = keys(options::KEYS);
    server.extend(["includeTools", "excludeTools", "tls", "oauth", "forwardHeaders"].map(String::from));
    for (definition, parsed) in [
        ("server", server),
        ("settings", keys(settings::GATEWAY)),
        ("limits", keys(settings::LIMITS)),
        ("search", keys(settings::SEARCH)),
        ("guard", keys(settings::GUARD)),
    ] {
        assert_eq!(BTreeSet::from_iter(properties(definition).into_iter().map(|(key, _)| key)), parsed);
        for key in parsed {
            assert!(include_str!("../../../docs/configuration.md").contains(&format!("{key}`")), "{key}");
        }
    }
    let fields = |fields: &[team::Field]| fields.iter().map(|(key, ..)| key.to_string()).collect();
    for (definition, parsed) in [
        ("auth", fields(team::AUTH)),
        ("user", fields(team::USER)),
        ("listenerTls", fields(team::TLS)),
        ("rule", keys(access::RULE)),
    ] {
        assert_eq!(BTreeSet::from_iter(properties(definition).into_iter().map(|(key, _)| key)), parsed);
    }
}

#[test]
fn the_schemas_defaults_bounds_and_choices_are_the_parsers() {
    for definition in ["server", "settings", "limits", "guard"] {
        for (key, property) in properties(definition) {
            let accepts = |value: &Value| parse(definition, &key, value).is_some();
            if let Some(default) = property.get("default") {
                let roster = parse(definition, &key, default).expect(&key);
                assert_eq!(roster.settings, Settings::default(), "{key}");
                assert!(
                    roster.servers.iter().all(|server| server.options == ServerOptions::default()),
                    "{key}"
                );
            }
            for (bound, outwards) in [("minimum", -1), ("maximum", 1)] {
                let Some(bound) = property[bound].as_i64() else { continue };
                assert!(accepts(&json!(bound)) && !accepts(&json!(bound + outwards)), "{key} at {bound}");
            }
            assert!(property["enum"].as_array().into_iter().flatten().all(accepts), "{key}");
            // Clients give `oauth` other shapes too, and those are passed over.
            if key == "oauth" {
                continue;
            }
            assert_eq!(accepts(&json!(true)), property["type"] == "boolean" || key == "search", "{key}");
            assert_eq!(
                accepts(&json!("1m 30s")),
                property.get("pattern").is_some() && key != "prefix" || key == "audit" || key == "store",
                "{key}"
            );
        }
    }
}
