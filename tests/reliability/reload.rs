//! Edits to the config of a running gateway. `gateway::watch` tests the ways of saving.

use crate::{assert_answered, hold, support::*, world_with};

fn reloaded(events: &Running, n: usize) -> String {
    events.stdout.wait_nth(n, "a reload", |line| line.contains(r#""kind":"reload""#))
}

#[test]
fn only_the_servers_that_changed_are_restarted_and_clients_are_notified_once() {
    let world = World::new();
    let [same, changed, removed, added] = [(); 4].map(|()| Mock::stdio(json!({"tools": 1})));
    world.servers(json!({"same": same.entry(), "changed": changed.entry(), "removed": removed.entry()}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    client.tools();

    // The order differs too, so every entry has moved to another line.
    let entry = changed.entry_with(json!({"env": {"MODE": "new"}}));
    world.servers(json!({"added": added.entry(), "changed": entry, "same": same.entry()}));
    client.notification(TOOLS_CHANGED);
    assert_eq!(client.tools(), ["added__echo", "changed__echo", "same__echo"]);
    removed.wait_all_exited();
    changed.wait_exited(changed.launch(1));
    world.run(&["wait", "--timeout", "50s"]).ok();
    client.request("ping", json!({}));
    assert_eq!([&same, &changed].map(|mock| mock.events("started").len()), [1, 2]);
    assert_eq!(client.notifications(TOOLS_CHANGED).len(), 1);
}

#[test]
fn calls_to_a_changed_or_removed_server_finish() {
    for removed in [false, true] {
        let mock = Mock::stdio(json!({}));
        let world = world_with(&mock, json!({}));
        let (_gateway, client) = world.serve_stdio(Era::Old);
        let (events, held) = (world.events(), hold(&client, &mock));
        let servers =
            if removed { json!({}) } else { json!({"a": mock.entry_with(json!({"env": {"MODE": "new"}}))}) };
        world.servers(servers);
        reloaded(&events, 1);

        mock.release();
        assert_answered(&client.response(held));
        mock.wait_exited(mock.launch(1));
        if !removed {
            assert_eq!(
                client.call("a__about", json!({}))["result"]["structuredContent"]["env"]["MODE"],
                "new"
            );
        }
    }
}

#[test]
fn a_broken_edit_changes_nothing_and_shows_in_status_until_it_is_mended() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(&mock, json!({}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    let events = world.events();
    world.write(CONFIG, "{\"mcpServers\": {\n  oops");
    reloaded(&events, 1);
    assert_mentions(&world.run(&["status"]).stdout, &["mcp.json:2"]);
    assert_answered(&client.call("a__echo", json!({})));

    world.servers(json!({"a": mock.entry()}));
    reloaded(&events, 2);
    assert!(!world.run(&["status"]).stdout.contains("mcp.json:2"));
    assert_eq!((mock.events("started").len(), client.notifications(TOOLS_CHANGED).len()), (1, 0));
}

#[cfg(unix)]
#[test]
fn sighup_reloads_what_no_watch_covers() {
    let mock = Mock::stdio(json!({}));
    let world = World::new();
    world.write("secrets.env", "MODE=old");
    world.servers(json!({"a": mock.entry_with(json!({"envFile": world.path("secrets.env")}))}));
    let gateway = world.serve();
    let client = gateway.client(Era::New);
    world.write("secrets.env", "MODE=new");
    gateway.signal("HUP");
    mock.launch(2);
    assert_eq!(client.call("a__about", json!({}))["result"]["structuredContent"]["env"]["MODE"], "new");
}

#[test]
fn a_new_tool_filter_binds_at_once() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(&mock, json!({}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    client.tools();
    world.servers(json!({"a": mock.entry_with(json!({"includeTools": ["echo"]}))}));
    client.notification(TOOLS_CHANGED);
    assert_eq!(client.tools(), ["a__echo"]);
    assert_eq!(client.call("a__about", json!({}))["error"]["code"], -32602);
}

#[test]
fn a_subscription_keeps_a_lazy_or_per_session_server_running_through_a_reload() {
    for mut options in [json!({"start": "lazy"}), json!({"sharing": "per-session"})] {
        let world = World::new();
        let mock = Mock::stdio(json!({"resources": 1}));
        world.servers(json!({"a": mock.entry_with(options.clone())}));
        let gateway = world.serve();
        let client = gateway.client(Era::Old);
        let uri = client.request("resources/list", json!({}))["result"]["resources"][0]["uri"].clone();
        client.request("resources/subscribe", json!({"uri": uri}));

        options["env"] = json!({"MODE": "new"});
        world.servers(json!({"a": mock.entry_with(options)}));
        let subscribed = mock.wait_for_nth(2, "resources/subscribe").pid;
        assert_eq!(client.call("a__about", json!({}))["result"]["structuredContent"]["pid"], subscribed);
    }
}

#[test]
fn an_edit_that_needs_no_new_process_keeps_the_old_one_and_what_cannot_apply_is_named() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(&mock, json!({}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    let events = world.events();
    client.tools();
    let entry = mock.entry_with(json!({"callTimeout": "300ms", "prefix": "b"}));
    world.config(json!({"mcpServers": {"a": entry}, "rollcall": {"guard": {"threshold": 7}}}));
    assert_mentions(&reloaded(&events, 1), &["updated a", "guard", "restart of rollcall"]);
    assert_mentions(&text_of(&client.call("b__hold", json!({}))), &["callTimeout"]);
    assert_eq!(mock.events("started").len(), 1);
}

#[cfg(unix)]
#[test]
fn a_reload_that_waits_for_a_pipe_holds_up_neither_calls_nor_the_end() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(&mock, json!({}));
    let (gateway, client) = world.serve_stdio(Era::Old);
    let pipe = world.path("secrets.env");
    assert!(world.program("mkfifo").arg(&pipe).status().unwrap().success());
    world.servers(json!({"a": mock.entry(), "b": mock.entry_with(json!({"envFile": pipe}))}));
    // This returns once the gateway has the pipe open, and nothing is written.
    let _writer = std::fs::File::options().write(true).open(&pipe).unwrap();
    assert_answered(&client.call("a__echo", json!({})));
    gateway.signal("TERM");
    assert!(gateway.wait().success());
}
