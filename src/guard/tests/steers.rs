use std::fs;

use super::*;

/// A guard whose session `s` is running.
fn running(settings: GuardSettings) -> Rig {
    let rig = Rig::with(settings);
    rig.call(&named("s"), tool("first"));
    rig
}

/// The texts of the steers in a note.
fn steers_in(note: &str) -> Vec<&str> {
    note.split("\n\n")
        .filter(|part| part.contains("The operator sent"))
        .filter_map(|part| Some(part.split_once("): ")?.1))
        .collect()
}

fn lateness(rig: &Rig) -> Vec<bool> {
    rig.events("steer_delivered").iter().filter_map(|event| event.late).collect()
}

#[test]
fn they_arrive_once_and_in_order() {
    let rig = running(GuardSettings::default());
    let texts: Vec<_> = (1..=12).map(|n| n.to_string()).collect();
    for text in &texts {
        rig.steer("s", text).unwrap();
    }
    assert_eq!(rig.call(&named("other"), tool("a")), "");
    assert_eq!(steers_in(&rig.call(&named("s"), tool("a"))), texts);
    assert_eq!(rig.call(&named("s"), tool("a")), "");
    assert_eq!(lateness(&rig), [false; 12]);
    assert_eq!(rig.steer("s", "ids are not reused").unwrap().id, 13);
}

#[test]
fn each_refusal_gives_its_reason() {
    let rig = running(GuardSettings { steer_queue: 1, ..GuardSettings::default() });
    let reason =
        |refused: Result<_, SteerError>| refused.map(|_: api::Steer| ()).unwrap_err().report().reason;
    let in_run = |run| {
        let request = api::SteerRequest { session: "s".into(), text: "x".into(), run, ..Default::default() };
        rig.guard.steer(&request).map(|receipt| receipt.steer.unwrap())
    };
    assert_eq!(reason(rig.steer("s", " \n\t")), "empty_text");
    assert_eq!(reason(rig.steer("s", &"x".repeat(8001))), "text_too_long");
    assert_eq!(reason(rig.steer("nobody", "x")), "unknown_session");
    assert_eq!(reason(in_run(Some("run-old".into()))), "wrong_run");
    in_run(rig.session("s").run).unwrap();
    assert_eq!(reason(rig.steer("s", "x")), "queue_full");
    rig.hook("s", Moment::Stop);
    assert_eq!(reason(rig.steer("s", "x")), "not_running");
    assert_eq!(rig.events("steer_accepted").len(), 1);
}

#[test]
fn a_disk_that_cannot_be_written_refuses_steers_and_stops_no_call() {
    let rig = Rig::new();
    fs::write(rig.folder.path().join("steers"), "a file, where the folder should be").unwrap();
    rig.call(&named("s"), tool("a"));
    assert!(matches!(rig.steer("s", "x"), Err(SteerError::Journal(_))));
    assert_eq!(rig.call(&named("s"), tool("a")), "");
}

#[test]
fn a_failed_write_returns_them_to_the_front_and_none_overtakes_a_claim() {
    let rig = running(GuardSettings::default());
    rig.steer("s", "one").unwrap();
    let unwritten = rig.answer(rig.begin(&named("s"), tool("a")), "");
    rig.steer("s", "two").unwrap();
    assert_eq!(rig.call(&named("s"), tool("b")), "");
    assert!(matches!(rig.guard.cancel_steer(1), Err(SteerError::BeingDelivered(1))));
    drop(unwritten);
    assert_eq!(steers_in(&rig.call(&named("s"), tool("c"))), ["one", "two"]);
}

#[test]
fn whatever_comes_between_makes_one_late_and_does_not_lose_it() {
    let turn = |id: &str| json!({"rollcall/session": "s", "vscode.requestId": id});
    let mishaps: [&dyn Fn(&mut Rig); 7] = [
        &|rig| *rig = rig.sibling(),
        &|rig| rig.now += Duration::from_mins(5),
        &|rig| drop(rig.hook("s", Moment::Stop)),
        &|rig| drop(rig.call(&named("evictor"), tool("a"))),
        &|rig| rig.guard.connection_ended(&ConnectionKey::new("s")),
        &|rig| drop(["1", "2"].map(|id| rig.begin(&turn(id), tool("a")))),
        &|rig| {
            let error = Err(Object::of(&json!({"message": "no"})));
            assert_eq!(rig.finish(rig.begin(&named("s"), tool("a")), error, OutputShape::Open).written(), "");
        },
    ];
    for (number, mishap) in mishaps.iter().enumerate() {
        let mut rig = running(GuardSettings { sessions: 1, ..GuardSettings::default() });
        rig.steer("s", "still here").unwrap();
        mishap(&mut rig);
        assert_eq!(steers_in(&rig.call(&named("s"), tool("b"))), ["still here"], "mishap {number}");
        assert_eq!(lateness(&rig), [true], "mishap {number}");
    }
}

#[test]
fn none_goes_past_the_point_where_the_client_cuts_a_result() {
    let (long, longest) = ("x".repeat(70_000), "y".repeat(8000));
    for client in ["claude-code", "codex-mcp-client", "gemini-cli-mcp-client"] {
        let rig = running(GuardSettings::default());
        let call = Call { client, ..tool("a") };
        for _ in 0..8 {
            rig.steer("s", &longest).unwrap();
        }
        assert_eq!(rig.answer(rig.begin(&named("s"), call), &long).written(), "");
        let carried = steers_in(&rig.call(&named("s"), call)).len();
        assert!((1..8).contains(&carried), "{client}: {carried}");
        assert_eq!(
            steers_in(&rig.answer(rig.begin(&named("s"), tool("b")), &long).written()).len(),
            8 - carried
        );
        assert_eq!(lateness(&rig), [true; 8]);
    }
}

#[test]
fn the_clock_is_watched_only_while_a_steer_is_on_time() {
    let rig = running(GuardSettings::default());
    assert_eq!(rig.guard.expire_runs(rig.now), None);
    rig.steer("s", "x").unwrap();
    assert_eq!(rig.guard.expire_runs(rig.now + Duration::from_mins(2)), Some(Duration::from_mins(3)));
    assert_eq!(rig.guard.expire_runs(rig.now + Duration::from_mins(5)), None);
    assert!(rig.guard.steers().steers[0].late);
}

#[test]
fn one_of_a_sessions_gateways_delivers_what_another_accepted() {
    let first = running(GuardSettings::default());
    let second = first.sibling();
    second.call(&named("s"), tool("a"));
    first.steer("s", "x").unwrap();
    second.guard.reload_steers();
    assert_eq!(steers_in(&second.call(&named("s"), tool("b"))), ["x"]);
    assert_eq!(first.call(&named("s"), tool("b")), "");
    assert_eq!(lateness(&second), [false]);
}

#[test]
fn one_left_behind_stays_listed_and_can_be_cancelled_or_sent_on() {
    let gone = running(GuardSettings::default());
    let (cancelled, kept) = (gone.steer("s", "cancelled").unwrap(), gone.steer("s", "kept").unwrap());
    let rig = gone.sibling();
    assert_eq!(rig.session("s").steers.len(), 2);
    rig.guard.cancel_steer(cancelled.id).unwrap();
    assert!(matches!(rig.guard.cancel_steer(cancelled.id), Err(SteerError::UnknownSteer(_))));

    let forward = api::SteerRequest { session: "heir".into(), forward: Some(kept.id), ..Default::default() };
    assert!(matches!(rig.guard.steer(&forward), Err(SteerError::UnknownSession(_))));
    rig.call(&named("heir"), tool("a"));
    rig.guard.steer(&forward).unwrap();
    assert_eq!(steers_in(&rig.call(&named("heir"), tool("b"))), ["kept"]);
    assert_eq!(gone.call(&named("s"), tool("b")), "");
}

#[test]
fn a_damaged_file_is_reported_costs_no_other_steer_and_can_be_cancelled() {
    let rig = running(GuardSettings::default());
    for text in ["one", "two", "three"] {
        rig.steer("s", text).unwrap();
    }
    fs::write(rig.folder.path().join("steers/1.json"), "{").unwrap();
    fs::write(rig.folder.path().join("steers/2.json"), r#"{"version":2,"value":0}"#).unwrap();
    let rig = rig.sibling();
    let warnings = rig.guard.steers().warnings;
    assert!(warnings[0].contains("1.json") && warnings[1].contains("version 2"), "{warnings:?}");
    assert_eq!(steers_in(&rig.call(&named("s"), tool("a"))), ["three"]);
    for id in [1, 2] {
        assert_eq!(rig.guard.cancel_steer(id).unwrap().id, id);
    }
    assert_eq!(rig.guard.steers(), api::SteerList::default());
}

#[test]
fn one_waits_while_a_client_that_may_read_either_half_could_miss_it() {
    let rig = Rig::new();
    let structured = |shape| {
        let result = json!({"content": [], "structuredContent": {"state": "pending"}});
        let answer = rig.finish(rig.begin(&named("s"), tool("a")), Ok(Object::of(&result)), shape);
        (answer.json["structuredContent"]["_rollcall"].to_string(), answer.written())
    };
    structured(OutputShape::Opaque);
    rig.steer("s", "turn left").unwrap();
    let texts = [(); 5].map(|()| structured(OutputShape::Opaque).1);
    assert_eq!(texts.each_ref().map(|text| text.contains("No progress")), [false, false, false, true, false]);
    assert!(!texts.concat().contains("turn left"));

    let (member, text) = structured(OutputShape::Closed);
    for half in [member, text] {
        assert!(half.contains("No progress") && half.contains("turn left"), "{half}");
    }
    assert_eq!(lateness(&rig), [true]);
}

#[test]
fn one_waits_if_the_structured_half_is_too_wide_to_edit() {
    let rig = running(GuardSettings::default());
    rig.steer("s", "turn left").unwrap();
    let wide = format!(r#"{{"content":[],"structuredContent":{{{}"":1}}}}"#, r#""":1,"#.repeat(300_000));
    let result = Object::parse(&wide.into()).unwrap();
    assert_eq!(rig.finish(rig.begin(&named("s"), tool("a")), Ok(result), OutputShape::Open).written(), "");
    assert_eq!(steers_in(&rig.call(&named("s"), tool("a"))), ["turn left"]);
}
