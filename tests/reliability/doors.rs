//! Who may come in, and what may go out.

use crate::{assert_answered, support::*, world_with};

fn discover(gateway: &Gateway, headers: &[(&str, &str)]) -> u16 {
    let mut client = Client::http(&gateway.url("/mcp"), Era::New);
    client.headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    client.post(&client.compose("server/discover", json!({})).1.to_string()).status
}

fn empty_world() -> World {
    let world = World::new();
    world.config(json!({"mcpServers": {}, "rollcall": {"allowedOrigins": ["https://app.example.com"]}}));
    world
}

#[test]
fn everything_but_the_probes_needs_the_token() {
    let world = empty_world();
    let gateway = world.serve();
    assert_eq!(discover(&gateway, &[("authorization", &format!("Bearer {TOKEN}"))]), 200);
    assert_eq!(discover(&gateway, &[]), 401);
    for wrong in
        [format!("Bearer {TOKEN}0"), format!("Bearer {}", &TOKEN[..9]), "Bearer".into(), TOKEN.into()]
    {
        assert_eq!(discover(&gateway, &[("authorization", &wrong)]), 401, "{wrong}");
    }
    for path in ["/mcp/a", "/metrics", "/v1/status", &format!("/mcp?access_token={TOKEN}")] {
        assert_eq!(http("GET", &gateway.url(path), &[], "").status, 401, "{path}");
    }
    assert_eq!(http("GET", &gateway.url("/healthz"), &[], "").status, 200);
    assert!(!gateway.stderr.text().contains(TOKEN));
}

#[test]
fn no_auth_opens_only_mcp_and_only_to_this_machine() {
    let world = empty_world();
    let refused = world.run(&["serve", CONFIG, "--no-auth", "--listen", "0.0.0.0:0"]);
    assert_eq!(refused.code, 2);
    assert_mentions(&refused.stderr, &["--no-auth", "loopback"]);

    let gateway = world.serve_with(&["--no-auth"]);
    assert_eq!(discover(&gateway, &[]), 200);
    assert_eq!(http("GET", &gateway.url("/v1/status"), &[], "").status, 401);
    assert_eq!(discover(&gateway, &[("host", "rebound.example.com")]), 403);
    for (origin, status) in [
        ("http://localhost:3000", 200),
        ("https://app.example.com", 200),
        ("https://other.example.com", 403),
        ("http://localhost.example.com", 403),
        ("null", 403),
    ] {
        assert_eq!(discover(&gateway, &[("origin", origin)]), status, "{origin}");
    }
}

#[test]
fn an_empty_token_is_refused() {
    let output = empty_world().env("ROLLCALL_TOKEN", "").run(&["serve", CONFIG, "--listen", "127.0.0.1:0"]);
    assert_eq!(output.code, 2);
    assert_mentions(&output.stderr, &["ROLLCALL_TOKEN"]);
}

#[test]
fn the_gateways_own_credentials_reach_no_server() {
    let (launched, remote) = (Mock::stdio(json!({})), Mock::http(json!({})));
    let world =
        World::new().env("OTEL_EXPORTER_OTLP_HEADERS", "api-key=exporter-secret").env("PLAIN", "inherited");
    world.servers(json!({"launched": launched.entry(), "remote": remote.entry()}));
    let gateway = world.serve();
    let client = gateway.client(Era::Old);
    assert_answered(&client.call("remote__echo", json!({})));
    let seen = format!("{} {:?}", client.call("launched__about", json!({})), remote.events("received"));
    assert!(
        seen.contains("inherited") && !seen.contains(TOKEN) && !seen.contains("exporter-secret"),
        "{seen}"
    );
}

#[test]
fn credentials_do_not_follow_a_redirect_to_another_origin() {
    let other = Mock::http(json!({}));
    let moved = Mock::http(json!({"status": 307, "headers": {"location": other.url()}}));
    let world = World::new();
    world.servers(json!({"a": moved.entry_with(json!({"headers": {"X-Api-Key": "for-this-origin-only"}}))}));
    assert_eq!(
        server_in(&world.run(&["open", CONFIG, "--json"]).json(), "a")["failure"]["cause"],
        "redirect_refused"
    );
    assert_eq!(other.events("connected").len(), 0);
}

#[cfg(unix)]
#[test]
fn state_on_disk_is_for_the_owner_only() {
    use std::{fs, os::unix::fs::PermissionsExt};

    let mock = Mock::stdio(json!({}));
    let world = world_with(&mock, json!({}));
    let gateway = Gateway::of(Running::spawn(
        world.command(&["serve", CONFIG, "--listen", "127.0.0.1:0"]).env_remove("ROLLCALL_TOKEN"),
    ));
    world.wait_state("a", "ready");
    let check = || {
        let files = world.state_files();
        assert!(!files.is_empty());
        for path in files.iter().flat_map(|file| [file, file.parent().unwrap()]) {
            // A temporary file may have gone meanwhile.
            let mode = fs::metadata(path).map_or(0, |metadata| metadata.permissions().mode());
            assert_eq!(mode & 0o077, 0, "{} has mode {mode:o}", path.display());
        }
    };
    check();
    gateway.signal("TERM");
    gateway.wait();
    check();
}

#[test]
fn a_state_folder_that_cannot_be_written_does_not_stop_the_relay() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(&mock, json!({}));
    world.write("state", "a file, where not even root can make a folder");
    assert_answered(&world.serve().client(Era::New).call("a__echo", json!({})));
    let (gateway, client) = world.serve_stdio(Era::Old);
    assert_answered(&client.call("a__echo", json!({})));
    gateway.finish().ok();
}

#[cfg(unix)]
#[test]
fn a_full_disk_does_not_stop_the_relay() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(&mock, json!({}));
    // With this limit files can be made, and every write to one fails.
    let script = r#"trap '' XFSZ; ulimit -f 0; exec "$0" serve mcp.json"#;
    let gateway = Running::spawn(world.program("sh").args(["-c", script, env!("CARGO_BIN_EXE_rollcall")]));
    assert_answered(&Client::stdio(&gateway, Era::Old).open().call("a__echo", json!({})));
    gateway.finish().ok();
}

#[test]
fn a_session_is_named_by_the_url_and_a_proxy_is_not_taken_for_the_caller() {
    let mock = Mock::stdio(json!({}));
    let world = crate::world_with(&mock, json!({}));
    let gateway = world.serve();
    let sessions = || world.run(&["sessions", "--json"]).json()["sessions"].as_array().unwrap().clone();
    for (name, value) in [("x-forwarded-for", "192.0.2.1"), ("via", "1.1 proxy"), ("host", "localhost:1")] {
        let mut proxied = Client::http(&gateway.url("/mcp"), Era::New);
        proxied.headers.push((name.into(), value.into()));
        crate::assert_answered(&proxied.call("a__echo", json!({})));
    }
    assert_eq!(sessions(), [] as [Value; 0]);

    Client::http(&gateway.url("/mcp/a?x=1&session=night%20shift"), Era::New).call("echo", json!({}));
    assert_eq!(sessions()[0]["id"], "night shift");
    if cfg!(target_os = "linux") {
        gateway.client(Era::New).call("a__echo", json!({}));
        assert!(sessions().iter().any(|session| session["keyed_by"] == "process"), "{:?}", sessions());
    }
}
