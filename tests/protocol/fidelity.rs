//! Payloads come out as the bytes that went in.

use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::json;

use crate::{peers::*, rig::*};

const NUMBERS: &[&str] =
    &["0", "-0", "1.10", "1E+2", "1e400", "-1e-400", "0.1000000000000000055", "18446744073709551616123"];
/// Parts of strings. Some are keys that rollcall rewrites where they stand in the envelope.
const PIECES: &[&str] = &[
    "a",
    "é",
    "𝄞",
    "\u{2028}",
    r"\u00e9",
    r"\u0000",
    r"\/",
    r"\n",
    r#"\""#,
    r"\\",
    r"\ud800",
    r"\udc00",
    "}",
    "id",
    "name",
    "_meta",
    "resultType",
    "progressToken",
    "uri",
];

/// Any JSON, as text, with repeated keys and stray white space.
fn any_json() -> impl Strategy<Value = String> {
    let string = || vec(select(PIECES), 0..4).prop_map(|pieces| format!("\"{}\"", pieces.concat()));
    let space = || select(&["", "", " ", "\t "][..]);
    let word = |words: &'static [&'static str]| select(words).prop_map(String::from);
    let leaf = prop_oneof![word(NUMBERS), word(&["null", "true", "false"]), string()];
    let tree = leaf.prop_recursive(4, 40, 5, move |inner| {
        let member = (space(), string(), space(), inner.clone(), space())
            .prop_map(|(before, key, gap, value, after)| format!("{before}{key}:{gap}{value}{after}"));
        prop_oneof![
            vec(inner, 0..5).prop_map(|values| format!("[{}]", values.join(", "))),
            vec(member, 0..5).prop_map(|members| format!("{{{}}}", members.join(","))),
        ]
    });
    (tree, select(&[0, 0, 0, 100][..]))
        .prop_map(|(value, pairs)| format!("{}{value}{}", r#"[{"k":"#.repeat(pairs), "}]".repeat(pairs)))
}

/// Calls `a__work` with `members` spliced into its params and `meta` into their `_meta`, as text.
fn call_spliced(client: &Client, members: &str, meta: &str) -> String {
    let request = client.compose("tools/call", json!({"name": "a__work", "@": 0, "_meta": {"@@": 0}}));
    request.to_string().replace(r#""@@":0"#, meta).replace(r#""@":0"#, members)
}

#[test]
fn any_json_crosses_unchanged_in_both_directions() {
    every_pairing(|server, client| {
        let config =
            Config { cases: 24, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() };
        let relay = |(out, back): (String, String)| {
            let arguments = format!(r#"{{"z": {out}, "a":1}}"#);
            let members = format!(r#""arguments":{arguments},"unknown":{out}"#);
            let request = call_spliced(client, &members, &format!(r#""example/key":{out}"#));

            let pending = client.send(&request);
            let call = server.call();
            prop_assert_eq!(call.raw("params.arguments"), &arguments);
            prop_assert_eq!(call.raw("params.unknown"), &out);
            prop_assert_eq!(call.raw("params._meta.example/key"), &out);

            let content = format!(r#"[ {{"text":"x","type":"text","later":{back}}} ]"#);
            let members =
                format!(r#""unknown":{back},"structuredContent":{{"v":{back}}},"content":{content}"#);
            call.answer(format!(r#"{{{members},"_meta":{{"example/key":{back}}}}}"#));
            let answer = pending.answer();
            prop_assert!(answer.raw("result").contains(&members), "{:?}", answer);
            prop_assert_eq!(answer.raw("result._meta.example/key"), &back);

            let pending = client.send(&request);
            let error = format!(r#"{{"data":{back}, "message":"no","code":-31999}}"#);
            server.call().fail(&error);
            let answer = pending.answer();
            prop_assert_eq!(answer.raw("error"), error);
            Ok(())
        };
        TestRunner::new(Config { max_shrink_iters: 0, ..config })
            .run(&(any_json(), any_json()), relay)
            .unwrap();
    });
}

#[test]
fn a_definition_changes_in_its_name_alone() {
    let tool = |name| {
        format!(
            r#"{{"later":[1.10, 1e400], "name":"{name}","inputSchema":{{"type":"object","$ref":"https://example.invalid/s","maximum":18446744073709551616}},"annotations":{{"title":"\ud83d\ude00"}},"icons":[]}}"#
        )
    };
    let server = Server::start(Era::Old, Transport::Http);
    server.offer("tools/list", format!(r#"{{"tools":[{}]}}"#, tool("work")).into());
    let gateway = Rig::of(&server);
    for revision in [OLD, NEW] {
        let answer = gateway.client(revision).request("tools/list", json!({}));
        assert!(answer.text.contains(&tool("a__work")), "{answer:?}");
    }
}

#[test]
fn ten_megabytes_cross_each_way() {
    let large = "0123456789".repeat(1 << 20);
    for (transport, on_stdio) in [(Transport::Stdio, false), (Transport::Http, true)] {
        let server = Server::start(Era::Old, transport);
        let gateway = Rig::new(json!({"a": server.entry()}), json!({}));
        let client = if on_stdio { gateway.stdio_client(OLD, json!({})) } else { gateway.client(NEW) };
        let pending =
            client.send(call_spliced(&client, &format!(r#""arguments":{{"v":"{large}"}}"#), r#""k":0"#));
        let call = server.call();
        assert!(call["params"]["arguments"]["v"] == large);
        call.answer(format!(r#"{{"content":[{{"type":"text","text":"{large}"}}]}}"#));
        assert!(pending.answer().said() == large);
    }
}

#[test]
fn line_breaks_between_tokens_become_spaces_where_a_message_is_a_line() {
    let server = Server::start(Era::Old, Transport::Stdio);
    let gateway = Rig::of(&server);
    let client = gateway.client(OLD);
    client.send(call_spliced(&client, "\"arguments\":{\r\n\"a\":\n1}", r#""k":0"#));
    assert_eq!(server.call().raw("params.arguments"), r#"{  "a": 1}"#);

    let server = Server::start(Era::Old, Transport::Http);
    let gateway = Rig::of(&server);
    let client = gateway.stdio_client(OLD, json!({}));
    let pending = client.call("a__work");
    server.call().answer("{\"content\":[\n]}");
    assert_eq!(pending.answer().raw("result.content"), "[ ]");
}

#[test]
fn between_stateless_peers_input_rounds_cross_unchanged() {
    let server = Server::start(Era::New, Transport::Http);
    let gateway = Rig::of(&server);
    let client = gateway.capable_client(NEW);
    let (requests, state) = (r#"{"q": {"method":"roots/list","params":{"n":1.10}}}"#, r#""\u0041 state""#);

    let pending = client.call("a__work");
    server.call().answer(format!(
        r#"{{"resultType":"input_required","inputRequests":{requests},"requestState":{state}}}"#
    ));
    let interim = pending.answer();
    assert_eq!((interim.raw("result.inputRequests"), interim.raw("result.requestState")), (requests, state));

    let responses = r#"{"q": {"roots":[],"n":1e400}}"#;
    let members = format!(r#""inputResponses":{responses},"requestState":{state}"#);
    client.send(call_spliced(&client, &members, r#""k":0"#));
    let retry = server.call();
    assert_eq!((retry.raw("params.inputResponses"), retry.raw("params.requestState")), (responses, state));
}

#[test]
fn a_cancellation_keeps_its_reason() {
    let server = Server::start(Era::Old, Transport::Stdio);
    let gateway = Rig::of(&server);
    let client = gateway.stdio_client(NEW, json!({}));
    let (pending, _call) = (client.call("a__work"), server.call());
    client
        .notify("notifications/cancelled", json!({"requestId": pending.id, "reason": "the user said stop"}));
    assert_eq!(server.next("notifications/cancelled")["params"]["reason"], "the user said stop");
}
