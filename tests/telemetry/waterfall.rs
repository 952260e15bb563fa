//! `rollcall trace`, and where it finds its spans.

use std::{fs, time::Instant};

use crate::{collector::spans_of, support::*};

const REASON: &str = "handshake: exited with code 1: no token (process_exited";

fn roster(world: &World) -> [Mock; 2] {
    let servers = [Mock::stdio(json!({})), Mock::stdio(json!({"exit": 1, "stderr": "no token"}))];
    world.servers(json!({"well": servers[0].entry(), "ill": servers[1].entry()}));
    servers
}

#[test]
fn it_shows_the_last_open() {
    let world = World::new();
    let nothing = world.run(&["trace"]);
    assert!(nothing.code == 1 && nothing.stderr.contains("rollcall open"), "{nothing:?}");

    let _servers = roster(&world);
    world.run(&["open", CONFIG]);
    let drawn = world.run(&["trace"]).ok().stdout;
    for text in ["✓ well", "✗ ill", "✗ handshake", REASON] {
        assert!(drawn.contains(text), "{text} in\n{drawn}");
    }
}

#[test]
fn it_shows_running_gateways_and_then_the_last_that_ended() {
    let world = World::new();
    let _servers = roster(&world);
    let (gateway, client) = world.serve_stdio(Era::New);
    world.wait_state("well", "ready");
    let calls = [("well__echo", "one"), ("well__about", "two"), ("ill__echo", "two")];
    let [first_took, ..] = calls.map(|(tool, session)| {
        let (began, meta) = (Instant::now(), json!({"rollcall/session": session}));
        client.request("tools/call", json!({"name": tool, "arguments": {}, "_meta": meta}));
        began.elapsed()
    });
    let shown = |filter: &[&str]| {
        let drawn = world.run(&[&["trace"], filter].concat()).ok().stdout;
        ["well__echo", "well__about", "ill__echo", "mcp.discovery"].map(|text| drawn.contains(text))
    };
    assert_eq!(shown(&[]), [true; 4]);
    assert_eq!(shown(&["--server", "well"]), [true, true, false, true]);
    assert_eq!(shown(&["--session", "two"]), [false, true, true, false]);
    assert_eq!(shown(&["--failed"]), [false, false, true, true]);
    // A call that has taken a second is shown however old it is.
    let [is_first_shown, rest @ ..] = shown(&["--calls", "1"]);
    assert_eq!(rest, [true; 3]);
    assert!(!is_first_shown || first_took.as_secs() > 0);

    gateway.close_stdin();
    gateway.wait();
    assert_eq!(shown(&[]), [true; 4]);
}

#[test]
fn open_writes_a_file_that_is_otlp_and_can_be_drawn_elsewhere() {
    let world = World::new();
    let _servers = roster(&world);
    world.run(&["open", CONFIG, "--trace", "report.json"]);
    let file = fs::read_to_string(world.path("report.json")).unwrap();
    assert!(spans_of(serde_json::from_str(&file).unwrap()).iter().any(|span| span.error.is_some()));

    // As a collector leaves it: a document on each line, other signals among them, the last half written.
    let elsewhere = World::new();
    elsewhere.write("all.json", format!("{{\"resourceMetrics\":[]}}\n{file}{}", &file[..100]));
    let output = elsewhere.run(&["trace", "all.json"]).ok();
    assert!(output.stdout.contains(REASON) && output.stderr.contains("line 3"), "{output:?}");

    let well = elsewhere.run(&["trace", "all.json", "--server", "well", "--json"]).ok().json();
    let spans = spans_of(serde_json::from_value(well).unwrap());
    assert!(spans.len() > 3 && spans.iter().all(|span| span.error.is_none()));
}

#[test]
fn a_file_that_is_no_trace_is_refused_by_name() {
    let world = World::new();
    world.write("words.txt", "hello");
    world.write("other.json", r#"{"mcpServers": {}}"#);
    for file in ["words.txt", "other.json", "missing.json"] {
        let output = world.run(&["trace", file]);
        assert!(output.code == 2 && output.stderr.contains(file), "{output:?}");
    }
}
