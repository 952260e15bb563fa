//! `rollcall open` and `rollcall call`.

use crate::support::*;

#[test]
fn twenty_servers_open_at_once() {
    let world = World::new();
    let mocks: Vec<_> = (0..20).map(|_| Mock::stdio(json!({"hold": ["initialize"]}))).collect();
    world.servers(mocks.iter().enumerate().map(|(n, mock)| (format!("s{n}"), mock.entry())).collect());
    let open = world.spawn(&["open", CONFIG, "--json"]);
    // None may finish its handshake before all have begun theirs.
    for mock in &mocks {
        mock.wait_for("initialize");
    }
    for mock in &mocks {
        mock.set(json!({"hold": []}));
    }
    assert_eq!(open.finish().ok().json()["servers"].as_array().unwrap().len(), 20);
    for mock in &mocks {
        mock.wait_all_exited();
    }
}

#[test]
fn every_transport_and_revision_opens_with_no_configuration() {
    let world = World::new();
    let pem = world.path("mock.pem");
    let world = world.env("SSL_CERT_FILE", &pem);
    let lists = |mut behaviour: Value| {
        behaviour.as_object_mut().unwrap().extend(
            [("tools", 25), ("resources", 7), ("prompts", 4), ("page", 3)]
                .map(|(key, n)| (key.into(), n.into())),
        );
        behaviour
    };
    let mocks = [
        ("stdio", "2024-11-05", Mock::stdio(lists(json!({"revision": "2024-11-05"})))),
        ("stdio", "2026-07-28", Mock::stdio(lists(json!({"era": "new"})))),
        ("http", "2025-03-26", Mock::http(lists(json!({"revision": "2025-03-26"})))),
        ("http", "2025-11-25", Mock::https(lists(json!({"sse": true})), &pem)),
        ("http", "2026-07-28", Mock::http(lists(json!({"era": "both"})))),
        ("sse", "2025-06-18", Mock::http(lists(json!({"revision": "2025-06-18"})))),
    ];
    let entry = |transport, mock: &Mock| {
        if transport == "sse" { json!({"url": mock.url().replace("/mcp", "/sse")}) } else { mock.entry() }
    };
    world.servers(
        mocks
            .iter()
            .map(|(transport, revision, mock)| (format!("{transport}-{revision}"), entry(*transport, mock)))
            .collect(),
    );

    let report = world.run(&["open", CONFIG, "--json"]).ok().json();
    for (transport, revision, _) in &mocks {
        let server = server_in(&report, &format!("{transport}-{revision}"));
        let seen =
            ["state", "transport", "protocol", "tools", "resources", "prompts"].map(|key| &server[key]);
        assert_eq!(json!(seen), json!(["ready", transport, revision, 25, 7, 4]));
    }
}

#[test]
fn the_exit_code_says_how_many_servers_are_ready() {
    let world = World::new();
    let [good, degraded, dead] =
        [json!({}), json!({"fail": ["prompts/list"]}), json!({"exit": 1})].map(Mock::stdio);
    for (servers, code) in [
        (json!({}), 0),
        (json!({"a": good.entry(), "b": dead.entry_with(json!({"disabled": true}))}), 0),
        (json!({"a": good.entry(), "b": dead.entry()}), 1),
        (json!({"a": degraded.entry()}), 1),
        (json!({"a": dead.entry()}), 3),
    ] {
        world.servers(servers.clone());
        let output = world.run(&["open", CONFIG]);
        assert_eq!(output.code, code, "{servers} {output:#?}");
    }
}

#[test]
fn each_list_fails_at_its_own_stage() {
    let world = World::new();
    let stages = ["tools/list", "resources/list", "resources/templates/list", "prompts/list"];
    let mocks = stages.map(|stage| Mock::stdio(json!({"fail": [stage]})));
    world.servers(mocks.iter().enumerate().map(|(n, mock)| (format!("s{n}"), mock.entry())).collect());
    let report = world.run(&["open", CONFIG, "--json"]).json();
    for (n, stage) in stages.into_iter().enumerate() {
        let server = server_in(&report, &format!("s{n}"));
        assert_eq!(server["state"], if n == 0 { "failed" } else { "degraded" });
        assert_eq!([&server["failure"]["stage"], &server["failure"]["cause"]], [stage, "rpc_error"]);
    }
}

#[test]
fn call_makes_one_call_and_waits_for_no_other_server() {
    let world = World::new();
    let [notes, hung] = [json!({}), json!({"gated": true})].map(Mock::stdio);
    world.servers(json!({"notes": notes.entry(), "hung": hung.entry_with(json!({"connectTimeout": "1h"}))}));
    assert_mentions(
        &world.run(&["call", CONFIG, "notes__echo", r#"{"word":"hello"}"#]).ok().stdout,
        &["hello"],
    );
    assert_eq!(notes.received("tools/call").len(), 1);
    notes.wait_all_exited();

    assert_eq!(
        world.run(&["call", CONFIG, "notes__reply", r#"{"result":{"content":[],"isError":true}}"#]).code,
        1
    );
    assert_eq!(world.run(&["call", CONFIG, "notes__echo", "{not json"]).code, 2);
}

#[test]
fn an_opaque_value_of_the_entry_is_masked_under_any_name() {
    let world = World::new();
    let echo = ["-c", "echo got $FOO for $MODEL >&2; exit 1"];
    let env = json!({"FOO": "canary-env-7731", "MODEL": "sonnet-4-5-20250929"});
    world.servers(json!({"a": {"command": "sh", "args": echo, "env": env}}));
    assert_mentions(&world.run(&["open", CONFIG]).stdout, &["got *** for sonnet-4-5-20250929"]);
}
