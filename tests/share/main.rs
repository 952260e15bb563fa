//! `wrap --shared` and `install --shared`: windows of agents that use one process for each server.

mod failing;
mod installing;
mod isolation;
mod launching;
mod roots;
#[path = "../support/mod.rs"]
mod support;

use std::{ops::Deref, process::Command};

use support::*;

const NAME: &str = "notes";

/// An agent's window: a client, and the wrapper that it has started.
struct Window {
    wrapper: Running,
    client: Client,
}

fn wrapper(world: &World, mock: &Mock) -> Command {
    let mut command = world.command(&["wrap", "--name", NAME, "--shared", "--"]);
    command.arg(mock_binary()).arg(mock.argument());
    command
}

impl Window {
    /// One of the handshake era, which declares nothing.
    #[track_caller]
    fn open(world: &World, mock: &Mock) -> Self {
        Self::of(&mut wrapper(world, mock), Era::Old, json!({}))
    }

    #[track_caller]
    fn of(command: &mut Command, era: Era, capabilities: Value) -> Self {
        let wrapper = Running::spawn(command);
        let mut client = Client::stdio(&wrapper, era);
        client.capabilities = capabilities;
        Self { client: client.open(), wrapper }
    }

    /// Makes a call, and gives the id of the process that took it.
    #[track_caller]
    fn server(&self) -> u32 {
        pid_in(&self.call("about", json!({"unlike any other call": rand::random::<u32>()})))
    }

    /// Has the server send `message`, during a call.
    #[track_caller]
    fn emit(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let answer = self.call("emit", json!({"message": message}));
        assert_eq!(answer["result"]["structuredContent"]["message"], message, "{answer}");
    }

    /// Asserts that nothing which has reached the client has `text`, after a call's way there and back.
    #[track_caller]
    fn assert_never_saw(&self, text: &str) {
        self.server();
        let messages = self.messages.all();
        assert!(!messages.iter().any(|message| message.contains(text)), "{text} is in {messages:#?}");
    }
}

impl Deref for Window {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

#[track_caller]
fn pid_in(answer: &Value) -> u32 {
    let pid = answer["result"]["structuredContent"]["pid"].as_u64();
    pid.unwrap_or_else(|| panic!("no pid in {answer}")).try_into().unwrap()
}

/// Two windows that have each called the one process.
#[track_caller]
fn two_windows(world: &World, mock: &Mock, capabilities: &Value) -> [Window; 2] {
    let windows = [(); 2].map(|()| Window::of(&mut wrapper(world, mock), Era::Old, capabilities.clone()));
    assert_eq!(windows[0].server(), windows[1].server());
    windows
}

/// Has the server's lists stored, and waits until the process that gave them is gone.
#[track_caller]
fn store_lists(world: &World, mock: &Mock) {
    let first = Window::open(world, mock);
    first.tools();
    world.wait_state(NAME, "idle");
    first.wrapper.finish().ok();
    mock.wait_all_exited();
}

/// Waits for the server to get the answer to its request `id`.
#[track_caller]
fn answer_to(mock: &Mock, id: &str) -> Value {
    let message = |entry: &Value| serde_json::from_str::<Value>(entry["text"].as_str()?).ok();
    let entry = mock.journal.wait(id, |entry| message(entry).is_some_and(|message| message["id"] == id));
    message(&entry).unwrap()
}
