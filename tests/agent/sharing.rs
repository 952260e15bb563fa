//! Two windows of an agent, after `install --shared`.

use crate::{
    agents::{Agent, Move},
    model::{Model, Turn},
    support::*,
};

pub fn two_windows_share_a_server_that_starts_at_the_first_call(agent: Agent) {
    let (world, model) = (World::new(), Model::start());
    let (notes, unused) = (Mock::stdio(json!({})), Mock::stdio(json!({})));
    agent.configure(&world, &model.url, &[("notes", notes.entry()), ("files", unused.entry())]);
    world.run(&["install", agent.name(), "--shared"]).ok();
    // Each window stands still at its request to the model, so the next request is that of the one that was let go.
    let open = || (agent.start(&world, &model.url), model.next_turn().unwrap());
    let echo = |turn: Turn, text: &str| {
        turn.answer(agent.events(&Move::Call("notes", "echo", json!({"text": text})), 1));
        let next = model.next_turn().unwrap();
        assert!(next.request.matches(text).count() > 1, "the result is missing in {}", next.request);
        next
    };
    let quit = |window: Running, turn: Turn| {
        turn.answer(agent.events(&Move::Say("Done."), 1));
        window.finish().ok();
    };

    let (first, first_turn) = open();
    unused.wait_exited(unused.launch(1));
    let (second, second_turn) = open();
    let (first_turn, second_turn) =
        (echo(first_turn, "from window one"), echo(second_turn, "from window two"));
    assert!(!second_turn.request.contains("from window one"));
    // An agent that quits ends its own process tree, which the hub has left.
    quit(first, first_turn);
    quit(second, echo(second_turn, "after the first has quit"));

    let servers = [1, 2, 3].map(|call| notes.wait_for_nth(call, "tools/call").pid);
    assert_eq!(servers, [servers[0]; 3]);
    assert_eq!(unused.events("started").len(), 1);
    notes.wait_all_exited();
}
