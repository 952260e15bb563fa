//! Real agents, after `rollcall install`, against a scripted model on loopback. What rollcall has
//! to say must show in the requests that they send to that model.
//!
//! `cargo test --test agent -- --ignored`. The first run installs the agents from npm.

mod agents;
#[path = "../differential/differences.rs"]
mod differences;
mod model;
mod parity;
mod sharing;
#[path = "../support/mod.rs"]
mod support;

use agents::{Agent, CONTEXT_TOKENS, Move};
use model::{Model, Turn};
use parity::*;
use sharing::*;
use support::*;

/// An agent at work, stopped at its latest request to the model.
struct Conversation {
    agent: Agent,
    process: Running,
    model: Model,
    turn: Option<Turn>,
}

impl Conversation {
    /// Answers the request that the agent waits on, if any, and waits for its next.
    #[track_caller]
    fn play(&mut self, action: Move<'_>, tokens: u32) {
        if let Some(turn) = self.turn.take() {
            turn.answer(self.agent.events(&action, tokens));
        }
        self.turn = self.model.next_turn();
        assert!(
            self.turn.is_some(),
            "the agent asked nothing more:\n{}{}",
            self.process.stdout.text(),
            self.process.stderr.text()
        );
    }

    /// How often `text` stands in what the model is now given.
    fn reads(&self, text: &str) -> usize {
        self.turn.as_ref().unwrap().request.matches(text).count()
    }
}

fn the_guard_reaches_the_model(agent: Agent) {
    let (world, model) = (World::new(), Model::start());
    let (files, notes) = (Mock::stdio(json!({})), Mock::stdio(json!({"era": "new"})));
    let broken =
        json!({"command": mock_binary(), "args": ["stderr=Error: GITHUB_TOKEN is required", "exit=1"]});
    agent.configure(
        &world,
        &model.url,
        &[("files", files.entry()), ("notes", notes.entry()), ("github", broken)],
    );
    world.run(&["install", agent.name(), "--yes"]).ok();
    let mut talk = Conversation { agent, process: agent.start(&world, &model.url), model, turn: None };
    talk.play(Move::Say(""), 0);

    for call in 1..=5 {
        // Gemini CLI would itself halt five identical calls in a row, before the fifth is made.
        talk.play(Move::Call("notes", "echo", json!({"note": call})), 1);
        talk.play(Move::Call("files", "echo", json!({"path": "stuck.txt"})), 1);
        assert_eq!(talk.reads("No progress: echo was called 5 times"), usize::from(call == 5), "call {call}");
    }
    assert!(talk.reads("is missing, and so are its tools") > 0 && talk.reads("process_exited") > 0);
    assert!(talk.reads("GITHUB_TOKEN") > 0);

    let sessions = world.run(&["sessions", "--json"]).ok().json();
    let [session] = &sessions["sessions"].as_array().unwrap()[..] else { panic!("{sessions:#}") };
    assert_eq!(session["calls"], 10, "{session:#}");
    let id = session["id"].as_str().unwrap();
    world.run(&["steer", id, "Use the staging database.", "--run", session["run"].as_str().unwrap()]).ok();
    talk.play(Move::Call("notes", "echo", json!({"note": "after the steer"})), 1);
    assert_eq!(talk.reads("Use the staging database."), 1);

    // Each agent cuts a long result, and a steer at its end would go with it.
    for bytes in [9000, 20_000, 35_000, 52_000, 70_000] {
        let steer = format!("Sent before {bytes} bytes.");
        world.run(&["steer", id, &steer]).ok();
        talk.play(Move::Call("notes", "blob", json!({"bytes": bytes})), 1);
        talk.play(Move::Call("notes", "echo", json!({"after": bytes})), 1);
        assert_eq!(talk.reads(&steer), 1, "{steer}");
    }

    // Gemini CLI gives no sign of a compaction that it was not asked for.
    if agent != Agent::Gemini {
        talk.play(Move::Call("notes", "echo", json!({"note": "fills the context"})), CONTEXT_TOKENS + 1);
        talk.play(Move::Say("<summary>Some work was done.</summary>"), 1);
        talk.play(Move::Call("notes", "echo", json!({"note": "after the compaction"})), 1);
        assert_eq!(
            ["Handover: your context was compacted", "on files: ok, 5 times"].map(|text| talk.reads(text)),
            [1, 1]
        );
        assert_eq!(world.run(&["sessions", "--json"]).ok().json()["sessions"][0]["compactions"], 1);
    }

    // The run's last result has gone out, so this one must wait.
    world.run(&["steer", id, "Too late for this run."]).ok();
    talk.turn.take().unwrap().answer(agent.events(&Move::Say("Done."), 1));
    talk.process.finish().ok();
    assert!(world.run(&["steer", "--list"]).ok().stdout.contains("Too late for this run."));
}

/// A module for each agent, with a test of each scenario that all have, and of those in its list.
macro_rules! agents {
    ($($module:ident, $agent:expr, [$($own:ident),*];)*) => {$(
        mod $module {
            use super::Agent;

            tests!($agent, the_guard_reaches_the_model, slow_servers_look_the_same, a_failed_server_keeps_its_row);
            tests!($agent, two_windows_share_a_server_that_starts_at_the_first_call);
            tests!($agent, a_remote_server_gets_its_headers, a_secret_is_fetched_from_its_file $(, $own)*);
        }
    )*};
}

macro_rules! tests {
    ($agent:expr, $($scenario:ident),*) => {$(
        #[test]
        #[ignore = "installs the agents from npm"]
        fn $scenario() {
            crate::$scenario($agent);
        }
    )*};
}

agents! {
    claude_code, Agent::ClaudeCode, [a_policy_on_commands_holds];
    codex, Agent::Codex, [];
    gemini_cli, Agent::Gemini, [a_large_result_ends_the_same];
}
