use super::*;
use crate::wire::Arguments;

/// Which of these calls, counting from 1, got a note.
fn noted(rig: &Rig, tools: &str) -> Vec<usize> {
    let calls = tools.split("").filter(|name| !name.is_empty()).zip(1..);
    calls.filter(|(name, _)| !rig.call(&named("s"), tool(name)).is_empty()).map(|(_, n)| n).collect()
}

#[test]
fn the_fifth_identical_call_fires_and_no_other() {
    let rig = Rig::new();
    assert!(noted(&rig, "aaaa").is_empty());
    insta::assert_snapshot!(rig.after(Duration::from_secs(12)).call(&named("s"), tool("a")), @"[rollcall] No progress: a was called 5 times in 12 s with the same arguments, and gave the same result each time. If you are waiting for something to change, waiting may be right. Otherwise another call like it is unlikely to help.");
    assert!(noted(&rig, &"a".repeat(40)).is_empty());
    assert_eq!(rig.events("no_progress").len(), 1);
}

#[test]
fn cycles_of_up_to_three_calls_are_caught() {
    assert_eq!(noted(&Rig::new(), &"ab".repeat(12)), [9, 10]);
    assert_eq!(noted(&Rig::new(), &"abc".repeat(12)), [13, 14, 15]);
    assert!(noted(&Rig::new(), &"abcd".repeat(12)).is_empty());
}

#[test]
fn a_streak_that_has_left_the_ring_can_fire_again() {
    assert_eq!(noted(&Rig::new(), "aaaaabcdefghijklmnopqaaaaa"), [5, 26]);
}

#[test]
fn the_window_includes_its_edge() {
    let window = GuardSettings::default().window;
    for (fifth, fires) in [(window, true), (window + Duration::from_nanos(1), false)] {
        let rig = Rig::with(GuardSettings { ttl: window, ..GuardSettings::default() });
        noted(&rig, "a");
        noted(&rig.after(window / 2), "aaa");
        assert_eq!(noted(&rig.after(fifth), "a").len(), usize::from(fires));
    }
}

#[test]
fn the_ttl_clears_the_ring_unless_a_call_is_in_flight() {
    let ttl = Duration::from_secs(10);
    for in_flight in [false, true] {
        let rig = Rig::with(GuardSettings { ttl, ..GuardSettings::default() });
        noted(&rig, "aaaa");
        let _slow = in_flight.then(|| rig.begin(&named("s"), tool("slow")));
        assert_eq!(noted(&rig.after(ttl), "a").len(), usize::from(in_flight));
    }
}

#[test]
fn polling_paging_and_other_sessions_never_fire() {
    let rig = Rig::new();
    for n in 0..20 {
        let (n, page) = (n.to_string(), format!(r#"{{"page":{n}}}"#));
        rig.answer(rig.begin(&named("poll"), tool("a")), &n).written();
        rig.call(&named("page"), Call { arguments: Some(&Arguments::parse(page).unwrap()), ..tool("a") });
        rig.call(&named(&n), tool("a"));
        rig.call(&named("shared"), Call { principal: Some(&n), ..tool("a") });
        rig.call(&named(&("long".repeat(100) + &n)), tool("a"));
    }
    assert_eq!(rig.events("no_progress").len(), 0);
}

#[test]
fn cancelled_calls_and_requests_for_input_do_not_count() {
    let rig = Rig::new();
    for _ in 0..5 {
        drop(rig.begin(&named("s"), tool("a")));
        let asks = Object::of(&json!({"resultType": "input_required", "requestState": "x"}));
        rig.finish(rig.begin(&named("s"), tool("a")), Ok(asks), OutputShape::Open).written();
    }
    assert_eq!(noted(&rig, "aaaaa"), [5]);
    assert_eq!(rig.session("s").in_flight, 0);
}

#[test]
fn a_repeated_error_gets_the_notice_in_its_message() {
    let rig = Rig::new();
    let fail = || {
        rig.finish(
            rig.begin(&named("s"), tool("a")),
            Err(Object::of(&json!({"message": "no"}))),
            OutputShape::Open,
        )
    };
    let fifth = iter::repeat_with(fail).nth(4).unwrap();
    assert!(fifth.json["message"].as_str().unwrap().starts_with("no\n\n[rollcall] No progress"));
}

#[test]
fn a_notice_that_the_client_would_hide_waits_for_the_next_result() {
    let rig = Rig::new();
    let call = Call { client: "claude-code", ..tool("a") };
    let result = json!({"content": [], "structuredContent": {}});
    for _ in 0..5 {
        assert_eq!(
            rig.finish(rig.begin(&named("s"), call), Ok(Object::of(&result)), OutputShape::Opaque).json,
            result
        );
    }
    assert!(rig.call(&named("s"), Call { tool: "b", ..call }).contains("a was called 5 times"));
}

#[test]
fn exempt_tools_never_fire_and_only_chosen_ones_are_refused() {
    let (exempt_tools, refuse_tools) = (vec!["w*".into()], vec!["r*".into()]);
    let rig = Rig::with(GuardSettings { exempt_tools, refuse_tools, ..GuardSettings::default() });
    assert_eq!(noted(&rig, "wwwwwwaaaaaarrrrr"), [11, 17]);

    rig.steer("s", "try the other file").unwrap();
    let later = rig.after(Duration::from_secs(200));
    let Admission::Refused(ticket, result) = later.admit(&named("s"), tool("r")) else { panic!("admitted") };
    let refusal = later.finish(ticket, Ok(result), OutputShape::Open);
    insta::assert_snapshot!(refusal.json["content"][0]["text"].as_str().unwrap(), @"[rollcall] This call was not made: r was called 5 times in 200 s with the same arguments, and gave the same result each time, and the operator has set the gateway to refuse further repeats of this tool for a while. Other arguments and other tools still work.");
    assert_eq!(refusal.json["isError"], true);
    assert!(refusal.written().contains("try the other file"));

    later.begin(
        &named("s"),
        Call { arguments: Some(&Arguments::parse(r#"{"other":1}"#).unwrap()), ..tool("r") },
    );
    rig.after(Duration::from_mins(16)).begin(&named("s"), tool("r"));
}

#[test]
fn the_strongest_key_names_the_session() {
    let (rig, connection) = (Rig::new(), ConnectionKey::new("connection"));
    let weak = Call { connection: Some(&connection), ..tool("a") };
    let with_header = Call { session_header: Some("header"), ..weak };
    for (meta, call, name) in [
        (json!({"rollcall/session": "meta", "threadId": "thread"}), with_header, "meta"),
        (json!({"rollcall/session": "", "threadId": "thread"}), with_header, "header"),
        (json!({"sessionId": "tree", "threadId": "thread"}), weak, "thread"),
        (json!({"vscode.conversationId": "chat"}), weak, "chat"),
        (json!({"rollcall/session": 7}), weak, "7"),
        (json!({"rollcall/session": {}, "claudecode/toolUseId": "unannounced"}), weak, "connection"),
    ] {
        assert_eq!(&**rig.begin(&meta, call).session(), name);
    }
    let of_user = Call { principal: Some("me"), client: "codex", ..tool("a") };
    assert_eq!(&**rig.begin(&json!({}), of_user).session(), "me/client-codex");
}

#[test]
fn news_of_a_server_goes_once_to_its_callers_on_its_results() {
    let rig = Rig::new();
    let other = Call { server: "notes", ..tool("a") };
    rig.call(&named("s"), tool("a"));
    rig.call(&named("stranger"), other);
    rig.guard.tell("files", None, "files restarted");
    rig.guard.tell("files", Some(&ConnectionKey::new("another")), "one copy restarted");
    assert_eq!(rig.call(&named("stranger"), tool("a")), "");
    assert_eq!(rig.call(&named("s"), other), "");
    drop(rig.answer(rig.begin(&named("s"), tool("b")), "never written"));
    assert_eq!(rig.call(&named("s"), tool("a")), "[rollcall] files restarted");
    assert_eq!(rig.call(&named("s"), tool("a")), "");
}

#[test]
fn a_notice_that_would_stand_past_the_clients_cut_waits_for_the_next_result() {
    let rig = Rig::new();
    let call = Call { client: "codex", ..tool("a") };
    let long = "x".repeat(10_400);
    for _ in 0..4 {
        rig.answer(rig.begin(&named("s"), call), &long).written();
    }
    rig.guard.tell("files", None, &"restarted ".repeat(40));
    let first = rig.answer(rig.begin(&named("s"), call), &long).written();
    assert!(first.contains("restarted") && !first.contains("No progress"), "{first}");
    assert!(rig.call(&named("s"), call).contains("No progress"));
}

#[test]
fn one_error_five_times_is_a_loop_whatever_the_arguments_and_one_success_is_not() {
    let noticed = |is_error: bool, text_of: fn(u32) -> String, name_of: fn(u32) -> String| {
        let rig = Rig::with(GuardSettings { refuse_tools: vec!["*".into()], ..GuardSettings::default() });
        [1, 2, 3, 4, 5, 5].map(|n| {
            let (arguments, name) = (format!(r#"{{"n":{n}}}"#), name_of(n));
            let ticket = rig.begin(
                &named("s"),
                Call { arguments: Some(&Arguments::parse(arguments).unwrap()), ..tool(&name) },
            );
            let result = json!({"content": [{"type": "text", "text": text_of(n)}], "isError": is_error});
            rig.finish(ticket, Ok(Object::of(&result)), OutputShape::Open).written()
        })
    };
    let (same, numbered) = (|_: u32| "edit".to_owned(), |n: u32| n.to_string());
    let [before @ .., fifth, sixth] = noticed(true, same, same);
    assert_eq!(before.concat() + &sixth, "");
    insta::assert_snapshot!(fifth, @"[rollcall] No progress: edit was called 5 times in 1 s with different arguments, and gave the same error each time. The cause is unlikely to lie in what was changed between them.");
    for quiet in [noticed(false, same, same), noticed(true, numbered, same), noticed(true, same, numbered)] {
        assert_eq!(quiet.concat(), "");
    }
}

#[test]
fn a_compaction_that_the_runtime_reports_brings_one_handover() {
    let rig = Rig::new();
    rig.call(&named("s"), tool("write"));
    for epoch in [1, 2] {
        rig.guard.report_compaction("s");
        let told = [(); 2].map(|()| rig.call(&named("s"), tool("a")).contains("- write"));
        assert_eq!((told, rig.session("s").compactions), ([true, false], epoch));
    }
}
