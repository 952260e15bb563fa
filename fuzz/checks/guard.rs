//! What the guard reads: an agent's hook events, and the `_meta`, arguments and results of calls.

use serde_json::Value;

use super::{assert_is_one_line, block_on, first_line};
use crate::{
    agents::AGENTS,
    config::GuardSettings,
    guard::{Admission, Call, Guard, HookEvent},
    report::redact::register_secret,
    telemetry::{Carrier, Telemetry},
    wire::{NOTE_MEMBER, Object, OutputShape},
};

/// What `§` in an input stands for.
const SECRET: &str = "Hx4mQ8wLp2Zr7Vc9";
const LONGEST_NAME: usize = 128;

fn new_guard() -> Guard {
    Guard::new(&GuardSettings::default(), None, Telemetry::default())
}

/// A hook and a call that name one session meet in it, and an event that comes twice is one compaction at most.
pub fn hook(input: &[u8]) {
    let Ok(event) = serde_json::from_slice::<HookEvent>(input) else { return };
    for agent in AGENTS.iter() {
        let Some(moment) = event.moment(agent) else { continue };
        assert!(agent.hooks.as_ref().is_some_and(|hooks| !hooks.compaction_only || !moment.adds_context()));
        let Some(report) = event.report(agent, moment, Vec::new()) else { continue };
        assert_eq!(report.moment.parse(), Ok(moment));

        let guard = new_guard();
        drop(guard.begin(&Call { session_header: Some(&report.session), ..Call::default() }));
        let [first, second] = [(); 2].map(|()| guard.hook(moment, &report, &[]));
        assert!(first.joined && first.calls == 1 && second.compaction.is_none());
        let sessions = guard.sessions(None).sessions;
        assert!(sessions.len() == 1 && sessions[0].id.len() <= LONGEST_NAME);
    }
}

/// The first line is a client's name. An object follows, with the `_meta`, `arguments`, `outputSchema` and
/// `result` of a user's call, which is made until it is a loop.
pub fn call(input: &[u8]) {
    register_secret(SECRET);
    let (client, text) = first_line(input);
    let Ok(parts) = Object::parse(&String::from_utf8_lossy(text).replace('§', SECRET).into()) else {
        return;
    };
    let (meta, arguments) = (parts.object("_meta"), parts.arguments());
    let (meta, arguments) = (meta.as_ref(), arguments.as_deref());
    let call = Call { principal: Some("ann"), client, tool: "tool", meta, arguments, ..Call::default() };
    let (guard, result) = (new_guard(), parts.object("result").unwrap_or_default());

    for _ in 0..GuardSettings::default().threshold {
        let Admission::Admitted(ticket) = guard.begin(&call) else { panic!("a user's call has a session") };
        assert!(ticket.session().starts_with("ann/") && ticket.session().len() <= LONGEST_NAME);
        let mut outcome = Ok(result.clone());
        let mut span = Telemetry::default().call("tools/call", Carrier::default(), Carrier::default());
        drop(block_on(ticket.finish(&mut outcome, OutputShape::of_tool(&parts), &mut span)));
        assert_only_a_note_is_added(&result, &outcome.expect("a result stays one"));
    }
    for shown in guard.sessions(None).sessions.iter().flat_map(|session| &session.recent) {
        assert_is_one_line(&shown.arguments);
        assert!(!shown.arguments.contains(SECRET));
    }
}

fn assert_only_a_note_is_added(before: &Object, after: &Object) {
    let Ok(Value::Object(before)) = serde_json::from_slice(&before.to_bytes()) else { return };
    let after: Value = serde_json::from_slice(&after.to_bytes()).expect("it is still JSON");
    for (key, value) in &before {
        match (key.as_str(), value, &after[key]) {
            ("content", Value::Null, _) => {}
            ("content", Value::Array(blocks), Value::Array(all)) => assert!(all.starts_with(blocks)),
            ("structuredContent", Value::Object(members), all) => {
                assert!(members.iter().all(|(name, value)| name == NOTE_MEMBER || all[name] == *value));
            }
            (_, _, kept) => assert_eq!(kept, value),
        }
    }
}
