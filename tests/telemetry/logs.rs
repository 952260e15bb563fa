//! The log on stderr.

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use crate::{collector::Collector, support::*};

#[test]
fn a_json_line_names_the_server_the_reason_and_the_trace() {
    let collector = Collector::start();
    let world = collector.world();
    world.servers(json!({"gone": {"command": "no-such-command-anywhere"}}));
    let gateway = world.spawn(&["serve", CONFIG, "--log-format", "json"]);
    let line: Value = serde_json::from_str(&gateway.stderr.wait_for("command_not_found")).unwrap();
    assert_eq!([&line["level"], &line["server"], &line["stage"]], ["WARN", "gone", "connect"]);
    assert_eq!(line["trace_id"], collector.span("mcp.server.discovery", |_| true).trace);

    gateway.close_stdin();
    let output = gateway.finish();
    assert_eq!(output.stdout, "");
    assert!(
        output.stderr.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()),
        "{}",
        output.stderr
    );
}

#[test]
fn a_stderr_that_nobody_reads_stops_no_call() {
    let world = World::new().env("ROLLCALL_LOG", "debug");
    world.servers(json!({}));
    let mut command = world.command(&["serve", CONFIG]);
    let mut gateway =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut input, output) = (gateway.stdin.take().unwrap(), Feed::lines(gateway.stdout.take().unwrap()));

    // Their lines are more than the pipe and the queue hold together.
    let (version, pings) = ("2025-11-25", 3000);
    let hello =
        json!({"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}))
        .unwrap();
    output.wait_for(version);
    for id in 1..=pings {
        writeln!(input, r#"{{"jsonrpc":"2.0","id":{id},"method":"ping"}}"#).unwrap();
    }
    output.wait_until("every answer", |lines, _| (lines.len() > pings).then_some(()));

    drop(input);
    output.wait_closed();
    assert!(gateway.wait().unwrap().success());
    let logged = BufReader::new(gateway.stderr.take().unwrap()).lines().count();
    assert!((1..pings).contains(&logged), "{logged} lines");
}
