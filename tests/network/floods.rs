//! A server that sends, or is sent, a great deal.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    sync::mpsc,
};

use flate2::{Compression, write::GzEncoder};

use crate::{
    serve,
    support::*,
    web::{self, Web},
};

/// A launched server whose two pipes the test holds, once it has opened.
struct Piped {
    web: Web,
    opened: mpsc::Receiver<BufReader<TcpStream>>,
}

impl Piped {
    fn new() -> Self {
        let (open, opened) = mpsc::channel();
        let web = web::accept(move |stream| {
            let mut pipes = BufReader::new(stream);
            loop {
                let request = next_message(&mut pipes);
                let result = match request["method"].as_str().unwrap() {
                    "initialize" => {
                        let (info, capabilities) = (
                            json!({"name": "piped", "version": "1"}),
                            json!({"tools": {"listChanged": true}}),
                        );
                        json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": info})
                    }
                    "tools/list" => tools("one"),
                    _ => continue,
                };
                answer(&pipes, &request, result);
                if request["method"] == "tools/list" {
                    return open.send(pipes).map_err(std::io::Error::other);
                }
            }
        });
        Self { web, opened }
    }

    fn entry(&self) -> Value {
        json!({"command": mock_binary(), "args": [format!("bridge={}", self.web.address)], "protocol": "2025-11-25"})
    }

    fn pipes(&self) -> BufReader<TcpStream> {
        let pipes = self.opened.recv_timeout(PATIENCE).unwrap();
        pipes.get_ref().set_read_timeout(Some(PATIENCE)).unwrap();
        pipes
    }
}

fn tools(name: &str) -> Value {
    json!({"tools": [{"name": name, "inputSchema": {"type": "object"}}]})
}

fn next_message(pipes: &mut BufReader<TcpStream>) -> Value {
    serde_json::from_str(&pipes.lines().next().unwrap().unwrap()).unwrap()
}

fn next_request(pipes: &mut BufReader<TcpStream>, method: &str) -> Value {
    std::iter::repeat_with(|| next_message(pipes)).find(|message| message["method"] == method).unwrap()
}

fn answer(pipes: &BufReader<TcpStream>, request: &Value, result: impl std::fmt::Display) {
    let line = format!("{{\"jsonrpc\":\"2.0\",\"id\":{},\"result\":{result}}}\n", request["id"]);
    pipes.get_ref().write_all(line.as_bytes()).unwrap();
}

fn saying(text: &str) -> String {
    format!(r#"{{"content":[{{"type":"text","text":"{text}"}}]}}"#)
}

#[test]
fn news_of_a_change_outlives_a_flood_of_logs() {
    let server = Piped::new();
    let (_world, _gateway, client) = serve(server.entry());
    let mut pipes = server.pipes();
    client.request("logging/setLevel", json!({"level": "error"}));
    let log = r#"{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"debug","data":"x"}}"#;
    let flood = format!("{log}\n").repeat(14_000)
        + &format!("{{\"jsonrpc\":\"2.0\",\"method\":\"{TOOLS_CHANGED}\"}}\n");
    pipes.get_ref().write_all(flood.as_bytes()).unwrap();
    client.notification(TOOLS_CHANGED);
    let listing = client.send("tools/list", json!({}));
    let request = next_request(&mut pipes, "tools/list");
    answer(&pipes, &request, tools("two"));
    assert_mentions(&client.response_text(listing), &["a__two"]);
}

#[test]
fn a_small_call_waits_behind_large_ones_and_one_that_is_cancelled_there_is_never_sent() {
    let server = Piped::new();
    let (_world, _gateway, client) = serve(server.entry());
    let mut pipes = server.pipes();
    // The first fills the pipe, and the others wait with more than 64 MiB between them.
    for (id, megabytes) in [(101, 2), (102, 22), (103, 22), (104, 22)] {
        let params = format!(
            r#"{{"name":"a__one","arguments":{{"n":{id},"text":"{}"}}}}"#,
            "x".repeat(megabytes << 20)
        );
        client.send_text(
            id,
            &format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#),
        );
    }
    let cancelled = client.start_call("a__one", json!({"kind": "cancelled"}));
    let small = client.start_call("a__one", json!({"kind": "small"}));
    client.cancel(cancelled);
    client.request("ping", json!({}));

    let mut lines = (&mut pipes).lines().map(Result::unwrap);
    let line = lines.find(|line| line.len() < 1000 && line.contains("tools/call")).unwrap();
    assert_mentions(&line, &["small"]);
    answer(&pipes, &serde_json::from_str(&line).unwrap(), saying("done"));
    assert_eq!(text_of(&client.response(small)), "done");
}

#[test]
fn a_result_that_finds_no_room_fails_its_own_call_and_names_the_budget() {
    let (hog, server) = (Piped::new(), Piped::new());
    let world = World::new();
    let settings =
        json!({"startupWait": "50s", "limits": {"messageBytes": 1 << 22, "bytesInFlight": 1 << 22}});
    world.config(json!({"mcpServers": {"hog": hog.entry(), "a": server.entry(), "hog2": hog.entry()}, "rollcall": settings}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    client.tools();
    // Two lines that do not end fill the budget, and take the one overdraft.
    let hogs = [hog.pipes(), hog.pipes()];
    for pipes in &hogs {
        pipes.get_ref().write_all(&vec![b'x'; (1 << 22) - 1]).unwrap();
    }
    let mut pipes = server.pipes();
    let mut call = |text: &str| {
        let id = client.start_call("a__one", json!({"n": rand::random::<u32>()}));
        let request = next_request(&mut pipes, "tools/call");
        answer(&pipes, &request, saying(text));
        text_of(&client.response(id))
    };
    let large = "x".repeat(2 << 20);
    let refusal =
        std::iter::repeat_with(|| call(&large)).take(20).find(|said| *said != large).expect("a refusal");
    assert_mentions(&refusal, &["limits.bytesInFlight", "may have run"]);
    assert_eq!(call("small"), "small");
}

#[cfg(target_os = "linux")]
#[test]
fn a_line_of_millions_of_values_costs_little_more_than_its_length() {
    let server = Piped::new();
    let (_world, gateway, client) = serve(server.entry());
    let mut pipes = server.pipes();
    let peak = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", gateway.pid())).unwrap();
        let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        kilobytes.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
    };
    let before = peak();
    let id = client.start_call("a__one", json!({}));
    let request = next_request(&mut pipes, "tools/call");
    let line = format!("[{}\"jsonrpc\"]\n", "1,".repeat(4 << 20));
    pipes.get_ref().write_all(line.as_bytes()).unwrap();
    answer(&pipes, &request, format!("{{{}\"content\":[]}}", "\"\":1,".repeat(2 << 20)));
    assert_mentions(&text_of(&client.response(id)), &["members in an object"]);
    assert!(peak() - before < 5 * line.len(), "{} bytes", peak() - before);
}

#[test]
fn others_are_served_while_a_compressed_flood_is_read() {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&b":\n".repeat(1 << 18)).unwrap();
    encoder.flush().unwrap();
    let start = std::mem::take(encoder.get_mut());
    encoder.write_all(&b":\n".repeat(1 << 18)).unwrap();
    encoder.flush().unwrap();
    // After the first, each block is the same, and stands for half a megabyte.
    let flood = [start, encoder.get_ref().repeat(200)].concat();
    let (sent, is_sent) = mpsc::channel();
    let server = web::accept(move |mut stream| {
        let request = web::read(&mut stream)?;
        if request.message["method"] != "tools/call" {
            return stream.write_all(&web::mcp(&request));
        }
        stream.write_all(&web::response(
            200,
            &["Content-Type: text/event-stream", "Content-Encoding: gzip"],
            &flood,
        ))?;
        sent.send(()).map_err(std::io::Error::other)
    });
    let (_world, gateway, client) = serve(server.entry());
    let flooded = client.start_call("a__one", json!({}));
    is_sent.recv_timeout(PATIENCE).unwrap();
    for _ in 0..20 {
        client.request("ping", json!({}));
    }
    let is_answer = |line: &String| serde_json::from_str::<Value>(line).unwrap()["id"] == flooded;
    assert!(!gateway.stdout.all().iter().any(is_answer), "the pings waited for the flood");
}
