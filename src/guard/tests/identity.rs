//! Calls that name no session.

use super::*;
use crate::os::peer::LocalProcess;

fn process(pid: u32) -> LocalProcess {
    LocalProcess { key: format!("agent-{pid}-1").into(), pid, user: 0 }
}

fn session_of(rig: &Rig, call: Call<'_>) -> String {
    rig.begin(&json!({}), call).session().to_string()
}

#[test]
fn the_trace_comes_before_the_process_and_pools_no_programs_or_users() {
    let (rig, one, other) = (Rig::new(), process(1), process(2));
    let calls = [
        Call { process: Some(&one), ..tool("a") },
        Call { process: Some(&other), ..tool("a") },
        Call { process: Some(&one), principal: Some("bob"), ..tool("a") },
        Call { trace: Some(7), ..tool("a") },
        Call { trace: Some(8), ..tool("a") },
        Call { trace: Some(7), principal: Some("bob"), ..tool("a") },
        Call { trace: Some(7), process: Some(&one), ..tool("a") },
        Call { trace: Some(8), process: Some(&one), ..tool("a") },
        Call { trace: Some(7), process: Some(&other), ..tool("a") },
    ];
    for round in 1..=5 {
        assert_eq!(calls.map(|call| rig.call(&json!({}), call).contains("No progress")), [round == 5; 9]);
    }
}

#[test]
fn connections_are_one_session_only_for_a_sender_that_opens_one_for_each_call() {
    let (rig, sender) = (Rig::new(), process(1));
    let [a, b, c, d, e] = ["a", "b", "c", "d", "e"].map(ConnectionKey::new);
    let over = |connection| {
        session_of(&rig, Call { connection: Some(connection), process: Some(&sender), ..tool("a") })
    };
    assert_eq!([&a, &b].map(over), ["a", "b"]);
    rig.guard.connection_ended(&a);
    rig.steer("a", "between two calls").unwrap();
    assert_eq!([&c, &d, &b].map(over), ["a", "a", "b"]);

    // A second call over one connection shows that the sender keeps them open after all.
    assert_eq!([&c, &e].map(over), ["a", "e"]);
    rig.guard.connection_ended(&c);
    assert_eq!(rig.session("a").run, None);
}

#[test]
fn calls_that_nothing_ties_together_are_counted() {
    let (rig, connection) = (Rig::new(), ConnectionKey::new("remote"));
    assert!(matches!(rig.admit(&json!({}), tool("a")), Admission::Unguarded));
    session_of(&rig, Call { connection: Some(&connection), ..tool("a") });
    rig.guard.connection_ended(&connection);
    assert_eq!(rig.guard.sessions(None).unguarded_calls, 2);
}

#[test]
fn first_calls_side_by_side_become_one_session_as_their_connections_end() {
    let (rig, sender) = (Rig::new(), process(1));
    let [first @ .., fifth] = ["a", "b", "c", "d", "e"].map(ConnectionKey::new);
    let over =
        |key| rig.call(&json!({}), Call { connection: Some(key), process: Some(&sender), ..tool("a") });
    assert_eq!(first.each_ref().map(over).concat(), "");
    first.iter().for_each(|key| rig.guard.connection_ended(key));
    assert!(over(&fifth).contains("No progress"));
    assert_eq!(rig.guard.sessions(None).sessions.iter().map(|it| it.calls).collect::<Vec<_>>(), [5]);
}

#[test]
fn a_process_that_begins_a_trace_for_every_request_is_known_by_itself() {
    let sender = process(1);
    let keys = |list: u128, calls: [u128; 5]| {
        let (rig, traced) =
            (Rig::new(), |trace| Call { trace: Some(trace), process: Some(&sender), ..tool("a") });
        rig.guard.note_list(&traced(list));
        let name = |trace| session_of(&rig, traced(trace));
        calls
            .map(|trace| if name(trace).starts_with("trace-") { 't' } else { 'p' })
            .iter()
            .collect::<String>()
    };
    assert_eq!(keys(1, [2, 3, 4, 5, 6]), "ppppp");
    assert_eq!(keys(1, [1, 2, 3, 1, 4]), "ttttt");
    // It listed before its run began. That run keeps the session that its first call had.
    assert_eq!(keys(1, [2, 2, 3, 2, 4]), "pptpt");
}
