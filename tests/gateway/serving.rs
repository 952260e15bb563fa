//! Merging and routing, for clients of both eras on both fronts.

use crate::support::*;

/// Runs `check` with a client of each era on each front.
fn with_every_client(world: &World, check: impl Fn(&Client)) {
    let gateway = world.serve();
    for era in Era::BOTH {
        check(&gateway.client(era));
        check(&world.serve_stdio(era).1);
    }
}

#[test]
fn tools_resources_templates_and_prompts_are_merged_and_routed() {
    let world = World::new();
    let a = Mock::stdio(json!({"name": "a", "tools": 3, "resources": 2, "prompts": 1}));
    let b = Mock::http(json!({"name": "b", "tools": 3, "resources": 1, "prompts": 1, "era": "new"}));
    world.servers(json!({"a": a.entry(), "b": b.entry()}));
    with_every_client(&world, |client| {
        let listed = |method, list: &str, key: &str| -> Value {
            client.request(method, json!({}))["result"][list]
                .as_array()
                .unwrap()
                .iter()
                .map(|entry| entry[key].clone())
                .collect()
        };
        assert_eq!(client.tools(), ["a__echo", "a__blob", "a__about", "b__echo", "b__blob", "b__about"]);
        assert_eq!(listed("prompts/list", "prompts", "name"), json!(["a__prompt_0", "b__prompt_0"]));
        assert_eq!(
            listed("resources/list", "resources", "uri"),
            json!(["mock://a/0", "mock://a/1", "mock://b/0"])
        );
        assert_eq!(
            listed("resources/templates/list", "resourceTemplates", "uriTemplate"),
            json!(["mock://a/notes/{id}", "mock://b/notes/{id}"])
        );
        for name in ["a", "b"] {
            assert_eq!(text_of(&client.call(&format!("{name}__about"), json!({}))), name);
            let prompt = client.request("prompts/get", json!({"name": format!("{name}__prompt_0")}));
            assert_eq!(prompt["result"]["messages"][0]["content"]["text"], format!("{name} got prompt_0"));
            for uri in [format!("mock://{name}/0"), format!("mock://{name}/notes/7")] {
                let read = client.request("resources/read", json!({"uri": uri}));
                assert_eq!(read["result"]["contents"][0]["text"], format!("{name} read {uri}"));
            }
        }
        assert_eq!(client.call("c__echo", json!({}))["error"]["code"], -32602);
    });
}

#[test]
fn payloads_pass_byte_for_byte() {
    let payload = r#"{"z":1.0e0, "a":123456789012345678901234567890,"s":"\u00e9\/é","z":[ -0 ]}"#;
    let world = World::new();
    let mocks = [Mock::stdio(json!({})), Mock::http(json!({"era": "new", "sse": true}))];
    world.servers(json!({"a": mocks[0].entry(), "b": mocks[1].entry()}));
    with_every_client(&world, |client| {
        for tool in ["a__echo", "b__echo"] {
            let (id, request) = client.compose("tools/call", json!({"name": tool, "arguments": "PAYLOAD"}));
            client.send_text(id, &request.to_string().replace(r#""PAYLOAD""#, payload));
            assert_mentions(&client.response_text(id), &[payload]);
        }
    });
}

#[test]
fn a_slow_call_holds_up_no_other() {
    let world = World::new();
    let mock = Mock::stdio(json!({}));
    world.servers(json!({"a": mock.entry()}));
    with_every_client(&world, |client| {
        let before = mock.received("tools/call").len();
        let slow = client.start_call("a__hold", json!({"n": 1}));
        mock.wait_for_nth(before + 1, "tools/call");
        assert_eq!(text_of(&client.call("a__echo", json!({"n": 2}))), r#"{"n":2}"#);
        mock.release();
        assert_eq!(text_of(&client.response(slow)), r#"{"n":1}"#);
    });
}

#[test]
fn clients_with_the_same_request_id_get_their_own_answers() {
    let world = World::new();
    let mock = Mock::stdio(json!({}));
    world.servers(json!({"a": mock.entry()}));
    let gateway = world.serve();
    let clients = [Era::Old, Era::Old, Era::New, Era::New].map(|era| gateway.client(era));
    let ids: Vec<_> =
        clients.iter().enumerate().map(|(n, client)| client.start_call("a__hold", json!({"n": n}))).collect();
    mock.wait_for_nth(4, "tools/call");
    mock.release();
    for (n, client) in clients.iter().enumerate() {
        assert_eq!(client.response(ids[0])["result"]["structuredContent"]["n"], n, "{ids:?}");
    }
}

#[test]
fn a_server_has_its_own_names_at_its_own_path_or_with_an_empty_prefix() {
    let world = World::new();
    let [a, b] = ["a", "b"].map(|name| Mock::stdio(json!({"name": name, "tools": 1})));
    world.servers(json!({"a": a.entry(), "b": b.entry_with(json!({"prefix": ""}))}));
    let gateway = world.serve();
    assert_eq!(gateway.client(Era::Old).tools(), ["a__echo", "echo"]);
    let client = Client::http(&gateway.url("/mcp/a"), Era::New).open();
    assert_eq!(client.tools(), ["echo"]);
    assert_eq!(text_of(&client.call("about", json!({}))), "a", "an unlisted name is passed on");
}

#[test]
fn a_long_name_is_shortened_the_same_way_at_every_start() {
    let world = World::new();
    let mock = Mock::stdio(json!({"tools": 2}));
    world.servers(json!({"a server with a name that is far too long for any model's API": mock.entry()}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    let names = client.tools();
    assert_ne!(names[0], names[1]);
    assert!(
        names
            .iter()
            .all(|name| name.len() <= 48
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))),
        "{names:?}"
    );
    assert_eq!(text_of(&world.serve_stdio(Era::New).1.call(&names[0], json!({}))), "{}");
}

#[test]
fn tool_filters_bind_calls_as_well_as_lists() {
    let world = World::new();
    let mock = Mock::stdio(json!({}));
    world.servers(json!({"a": mock.entry_with(json!({"includeTools": ["e*", "blob"], "excludeTools": ["ex?t", "emit"]}))}));
    let gateway = world.serve();
    for (path, prefix) in [("/mcp", "a__"), ("/mcp/a", "")] {
        let client = Client::http(&gateway.url(path), Era::Old).open();
        assert_eq!(client.tools(), [format!("{prefix}echo"), format!("{prefix}blob")]);
        for hidden in ["exit", "about", "tool_99"] {
            assert_eq!(client.call(&format!("{prefix}{hidden}"), json!({}))["error"]["code"], -32602);
        }
    }
    assert_eq!(mock.received("tools/call").len(), 0);
}
