//! Real agent frameworks, each on its defaults, against a scripted model on loopback. What rollcall
//! has to say must show in the requests that they send to that model, on stdio and on HTTP.
//!
//! Two run by default, and all six with `--include-ignored`. The first run installs them.

#![cfg(target_os = "linux")]

mod model;
#[path = "../support/mod.rs"]
mod support;

use std::{env, fs, path::Path, process::Command, thread};

use model::{Model, Turn};
use support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// An agent at work, stopped at its latest request to the model.
struct Run {
    agent: Running,
    _gateway: Option<Gateway>,
    model: Model,
    turns: usize,
    world: World,
}

impl Run {
    fn start(framework: &str, transport: &str, servers: Value) -> Self {
        let (world, model) = (World::new(), Model::start());
        let binaries = Path::new(env!("CARGO_BIN_EXE_rollcall")).parent().unwrap().display();
        // The SDKs pass few variables on to a gateway, so its state has to be in the default place.
        let state = world.path("home/.local/state");
        let world = world
            .env("XDG_STATE_HOME", state)
            .env("PATH", format!("{binaries}:{}", env::var("PATH").unwrap()));
        world.servers(servers);
        let gateway = (transport == "http").then(|| world.serve());
        let url = gateway.as_ref().map_or(model.url.clone(), |gateway| gateway.url("/mcp"));

        let script = script_of(framework);
        let mut agent = world.program(match script.ends_with(".py") {
            true => format!("{ROOT}/fixtures/frameworks/{framework}/.venv/bin/python"),
            false => format!("{ROOT}/fixtures/.node/bin/node"),
        });
        agent.args([&script, transport, &url, TOKEN]).envs([
            ("OPENAI_BASE_URL", &*format!("{}/v1", model.url)),
            ("OPENAI_API_KEY", "scripted"),
            ("OPENAI_AGENTS_DISABLE_TRACING", "1"),
            ("HTTPS_PROXY", &model.url),
        ]);
        let agent = Running::spawn(&mut agent);
        let (output, turns) = (agent.stdout.clone(), model.turns.clone());
        // An agent that gives up fails the test at once.
        thread::spawn(move || {
            output.wait_closed();
            turns.close();
        });
        Self { agent, _gateway: gateway, model, turns: 1, world }
    }

    #[track_caller]
    fn turn(&self) -> Turn {
        self.model.turns.wait_nth(self.turns, "a request to the model", |_| true)
    }

    /// Has the model call `tool`, and gives what it is then shown.
    #[track_caller]
    fn call(&mut self, tool: &str) -> String {
        self.turn().answer(Some(tool));
        self.turns += 1;
        self.turn().last_result()
    }

    /// The fifth call of `tool` brings the notice, and the sixth a steer that was sent between the two.
    fn loop_and_steer(&mut self, tool: &str) {
        let noticed = [(); 5].map(|()| self.call(tool).contains("No progress"));
        assert_eq!(noticed, [false, false, false, false, true]);
        let listed = self.world.run(&["sessions", "--json"]).ok().json();
        let [session] = &listed["sessions"].as_array().unwrap()[..] else { panic!("{listed:#}") };
        assert_eq!((&session["calls"], &listed["unguarded_calls"]), (&json!(5), &json!(0)));
        let (id, run) = (session["id"].as_str().unwrap(), session["run"].as_str().unwrap());
        self.world.run(&["steer", id, "Read the log.", "--run", run]).ok();
        assert_mentions(&self.call(tool), &["pending", "Read the log."]);
    }

    fn finish(self) {
        self.turn().answer(None);
        assert_mentions(&self.agent.finish().ok().stdout, &["Done."]);
        assert_eq!(self.world.run(&["steer", "--list", "--json"]).ok().json()["steers"], json!([]));
    }
}

fn script_of(framework: &str) -> String {
    let script = if framework == "ai-sdk" { "agent.mjs" } else { "agent.py" };
    format!("{ROOT}/fixtures/frameworks/{framework}/{script}")
}

fn ci() -> Value {
    json!({"command": "node", "args": [format!("{ROOT}/fixtures/frameworks/server.mjs")]})
}

fn beside_a_failed_server(framework: &str, transport: &str) {
    let broken =
        json!({"command": mock_binary(), "args": ["stderr=Error: GITHUB_TOKEN is required", "exit=1"]});
    let mut run = Run::start(framework, transport, json!({"ci": ci(), "github": broken}));
    run.loop_and_steer("ci__status");
    let first = run.model.turns.all()[0].request.to_string();
    assert_mentions(&first, &["github", "GITHUB_TOKEN is required"]);
    run.finish();
}

fn with_a_closed_schema_and_a_crash(framework: &str, transport: &str) {
    let mut run = Run::start(framework, transport, json!({"ci": ci()}));
    run.loop_and_steer("ci__report");
    assert_mentions(&run.call("ci__crash"), &["the disk is full"]);
    assert_mentions(&run.call("ci__status"), &["pending"]);
    run.finish();
}

macro_rules! frameworks {
    ($($(#[$rarely:meta])? $module:ident: $name:literal,)*) => {
        const FRAMEWORKS: &[&str] = &[$($name),*];

        $(mod $module {
            use super::*;

            fn installed() -> &'static str {
                static SETUP: std::sync::Once = std::sync::Once::new();
                let mut setup = Command::new(format!("{ROOT}/fixtures/frameworks/setup"));
                SETUP.call_once(|| assert!(setup.arg($name).status().unwrap().success()));
                $name
            }

            #[test]
            $(#[$rarely])?
            fn on_stdio_beside_a_failed_server() {
                beside_a_failed_server(installed(), "stdio");
            }

            #[test]
            $(#[$rarely])?
            fn on_http_beside_a_failed_server() {
                beside_a_failed_server(installed(), "http");
            }

            #[test]
            $(#[$rarely])?
            fn on_stdio_with_a_closed_schema_and_a_crash() {
                with_a_closed_schema_and_a_crash(installed(), "stdio");
            }

            #[test]
            $(#[$rarely])?
            fn on_http_with_a_closed_schema_and_a_crash() {
                with_a_closed_schema_and_a_crash(installed(), "http");
            }
        })*
    };
}

frameworks! {
    langchain: "langchain",
    pydantic_ai: "pydantic-ai",
    #[ignore = "installs the framework"] openai_agents: "openai-agents",
    #[ignore = "installs the framework"] ai_sdk: "ai-sdk",
    #[ignore = "installs the framework"] strands: "strands",
    #[ignore = "installs the framework"] adk: "adk",
}

#[test]
fn the_manuals_lines_are_those_that_are_tested() {
    let manual = fs::read_to_string(format!("{ROOT}/docs/frameworks.md")).unwrap();
    for framework in FRAMEWORKS {
        let script = fs::read_to_string(script_of(framework)).unwrap();
        let link = format!("fixtures/frameworks/{framework}/");
        let block = manual.split_once(&link).and_then(|(_, rest)| rest.split("```").nth(1)).expect(&link);
        for line in block.lines().skip(1) {
            assert!(script.lines().any(|tested| tested.trim() == line.trim()), "{framework}: {line}");
        }
    }
}
