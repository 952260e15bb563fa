//! Real servers, directly and through `wrap`: a client must not be able to tell the two apart.

mod differences;
#[path = "../interop/programs.rs"]
#[allow(dead_code, reason = "shared with the tests of interop")]
mod programs;
#[path = "../support/mod.rs"]
mod support;

use std::thread;

use differences::differences;
use programs::{fixture, package};
use support::*;

/// Longer than `startupWait`, and than Codex waits by default.
const SLOW_START_SECONDS: u32 = 12;

const LISTS: [(&str, &str); 4] = [
    ("tools", "tools/list"),
    ("prompts", "prompts/list"),
    ("resources", "resources/list"),
    ("resources", "resources/templates/list"),
];

/// A server's command line, and requests whose answers do not depend on the moment.
struct Server {
    words: Vec<String>,
    requests: Vec<(&'static str, Value)>,
}

fn call(tool: &str, arguments: Value) -> (&'static str, Value) {
    ("tools/call", json!({"name": tool, "arguments": arguments}))
}

fn everything() -> Server {
    let department = json!({"name": "department", "value": "E"});
    Server {
        words: vec!["node".into(), package("server-everything")],
        requests: vec![
            call("echo", json!({"message": "naïve \u{1f600} \"quoted\""})),
            call("get-sum", json!({"a": 1e21, "b": 0.1})),
            call("get-sum", json!({"a": "no number"})),
            call("get-tiny-image", json!({})),
            call("get-structured-content", json!({"location": "Chicago"})),
            call("get-annotated-message", json!({"messageType": "error", "includeImage": true})),
            ("prompts/get", json!({"name": "args-prompt", "arguments": {"city": "Oslo"}})),
            ("prompts/get", json!({"name": "args-prompt"})),
            ("resources/read", json!({"uri": "demo://resource/static/document/architecture.md"})),
            ("resources/read", json!({"uri": "demo://nothing"})),
            (
                "completion/complete",
                json!({"ref": {"type": "ref/prompt", "name": "completable-prompt"}, "argument": department}),
            ),
            ("ping", json!({})),
        ],
    }
}

fn filesystem(world: &World) -> Server {
    let long = world.write("notes/long.txt", "A line of a long file, café.\n".repeat(100_000));
    Server {
        words: vec![
            "node".into(),
            package("server-filesystem"),
            world.path("notes").to_str().unwrap().into(),
        ],
        requests: vec![
            call("read_text_file", json!({"path": long})),
            call("read_text_file", json!({"path": world.path("outside.txt")})),
            call("list_directory", json!({"path": world.path("notes")})),
        ],
    }
}

fn python() -> Server {
    Server {
        words: vec![fixture(".venv/bin/python"), fixture("sdk/server.py")],
        requests: vec![
            call("add", json!({"a": 2, "b": 9_007_199_254_740_993_u64})),
            call("add", json!({"a": "two"})),
            ("prompts/get", json!({"name": "review", "arguments": {"code": "x = 1"}})),
            ("resources/read", json!({"uri": "planet://Mars"})),
        ],
    }
}

impl Server {
    fn slow(mut self) -> Self {
        let script = format!("sleep {SLOW_START_SECONDS}; exec \"$@\"");
        self.words.splice(0..0, ["sh".into(), "-c".into(), script, "sh".into()]);
        self
    }

    /// Each request's method and its answer, from the handshake on.
    fn transcript(&self, process: &Running, era: Era) -> Vec<(&'static str, Value)> {
        let client = Client::stdio(process, era).open();
        let offered = &client.greeting["result"]["capabilities"];
        let lists =
            LISTS.iter().filter(|(kind, _)| offered.get(kind).is_some()).map(|(_, it)| (*it, json!({})));
        let answers = lists
            .chain(self.requests.clone())
            .map(|(method, params)| (method, client.request(method, params)));
        [("the handshake", client.greeting.clone())].into_iter().chain(answers).collect()
    }

    /// Compares a direct connection with a wrapper's first start, and with one that has stored lists.
    fn compare(&self, world: &World, era: Era) {
        let wrapped = || {
            let process = Running::spawn(world.command(&["wrap", "--name", "one", "--"]).args(&self.words));
            let transcript = self.transcript(&process, era);
            process.finish().ok();
            transcript
        };
        let (direct, first) = thread::scope(|scope| {
            let first = scope.spawn(wrapped);
            let process = Running::spawn(world.program(&self.words[0]).args(&self.words[1..]));
            (self.transcript(&process, era), first.join().unwrap())
        });
        let mut found = Vec::new();
        for (start, wrapped) in [("first", first), ("second", wrapped())] {
            assert_eq!(direct.len(), wrapped.len(), "{:#}", wrapped[0].1);
            for ((method, direct), (_, wrapped)) in direct.iter().zip(&wrapped) {
                differences(&format!("{start} start, {method}: "), direct, wrapped, &mut found);
            }
        }
        assert!(found.is_empty(), "directly, and through a wrapper:\n{}", found.join("\n"));
    }
}

#[test]
fn the_everything_server() {
    everything().compare(&World::new(), Era::Old);
}

#[test]
fn the_filesystem_server() {
    let world = World::new();
    filesystem(&world).compare(&world, Era::Old);
}

#[test]
fn a_python_server_in_both_eras() {
    for era in Era::BOTH {
        python().compare(&World::new(), era);
    }
}

#[test]
fn servers_that_start_slowly() {
    thread::scope(|scope| {
        for (server, era) in [(everything(), Era::Old), (python(), Era::New)] {
            scope.spawn(move || server.slow().compare(&World::new(), era));
        }
    });
}
