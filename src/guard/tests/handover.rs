use super::*;
use crate::wire::Arguments;

#[test]
fn it_lists_writes_first_with_their_outcomes_and_comes_once() {
    let rig = Rig::new();
    let [a, b] = [r#"{"path":"a.txt"}"#, r#"{"path":"b.txt","password":"hunter2"}"#]
        .map(|text| Arguments::parse(text).unwrap());
    let read = Call { read_only: true, arguments: Some(&a), ..tool("read") };
    let write = Call { arguments: Some(&b), ..tool("write") };
    rig.call(&holding(10), write);
    let failure =
        Object::of(&json!({"content": [{"type": "text", "text": "the server's words"}], "isError": true}));
    rig.finish(rig.begin(&holding(20), tool("move")), Ok(failure), OutputShape::Open).written();
    for _ in 0..5 {
        rig.call(&holding(40), read);
    }
    rig.steer("s", "the operator's words").unwrap();
    rig.call(&holding(40), read);
    drop(rig.begin(&holding(40), tool("deploy")));

    insta::assert_snapshot!(rig.after(Duration::from_secs(60)).call(&holding(5), tool("next")), @r#"
    [rollcall] Handover: your context was compacted. These are the tool calls that you had already made, newest first. It covers only calls through rollcall, not those of your built-in tools.
    You were repeating read: 6 identical calls got the same result.
    Calls that may have changed something:
    - deploy {} on files: cancelled, but it may have run
    - move {} on files: error
    - write {"path":"b.txt","password":"***"} on files: ok
    Calls that only read:
    - read {"path":"a.txt"} on files: ok, 6 times
    "#);
    assert_eq!(rig.call(&holding(6), tool("next")), "");
    assert_eq!(rig.events("compaction").len(), 1);
}

#[test]
fn it_is_bounded_and_reads_do_not_push_writes_out() {
    let rig = Rig::new();
    rig.call(&holding(40), tool("the_one_write"));
    for n in 0..500 {
        let arguments = Arguments::parse(json!({"n": n, "text": "é".repeat(85)}).to_string()).unwrap();
        rig.call(&holding(40), Call { read_only: true, arguments: Some(&arguments), ..tool("read") });
    }
    let handover = rig.call(&holding(0), tool("next"));
    assert!((3700..=4000).contains(&handover.len()), "{handover}");
    assert!(handover.contains("the_one_write") && handover.contains(r#""n":499"#), "{handover}");
    let listed = handover.matches("\n- ").count();
    assert!(handover.ends_with(&format!("Calls not listed: {}.", 501 - listed)), "{handover}");
}

#[test]
fn only_a_whole_number_is_a_report() {
    let rig = Rig::new();
    for messages in [json!(40), json!(-1), json!("3"), json!(2.5), json!(null), json!([1]), json!(41)] {
        rig.call(&holding(messages), tool("a"));
    }
    assert_eq!(rig.session("s").compactions, 0);
}

#[test]
fn the_baseline_and_the_ledger_outlive_the_ttl_and_the_ring_outlives_a_compaction() {
    let rig = Rig::new();
    rig.call(&holding(40), tool("early"));
    let later = rig.after(Duration::from_hours(1));
    for _ in 0..3 {
        later.call(&named("s"), tool("a"));
    }
    assert!(later.call(&holding(5), tool("a")).contains("- early"));
    assert!(later.call(&holding(5), tool("a")).contains("No progress"));
}

#[test]
fn it_waits_out_an_error_and_a_failed_write() {
    let rig = Rig::new();
    let at = |count: u32| json!({"rollcall/session": "s", "rollcall/compactions": count});
    rig.call(&at(0), tool("first"));
    let error = Err(Object::of(&json!({"message": "no"})));
    assert_eq!(rig.finish(rig.begin(&at(1), tool("a")), error, OutputShape::Open).written(), "");
    assert!(rig.answer(rig.begin(&at(1), tool("b")), "never written").note().contains("Handover"));
    assert_eq!(rig.call(&at(2), tool("c")).matches("Handover").count(), 1);
    assert_eq!(rig.call(&at(2), tool("d")), "");
}

#[test]
fn after_a_pre_hook_only_a_later_call_carries_it() {
    let rig = Rig::new();
    let earlier = rig.begin(&named("s"), tool("earlier"));
    assert_eq!(rig.hook("s", Moment::Compacting), "");
    assert_eq!(rig.answer(earlier, "").written(), "");
    assert!(rig.call(&named("s"), tool("later")).contains("- earlier"));
}

#[test]
fn it_covers_the_sessions_other_gateways_and_they_do_not_repeat_it() {
    let (files, window) = (Rig::new(), |n: u32| json!({"threadId": "t", "windowId": format!("t:{n}")}));
    let notes = files.sibling();
    let asked = notes.guard.clone();
    files.guard.ask_siblings_with(move |request| std::future::ready(vec![asked.hand_over(&request)]).boxed());
    files.call(&window(0), tool("write"));
    notes.call(&window(0), Call { server: "notes", ..tool("append") });

    let handover = files.call(&window(1), tool("next"));
    assert!(handover.contains("write {} on files") && handover.contains("append {} on notes"), "{handover}");
    assert_eq!(notes.call(&window(1), tool("next")), "");
    assert_eq!((files.events("compaction").len(), notes.events("compaction").len()), (1, 0));
}
