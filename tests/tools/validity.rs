//! Each client gets a schema in a form that it takes, and as it was sent if it takes that.

use crate::*;

/// What a client of that name is given for a tool with these members, and the server's warnings afterwards.
fn served(client_name: &str, tools: &[Value]) -> (Vec<Value>, String) {
    let world = World::new();
    let named_tools =
        tools.iter().enumerate().map(|(n, it)| with(tool(&format!("t{n}"), "A tool."), it.clone()));
    configure(&world, json!({"a": server(&world, "a", named_tools.collect::<Value>())}), json!({}));
    let gateway = world.spawn(&["serve", CONFIG]);
    let (client, _) = client_named(&gateway, client_name);
    let list = listed(&client);
    let served = (0..tools.len()).map(|n| named(&list, &format!("a__t{n}"))).collect();
    (served, world.report("a")["warnings"].to_string())
}

fn taking(parameter: Value) -> Value {
    json!({"inputSchema": {"type": "object", "properties": {"a": parameter}}})
}

fn giving(schema: Value) -> Value {
    json!({"outputSchema": with(json!({"type": "object"}), schema)})
}

#[test]
fn a_flaw_is_repaired_for_the_clients_that_refuse_it_and_for_no_other() {
    let inner =
        |reference| json!({"$defs": {"X": {"type": "string"}}, "properties": {"x": {"$ref": reference}}});
    let cases = [
        ("Visual Studio Code", json!({"type": "array"}), json!({"type": "array", "items": {}})),
        ("claude-code", json!({"type": "int", "description": null}), json!({"type": "integer"})),
        (
            "claude-code",
            json!({"minimum": 1, "exclusiveMinimum": true}),
            json!({"minimum": 1, "exclusiveMinimum": 1}),
        ),
        ("codex-mcp-client", json!({"items": [{}]}), json!({"prefixItems": [{}], "items": {}})),
        (
            "codex-mcp-client",
            json!({"properties": {"x": {"required": true}, "y": {"required": false}}}),
            json!({"properties": {"x": {}, "y": {}}, "required": ["x"]}),
        ),
        ("gemini-cli-mcp-client", inner("#/$defs/X"), inner("#/properties/a/$defs/X")),
    ];
    for (client, sent, repaired) in &cases {
        let (tools, warnings) = served(client, &[taking(sent.clone())]);
        assert_eq!(tools[0]["inputSchema"]["properties"]["a"], *repaired, "{client}");
        assert_mentions(&warnings, &["t0", "repaired for", "inputSchema.properties.a"]);
    }

    let sent = cases.map(|(_, sent, _)| taking(sent));
    let (tools, warnings) = served("unknown", &sent);
    assert!(tools.iter().zip(&sent).all(|(tool, sent)| tool["inputSchema"] == sent["inputSchema"]));
    assert_mentions(&warnings, &["t0", "served as sent, which VS Code"]);
}

#[test]
fn a_combinator_leaves_the_root_with_its_properties_and_its_rule() {
    let branch = |name: &str| json!({"properties": {name: {"type": "string"}}, "required": [name]});
    let sent = [json!({"inputSchema": {"type": "object", "oneOf": [branch("id"), branch("url")]}})];

    let schema = served("claude-ai", &sent).0[0]["inputSchema"].clone();

    assert_eq!(schema["properties"], json!({"id": {"type": "string"}, "url": {"type": "string"}}));
    assert_eq!([&schema["oneOf"], &schema["required"]], [&Value::Null; 2]);
    assert_mentions(schema["description"].as_str().unwrap(), &["exactly one", r#""required":["url"]"#]);
    assert_eq!(served("claude-code", &sent).0[0]["inputSchema"], sent[0]["inputSchema"]);
}

#[test]
fn an_output_schema_at_fault_is_repaired_or_alone_left_out() {
    let property = |schema| giving(json!({"properties": {"a": schema}}));
    let draft_7 = giving(json!({"$schema": "http://json-schema.org/draft-07/schema#"}));
    let node = json!({"properties": {"next": {"$ref": "#/$defs/Node"}}});
    let recursive =
        giving(json!({"$id": "https://example.com/list", "$ref": "#/$defs/Node", "$defs": {"Node": node}}));
    let sent = [
        property(json!({"$ref": "#/$defs/X"})),
        property(json!({"pattern": "(?i)a"})),
        json!({"outputSchema": "text"}),
        property(json!({"pattern": r"\d\-\d"})),
        draft_7.clone(),
        recursive.clone(),
        json!({"outputSchema": {"type": "array"}}),
    ];

    let (tools, warnings) = served("unknown", &sent);

    assert!(
        tools[..3].iter().all(|tool| tool["name"].is_string() && tool["outputSchema"].is_null()),
        "{tools:?}"
    );
    assert_eq!(tools[3]["outputSchema"]["properties"]["a"]["pattern"], r"\d-\d");
    assert_eq!(
        [&tools[4], &tools[5]].map(|it| &it["outputSchema"]),
        [&draft_7, &recursive].map(|it| &it["outputSchema"])
    );
    assert_mentions(
        &warnings,
        &["t0", "t1", "t2", "t3", "t4", "t6", "outputSchema.properties.a.$ref leads to no schema"],
    );
    assert_eq!(served("claude-ai", &[draft_7]).0[0]["outputSchema"], json!({"type": "object"}));
    assert_eq!(served("codex-mcp-client", &sent).0[0]["outputSchema"], sent[0]["outputSchema"]);
}

#[test]
fn a_huge_pattern_does_not_end_the_gateway() {
    let schema = json!({"properties": {"a": {"pattern": "a|".repeat(8000)}}});
    // A long list is checked on a thread with a smaller stack.
    let (tools, _) = served("unknown", &[with(giving(schema), json!({"title": "x".repeat(200_000)}))]);
    assert_eq!([&tools[0]["name"], &tools[0]["outputSchema"]], [&json!("a__t0"), &Value::Null]);
}

#[test]
fn a_tool_beyond_repair_is_withheld_from_that_client_alone() {
    let world = World::new();
    let odd =
        with(tool("odd", ""), json!({"inputSchema": {"type": "object", "properties": {"filter[a]": {}}}}));
    configure(&world, json!({"a": server(&world, "a", json!([tool("plain", ""), odd]))}), json!({}));
    let gateway = world.spawn(&["serve", CONFIG]);
    let (claude, _) = client_named(&gateway, "claude-code");

    assert_eq!(claude.tools(), ["a__plain"]);
    assert_mentions(&text_of(&claude.call("a__odd", json!({}))), &["withheld", "filter[a]", "Claude Code"]);
    assert_eq!(named(&world.run(&["tools", "--json"]).ok().json()["tools"], "a__odd")["state"], "withheld");
    let (_gateway, other) = world.serve_stdio(Era::Old);
    assert_eq!(other.tools(), ["a__plain", "a__odd"]);
}

#[test]
fn open_warns_of_what_the_files_client_would_drop() {
    let world = World::new();
    let many = |prefix: &str| (0..70).map(|n| tool(&format!("{prefix}{n}"), "")).collect::<Vec<_>>();
    let odd = with(tool("odd", ""), taking(json!({"type": "array"})));
    let (a, b) =
        (server(&world, "a", json!(many("a"))), server(&world, "b", json!([many("b"), vec![odd]].concat())));
    world.write(".vscode/mcp.json", json!({"servers": {"a": a, "b": b}}).to_string());
    world.write(".mcp.json", json!({"mcpServers": {"a": a, "b": b}}).to_string());

    let warnings =
        |file| server_in(&world.run(&["open", file, "--json"]).ok().json(), "b")["warnings"].to_string();

    assert_mentions(
        &warnings(".vscode/mcp.json"),
        &["at most 128 tools", "141", "odd", "an array with no items"],
    );
    assert_eq!(warnings(".mcp.json"), "[]");
}
