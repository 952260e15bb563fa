//! No progress and compaction.

use crate::*;

/// Holds all of the calls at the server, releases them together, and gives their results' text.
fn at_once(client: &Client, notes: &Mock, calls: impl Iterator<Item = (Value, Value)>) -> String {
    let before = notes.received("tools/call").len();
    hold(notes);
    let ids: Vec<_> = calls.map(|(arguments, meta)| start(client, "notes__echo", arguments, meta)).collect();
    notes.wait_for_nth(before + ids.len(), "tools/call");
    release(notes);
    ids.into_iter().map(|id| text_of(&client.response(id))).collect()
}

#[test]
fn the_fifth_identical_result_has_the_notice_in_both_halves() {
    for era in Era::BOTH {
        let (world, _notes) = with_notes(json!({}));
        let (gateway, client) = world.serve_stdio(era);
        let results = [(); 7].map(|()| client.call("notes__echo", json!({"a": 1}))["result"].take());

        let notice = &results[4]["content"][1]["text"];
        assert!(notice.as_str().unwrap().contains("notes__echo was called 5 times"), "{notice}");
        assert_eq!(results[4]["structuredContent"], json!({"a": 1, "_rollcall": notice}));
        assert_eq!(results.iter().filter(|result| **result == results[0]).count(), 6);
        assert_eq!(events(&world, "no_progress").len(), 1);
        assert!(gateway.stderr.wait_for("no progress").contains("WARN"));
        assert!(world.run(&["trace", "--json"]).ok().stdout.contains("no_progress"));
        assert!(world.run(&["sessions"]).ok().stdout.contains("notes__echo on notes: 7 identical calls"));
    }
}

#[test]
fn five_first_calls_at_once_fire_once() {
    let (world, notes) = with_notes(json!({}));
    let gateway = world.serve();
    let told = at_once(&gateway.client(Era::New), &notes, (0..5).map(|_| (json!({}), named("s"))));
    assert_eq!((told.matches("No progress").count(), events(&world, "no_progress").len()), (1, 1));
}

#[test]
fn a_refused_repeat_never_reaches_the_server() {
    let (world, notes) = with_notes(json!({"refuseTools": ["notes__e*"]}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    let [.., sixth] = [(); 6].map(|()| client.call("notes__echo", json!({})));
    assert!(text_of(&sixth).contains("This call was not made"), "{sixth}");
    assert_eq!(
        (&sixth["result"]["isError"], &sixth["result"]["structuredContent"]),
        (&json!(true), &Value::Null)
    );
    assert_eq!(notes.received("tools/call").len(), 5);
}

#[test]
fn a_tool_has_the_name_that_its_endpoint_lists_however_it_is_called() {
    for (path, listed) in [("/mcp", "notes__echo"), ("/mcp/notes", "echo")] {
        let (world, notes) = with_notes(json!({"refuseTools": [listed]}));
        let gateway = world.serve();
        let client = Client::http(&gateway.url(path), Era::Old).open();
        assert!(client.tools().contains(&listed.into()));
        let [.., sixth] = [listed, "echo", listed, "echo", listed, "echo"]
            .map(|tool| text_of(&client.call(tool, json!({}))));
        assert_mentions(&sixth, &[&format!("This call was not made: {listed} was called 5 times")]);
        assert_eq!(notes.received("tools/call").len(), 5);
    }
}

#[test]
fn fifty_reports_of_a_drop_are_one_event_and_one_handover() {
    let (world, notes) = with_notes(json!({}));
    let gateway = world.serve();
    let client = gateway.client(Era::New);
    let holding = |messages: u32| json!({"rollcall/session": "s", "rollcall/messages": messages});
    client.response(start(&client, "notes__echo", json!({"path": "before.txt"}), holding(40)));

    let told = at_once(&client, &notes, (0..50).map(|n| (json!({"n": n}), holding(5))));
    assert_eq!((told.matches("Handover").count(), events(&world, "compaction").len()), (1, 1));
    assert!(told.contains(r#"- notes__echo {"path":"before.txt"} on notes: ok"#), "{told}");
}

#[test]
fn one_error_five_times_is_a_loop_whatever_the_arguments() {
    let (world, _notes) = with_notes(json!({}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    let result = json!({"content": [{"type": "text", "text": "permission denied"}], "isError": true});
    let [.., fourth, fifth] =
        [1, 2, 3, 4, 5].map(|n| text_of(&client.call("notes__reply", json!({"result": result, "n": n}))));
    assert_eq!(fourth, "permission denied");
    assert_mentions(&fifth, &["No progress", "with different arguments, and gave the same error"]);
    assert_mentions(&world.run(&["sessions"]).ok().stdout, &["5 calls with the same error"]);
}
