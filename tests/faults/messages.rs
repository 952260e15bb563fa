//! Processes that answer: oddly, with errors, or against the protocol.

use crate::{cases::*, support::*};

#[test]
fn harmless_oddities_are_tolerated() {
    let (two, no_warning) = ("\"tools\":2", "\"warnings\":[]");
    expect(
        &World::new(),
        &[
            ("chatty", quirky("chatty"), "ready", &[two, "not MCP", "handling"]),
            ("bom", quirky("byte_order_mark"), "ready", &[two, "byte order mark"]),
            ("crlf", quirky("crlf"), "ready", &[two, no_warning]),
            ("flood", quirky("flood"), "ready", &[two, no_warning]),
            ("deaf", quirky("deaf_to_the_probe"), "ready", &[two]),
            ("fragile", quirky("killed_by_the_probe"), "ready", &[two]),
            ("eager", quirky("answers_a_notification"), "ready", &[two, "notification"]),
            ("pages", quirky("two_pages"), "ready", &["\"tools\":3"]),
            ("roots", quirky("wants_roots_first"), "ready", &[two]),
        ],
    );
}

#[test]
fn a_bad_tool_is_repaired_or_withheld_and_named() {
    let world = World::new();
    expect(
        &world,
        &[
            ("a", quirky("repairable_tools"), "ready", &["\"tools\":4", "untyped", "nullish"]),
            ("b", quirky("hopeless_tool"), "ready", &["\"tools\":2", "hopeless"]),
        ],
    );

    let gateway = world.serve();
    world.run(&["wait", "a", "b"]).ok();
    let listed = gateway.client(Era::Old).request("tools/list", json!({}));
    let schema = |name: &str| {
        let tools = listed["result"]["tools"].as_array().unwrap();
        tools.iter().find(|tool| tool["name"] == name).map(|tool| tool["inputSchema"].clone())
    };
    assert_eq!(schema("a__untyped"), Some(json!({"type": "object", "properties": {}})));
    assert_eq!(schema("a__nullish"), Some(json!({"type": "object"})));
    assert_eq!(schema("b__hopeless"), None);
}

#[test]
fn a_bad_answer_names_its_stage() {
    expect_with(
        &World::new(),
        json!({"limits": {"messageBytes": 100_000}}),
        &[
            ("headers", quirky("headers"), "failed handshake wrong_framing", &["Content-Length"]),
            ("revision", quirky("future_revision"), "failed handshake version_unsupported", &["2099-01-01"]),
            ("wrong_id", quirky("wrong_id"), "failed handshake invalid_response", &["no open request"]),
            (
                "no_id",
                quirky("errors_without_id"),
                "failed handshake rpc_error",
                &["the licence server is down"],
            ),
            (
                "refuses",
                quirky("refuses_the_handshake"),
                "failed handshake rpc_error",
                &["-32000", "has lapsed"],
            ),
            ("tools", quirky("tools_fail"), "failed tools/list rpc_error", &["the registry is offline"]),
            ("text", quirky("tools_are_text"), "failed tools/list invalid_response", &["one, two"]),
            ("huge", quirky("tools_are_huge"), "failed tools/list message_too_large", &["100000 bytes"]),
            (
                "cursor",
                quirky("same_cursor"),
                "degraded tools/list pagination_loop",
                &["\"tools\":2", "\"next\""],
            ),
            (
                "resources",
                quirky("resources_fail"),
                "degraded resources/list rpc_error",
                &["\"tools\":2", "not mounted"],
            ),
        ],
    );
}
