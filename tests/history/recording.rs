//! What the history says of calls through real gateways.

use std::fs;

use crate::{calls, quit, support::*, wrap};

#[test]
fn calls_outlast_their_gateway_with_outcomes_and_no_payload_or_secret() {
    let (world, mock) = (World::new().env("DB_PASSWORD", "marmalade-otter"), Mock::stdio(json!({})));
    let (wrapper, client) = wrap(&world, "crm", &mock);
    let refusal = json!({"isError": true, "content": [{"type": "text", "text": "no\tlogin for marmalade-otter\nstack"}]});
    client.call("echo", json!({"note": "private words"}));
    client.call("blob", json!({"bytes": 5000}));
    client.call("reply", json!({"result": refusal}));
    client.call("reply", json!({"error": {"code": -32000, "message": "out of order"}}));
    client.call("exit", json!({"code": 3, "stderr": "last words"}));
    quit(wrapper);

    let all = calls(&world, &[]);
    let column = |key: &str| Value::from_iter(all.iter().map(|call| call[key].clone()));
    assert_eq!(column("tool"), json!(["echo", "blob", "reply", "reply", "exit"]));
    assert_eq!(column("outcome"), json!(["ok", "ok", "tool_error", "rpc_error", "failed"]));
    assert_eq!(
        [&all[2]["error"], &all[3]["error"], &all[0]["server"]],
        ["no login for ***", "out of order", "crm"]
    );
    assert!(all[1]["result_bytes"].as_u64() > Some(5000) && all[1]["duration_ms"].as_f64() > Some(0.0));
    assert_eq!(
        [&["--failed"][..], &["--server", "other"], &["--since", "1h"], &["-n", "2"]]
            .map(|it| calls(&world, it).len()),
        [3, 0, 5, 2]
    );
    assert_mentions(&world.run(&["calls"]).ok().stdout, &["crm", "tool_error", "out of order"]);

    let files =
        world.state_files().into_iter().filter(|file| file.starts_with(world.path("state/rollcall/history")));
    let stored = String::from_iter(files.map(|file| {
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o077, 0);
        fs::read_to_string(file).unwrap()
    }));
    assert!(
        stored.contains("last words") && !stored.contains("marmalade") && !stored.contains("private words"),
        "{stored}"
    );
}

#[test]
fn the_summary_joins_a_wrapper_and_a_gateway_and_names_unused_tools() {
    let (world, mock) = (World::new(), Mock::stdio(json!({"tools": 3})));
    let (wrapper, client) = wrap(&world, "crm", &mock);
    client.call("echo", json!({}));
    quit(wrapper);
    world.servers(json!({"crm": mock.entry(), "idle": mock.entry()}));
    let (gateway, client) = world.serve_stdio(Era::Old);
    client.tools();
    client.call("crm__echo", json!({}));
    quit(gateway);

    let summary = world.run(&["calls", "--summary", "--json"]).ok().json();
    let (crm, idle) = (server_in(&summary, "crm"), server_in(&summary, "idle"));
    assert_eq!((&crm["tools"][0]["name"], &crm["tools"][0]["calls"]), (&json!("echo"), &json!(2)));
    assert_eq!([&crm, &idle].map(|server| server["unused"].as_array().unwrap().len()), [2, 3]);
    assert!(idle["calls"] == 0 && idle["unused_tokens"].as_u64() > Some(0));
    assert_mentions(&world.run(&["calls", "--summary"]).ok().stdout, &["never used", "blob"]);
}

#[test]
fn a_session_is_found_by_the_start_of_claude_codes_id() {
    let id = "7c9e6679-7425-40de-944b-e07fc1f90ae7";
    let (world, mock) = (World::new().env("CLAUDE_CODE_SESSION_ID", id), Mock::stdio(json!({})));
    world.servers(json!({"a": mock.entry()}));
    let gateway = world.serve();
    for session in [id, "other"] {
        Client::http(&gateway.url(&format!("/mcp?session={session}")), Era::Old)
            .open()
            .call("a__echo", json!({}));
    }
    gateway.signal("TERM");
    gateway.wait();
    assert_eq!(
        Vec::from_iter(calls(&world, &["--session", "7c9e"]).iter().map(|call| &call["session"])),
        [id]
    );
}

#[test]
fn payloads_are_kept_on_request_and_nothing_if_the_history_is_off() {
    let mock = Mock::stdio(json!({}));
    let after_a_call = |name: &str, value: &str| {
        let world = World::new().env(name, value);
        let (wrapper, client) = wrap(&world, "a", &mock);
        client.call("echo", json!({"a": 1}));
        quit(wrapper);
        world
    };
    let capturing = after_a_call("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true");
    assert_eq!(calls(&capturing, &[])[0]["arguments"], r#"{"a":1}"#);
    assert!(!after_a_call("ROLLCALL_HISTORY", "off").path("state/rollcall/history").exists());
}
