use super::*;

fn from_agent(agent: &str, session: &str) -> api::HookReport {
    api::HookReport {
        session: session.into(),
        agents: vec!["shell".into(), agent.into()],
        ..Default::default()
    }
}

/// A wrapper that the process `agent` started.
fn wrapper() -> (Rig, ConnectionKey) {
    let (rig, connection) = (Rig::new(), ConnectionKey::new("agent"));
    rig.guard.serve_only(&connection);
    (rig, connection)
}

#[test]
fn the_agents_hook_names_its_connection_and_keeps_what_it_had() {
    let (rig, connection) = wrapper();
    let call = Call { connection: Some(&connection), ..tool("write") };
    rig.call(&json!({}), call);
    let in_flight = rig.begin(&json!({}), call);
    rig.steer("agent", "sent to the old name").unwrap();

    let context = rig.hook_with(Moment::Compacted, from_agent("agent", "chat"), &[]);
    assert!(context.contains("- write") && context.contains("sent to the old name"), "{context}");
    rig.answer(in_flight, "").written();
    rig.call(&json!({}), call);
    let sessions = rig.guard.sessions(None).sessions;
    assert_eq!(
        sessions.iter().map(|s| (&*s.id, &*s.keyed_by, s.calls)).collect::<Vec<_>>(),
        [("chat", "hook", 3)]
    );
    assert_eq!(&**rig.begin(&json!({"threadId": "vendor"}), call).session(), "vendor");
}

#[test]
fn another_agents_hook_is_ignored_until_a_call_ties_it() {
    let (rig, connection) = wrapper();
    let call = Call { connection: Some(&connection), ..tool("a") };
    let announcing = api::HookReport { tool_use_id: Some("use-1".into()), ..from_agent("other", "theirs") };
    rig.hook_with(Moment::Prompt, from_agent("other", "theirs"), &[]);
    rig.hook_with(Moment::BeforeTool, announcing, &[]);
    assert!(rig.guard.sessions(None).sessions.is_empty());
    assert_eq!(&**rig.begin(&json!({}), call).session(), "agent");
    assert_eq!(&**rig.begin(&json!({"claudecode/toolUseId": "use-1"}), call).session(), "theirs");
    rig.hook_with(Moment::Stop, from_agent("other", "theirs"), &[]);
    assert_eq!(rig.session("theirs").run, None);
}

#[test]
fn a_subagent_is_a_session_of_its_own() {
    let (rig, connection) = wrapper();
    let call = Call { connection: Some(&connection), ..tool("a") };
    rig.hook_with(Moment::Prompt, from_agent("agent", "parent"), &[]);
    let child =
        api::HookReport { subagent: true, tool_use_id: Some("use-1".into()), ..from_agent("agent", "child") };
    rig.hook_with(Moment::BeforeTool, child, &[]);
    assert_eq!(&**rig.begin(&json!({"claudecode/toolUseId": "use-1"}), call).session(), "child");
    assert_eq!(&**rig.begin(&json!({}), call).session(), "parent");
}

#[test]
fn each_prompt_opens_a_run_and_the_next_gets_what_the_last_missed() {
    let rig = Rig::new();
    rig.hook("s", Moment::Start);
    assert_eq!(rig.session("s").run, None);
    rig.hook("s", Moment::Prompt);
    let first = rig.steer("s", "on time").unwrap().run;
    assert_eq!(rig.hook("s", Moment::BeforeTool), "");
    assert!(rig.hook("s", Moment::AfterTool).ends_with("on time"));
    rig.steer("s", "late").unwrap();
    assert_eq!(rig.hook("s", Moment::Stop), "");
    assert!(rig.hook("s", Moment::Prompt).ends_with("(steer 2): late"));
    assert_ne!(rig.session("s").run.unwrap(), first);
    assert_eq!(
        rig.events("steer_delivered").iter().map(|event| event.late).collect::<Vec<_>>(),
        [Some(false), Some(true)]
    );
}

#[test]
fn a_steer_that_does_not_fit_in_a_hook_waits_with_those_behind_it() {
    let rig = Rig::new();
    rig.hook("s", Moment::Prompt);
    for text in ["a".repeat(8000), "b".repeat(8000), "c".into()] {
        rig.steer("s", &text).unwrap();
    }
    assert!(rig.hook("s", Moment::AfterTool).ends_with("aaa"));
    let rest = rig.hook("s", Moment::AfterTool);
    assert!(rest.contains("bbb") && rest.ends_with(": c"));
}

fn server(name: &str, state: &str) -> api::ServerReport {
    api::ServerReport {
        name: name.into(),
        state: state.into(),
        failure: Some(api::FailureReport {
            stage: "connect".into(),
            cause: "command_not_found".into(),
            message: "no command named npz".into(),
            hint: "did you mean npx?".into(),
            ..Default::default()
        }),
        ..Default::default()
    }
}

#[test]
fn missing_servers_that_do_not_fit_in_a_hook_are_counted() {
    let servers = Vec::from_iter((0..100).map(|n| server(&n.to_string(), "failed")));
    let told = Rig::new().hook_with(Moment::Start, from_agent("a", "s"), &servers);
    let untold = 100 - told.matches("is missing").count();
    assert!(
        told.len() < 10_000
            && told.ends_with(&format!("{untold}. `rollcall status` gives each one's reason.")),
        "{told}"
    );
}

#[test]
fn missing_servers_are_told_at_the_start_and_then_as_they_fail() {
    let (rig, mut servers) = (Rig::new(), [server("github", "failed"), server("notes", "degraded")]);
    insta::assert_snapshot!(rig.hook_with(Moment::Start, from_agent("a", "s"), &servers), @r#"[rollcall] The MCP server "github" is missing, and so are its tools. It failed at connect (command_not_found): no command named npz. The suggested fix: did you mean npx?"#);
    assert_eq!(rig.hook_with(Moment::Prompt, from_agent("a", "s"), &servers), "");
    servers[1].state = "failed".into();
    let news = rig.hook_with(Moment::AfterTool, from_agent("a", "s"), &servers);
    assert!(news.contains("notes") && !news.contains("github"), "{news}");
}

#[test]
fn a_steer_from_before_the_first_hook_never_reaches_the_next_conversation() {
    for first_hook in [None, Some(Moment::BeforeTool), Some(Moment::Stop)] {
        let (rig, connection) = wrapper();
        let call = Call { connection: Some(&connection), ..tool("a") };
        rig.call(&json!({}), call);
        rig.steer("agent", "for the first").unwrap();
        if let Some(moment) = first_hook {
            rig.hook_with(moment, from_agent("agent", "first"), &[]);
        }
        let told = rig.hook_with(Moment::Replaced, from_agent("agent", "second"), &[])
            + &rig.hook_with(Moment::Prompt, from_agent("agent", "second"), &[])
            + &rig.call(&json!({}), call);
        assert_eq!((&*told, rig.guard.steers().steers[0].late), ("", true), "{first_hook:?}");
        let resumed = rig.hook_with(Moment::Replaced, from_agent("agent", "first"), &[]);
        assert_eq!(resumed.ends_with("for the first"), first_hook.is_some());
    }
}
