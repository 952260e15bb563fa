//! What the commands write to stdout and stderr.

use std::io;

use crate::support::*;

#[test]
fn a_result_keeps_its_tabs_and_cannot_drive_the_terminal() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    world.servers(json!({"a": mock.entry()}));
    let shown = |result: Value| {
        world.run(&["call", CONFIG, "a__reply", &json!({"result": result}).to_string()]).ok().stdout
    };
    let text = "one\t\u{202e}two\u{1b}[2J\nthree";
    assert_eq!(shown(json!({"content": [{"type": "text", "text": text}]})).trim_end(), "one\ttwo\nthree");
    assert_mentions(&shown(json!({"content": [], "structuredContent": {"a": "b\u{202e}c"}})), &["bc"]);
}

#[test]
fn a_files_warning_is_given_once() {
    let (world, mock) = (World::new().env("ROLLCALL_LOG", "warn"), Mock::stdio(json!({})));
    world.config(json!({"mcpServers": {"a": mock.entry()}, "rollcall": {"minRedy": 1}}));
    for args in [&["open", CONFIG][..], &["call", CONFIG, "a__echo"], &["serve", CONFIG]] {
        let stderr = world.run(args).ok().stderr;
        assert_eq!(stderr.matches("minRedy").count(), 1, "{args:?}: {stderr}");
    }
}

#[test]
fn the_exit_code_holds_when_nobody_reads_stderr() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let status = World::new().command(&["open", "absent.json"]).stderr(writer).status().unwrap();
    assert_eq!(status.code(), Some(2));
}

#[test]
fn serving_on_stdio_names_the_settings_that_need_a_listener() {
    let world = World::new();
    world.config(json!({"mcpServers": {}, "rollcall": {"users": {}, "store": "redis://127.0.0.1:9"}}));
    let stderr = world.run(&["serve", CONFIG]).ok().stderr;
    assert_mentions(&stderr, &["users", "store", "has no effect on stdio"]);
}
