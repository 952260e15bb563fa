//! `install --remote`.

use crate::*;

#[test]
fn no_secret_moves_into_the_arguments() {
    let (world, remote) = (World::new(), Mock::http(json!({})));
    let url = format!("{}?key=hunter2-url", remote.url());
    let headers = json!({"X-Team": "hunter2-header", "x_team": "other"});
    world.write(
        CURSOR,
        json!({"mcpServers": {"far": {"type": "http", "url": url, "headers": headers}}}).to_string(),
    );
    assert!(!world.run(&["install", "cursor", "--remote"]).ok().stdout.contains("hunter2"));

    let entry = &parsed(&world, CURSOR)["mcpServers"]["far"];
    assert!(!entry["args"].to_string().contains("hunter2"), "{entry:#}");
    let (_wrapper, client) = launch(&world, entry);
    assert!(client.tools().contains(&"echo".to_owned()));
    let sent = remote.wait_for("tools/list").headers;
    assert_eq!([&sent["x-team"], &sent["x_team"]], ["hunter2-header", "other"]);
    let listed = server_in(&world.run(&["open", "--dry-run", "--json"]).ok().json(), "far");
    assert!(listed["url"].as_str().unwrap().starts_with(&remote.url()));
}

#[test]
fn comments_and_layout_come_back() {
    let json = r#"{"mcpServers": {
  "a": {
    "headers": { // sent with each request
      "X-A": "1", // one
      /* two */ "X-B": "${env:B}"
    },
    "url": "https:\/\/a.example\/mcp" // where
  },
  "c": {
    "url": "https://c.example" // <BLANK>
  },
  "b": {"type":"sse","url":"https://b.example/sse","headers":{}}
}}"#;
    assert_round_trip(&["cursor", "--remote"], CURSOR, json.replace("<BLANK>", " ").as_bytes());
    let toml = "[mcp_servers.a]\nurl = 'https://a.example' # where\n\n[mcp_servers.a.http_headers]\n# why\nX-A = '1'\n\"X-B\" = \"2\"\n\
        [mcp_servers.b]\nhttp_headers = { X-A = '1' }\nurl = \"https://b.example\"\n[mcp_servers.c]\nurl = \"https://c.example\"";
    assert_round_trip(&["codex", "--remote"], CODEX, toml.as_bytes());
}

#[test]
fn what_codex_refuses_in_a_launched_server_is_left_alone() {
    for line in [
        "auth = 'oauth'",
        "oauth_resource = 'r'",
        "http_headers_helper = 'h'",
        "http_headers = {}",
        "scopes = []",
    ] {
        let (world, text) = (World::new(), format!("[mcp_servers.a]\nurl = 'https://a.example'\n{line}\n"));
        world.write(CODEX, &text);
        let shown = world.run(&["install", "codex", "--remote"]).ok().stdout;
        assert_mentions(&shown, &[&format!("a stays as it is: its \"{}\"", line.split(' ').next().unwrap())]);
        assert_eq!(read(&world, CODEX), text);
    }
}

/// Version 0.1 had no `--config`, and put the URL and the headers among the arguments.
#[cfg(unix)]
#[test]
fn entries_of_the_first_release_run_and_are_updated_or_uninstalled() {
    let (process, remote) = (Mock::stdio(json!({})), Mock::http(json!({})));
    let (near, copies) = (process.entry(), World::new());
    let released = copies.path("rollcall-0.1");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_rollcall"), &released).unwrap();
    let far = json!({"type": "http", "url": remote.url(), "headers": {"X-Team": "blue"}});
    let wrapped = |name: &str, rest: Vec<Value>| {
        let args = [vec![json!("wrap"), json!("--name"), json!(name)], rest].concat();
        json!({"command": released, "args": args})
    };
    let inner =
        [vec![json!("--"), near["command"].clone()], near["args"].as_array().unwrap().clone()].concat();
    let mut old_far =
        wrapped("far", vec![json!("--url"), json!(remote.url()), json!("--header"), json!("X-Team: blue")]);
    old_far["type"] = json!("stdio");
    let old = json!({"mcpServers": {"near": wrapped("near", inner), "far": old_far}});
    for is_updated in [false, true] {
        let world = World::new();
        let file = world.write(CURSOR, old.to_string());
        let hash = xxhash_rust::xxh3::xxh3_64(file.as_os_str().as_encoded_bytes());
        let memory = r#"{"version":1,"were_empty":[],"remotes":{"far":{"url_key":"url","kind":"http"}}}"#;
        world.write(format!("state/rollcall/installed/{hash:016x}.json"), memory);
        if is_updated {
            world.run(&["install", "cursor"]).ok();
        }
        for entry in parsed(&world, CURSOR)["mcpServers"].as_object().unwrap().values() {
            let args = entry["args"].to_string();
            assert!(!is_updated || args.contains("--config") && !args.contains("blue"), "{args}");
            assert_eq!(entry["command"] == json!(released), !is_updated);
            assert!(launch(&world, entry).1.tools().contains(&"echo".to_owned()));
        }
        world.run(&["uninstall", "cursor"]).ok();
        assert_eq!(parsed(&world, CURSOR), json!({"mcpServers": {"near": near, "far": far}}));
    }
}
