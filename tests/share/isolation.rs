//! Nothing of one window reaches another.

use super::*;

const LOG: &str = "notifications/message";
const PROGRESS: &str = "notifications/progress";

fn log(text: &str) -> Value {
    json!({"method": LOG, "params": {"level": "error", "data": text}})
}

fn sampling(id: &str) -> Value {
    json!({"id": id, "method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 1}})
}

#[test]
fn calls_with_equal_ids_get_their_own_results() {
    let (world, mock) = (World::new(), Mock::stdio(json!({"quiet": true})));
    let windows = two_windows(&world, &mock, &json!({}));
    let mut calls = Vec::new();
    for number in 0..600 {
        let (window, arguments) = (&windows[number % 2], json!({"number": number, "ms": number % 7}));
        calls.push((window, window.start_call("sleep", arguments.clone()), arguments));
    }
    for (window, id, arguments) in calls {
        assert_eq!(window.response(id)["result"]["structuredContent"], arguments);
    }
}

#[test]
fn progress_and_a_cancellation_stay_with_their_call() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let windows = two_windows(&world, &mock, &json!({}));
    let calls = [0, 1].map(|at| {
        let id = windows[at].send("tools/call", json!({"name": "hold", "_meta": {"progressToken": "same"}}));
        (id, mock.wait_for_nth(3 + at, "tools/call").message)
    });
    assert_eq!(calls[0].0, calls[1].0);
    let token = &calls[1].1["params"]["_meta"]["progressToken"];
    mock.announce(PROGRESS, json!({"progressToken": token, "progress": 1, "message": "for the second"}));
    assert_eq!(windows[1].notification(PROGRESS)["params"]["progressToken"], "same");
    windows[0].assert_never_saw("for the second");

    windows[0].cancel(calls[0].0);
    assert_eq!(mock.wait_for("notifications/cancelled").message["params"]["requestId"], calls[0].1["id"]);
    mock.release();
    assert!(windows[1].response(calls[1].0)["result"].is_object());
    assert_eq!(mock.received("notifications/cancelled").len(), 1);
}

#[test]
fn a_window_that_is_killed_has_its_calls_cancelled_and_no_others() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let [leaving, staying] = two_windows(&world, &mock, &json!({}));
    leaving.start_call("hold", json!({"of": "the one that left"}));
    let left = mock.wait_for_nth(3, "tools/call").message;
    let id = staying.start_call("hold", json!({}));
    mock.wait_for_nth(4, "tools/call");
    leaving.wrapper.kill();
    assert_eq!(mock.wait_for("notifications/cancelled").message["params"]["requestId"], left["id"]);

    let newcomer = Window::open(&world, &mock);
    newcomer.server();
    mock.release();
    assert!(staying.response(id)["result"].is_object());
    newcomer.assert_never_saw("the one that left");
    assert_eq!(mock.received("notifications/cancelled").len(), 1);
}

#[test]
fn logs_go_to_the_only_caller_or_else_to_no_agent() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let first = Window::open(&world, &mock);
    first.emit(log("while alone"));
    assert_eq!(first.notification(LOG)["params"]["data"], "while alone");

    let second = Window::open(&world, &mock);
    second.server();
    mock.announce(LOG, log("with two callers")["params"].clone());
    first.assert_never_saw("with two callers");
    second.assert_never_saw("with two callers");
    second.assert_never_saw("while alone");
    assert_eq!(world.run(&["logs", NAME]).ok().stdout.matches("with two callers").count(), 1);
}

#[test]
fn a_resources_updates_go_to_its_subscribers_and_list_changes_to_all() {
    const UPDATED: &str = "notifications/resources/updated";
    let (world, mock) = (World::new(), Mock::stdio(json!({"resources": 1})));
    let [first, second] = two_windows(&world, &mock, &json!({}));
    let resource = json!({"uri": "mock://mock/0"});
    first.request("resources/subscribe", resource.clone());
    second.request("resources/subscribe", resource.clone());
    first.request("resources/unsubscribe", resource.clone());
    mock.announce(UPDATED, resource);
    second.notification(UPDATED);
    first.assert_never_saw(UPDATED);
    assert!(mock.received("resources/unsubscribe").is_empty());

    mock.change_tools(9);
    for window in [&first, &second] {
        window.notification(TOOLS_CHANGED);
        assert_eq!(window.tools().len(), 9);
    }
    second.wrapper.kill();
    mock.wait_for("resources/unsubscribe");
}

#[test]
fn a_server_that_asks_its_only_caller_is_answered_and_shared_no_more() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let open = || Window::of(&mut wrapper(&world, &mock), Era::Old, json!({"sampling": {}}));
    let (first, second) = (open(), open());
    first.emit(sampling("first"));
    first.respond(&first.notification("sampling/createMessage"), json!({"model": "the first's"}));
    assert_eq!(answer_to(&mock, "first")["result"]["model"], "the first's");

    second.assert_never_saw("sampling/createMessage");
    assert_ne!(first.server(), second.server());
    assert_mentions(&world.run(&["status"]).ok().stdout, &["is not shared: it sends requests"]);
}

#[test]
fn a_request_that_could_be_for_either_window_reaches_neither_and_works_when_repeated() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let [first, second] = two_windows(&world, &mock, &json!({"elicitation": {}}));
    let elicit = |id| json!({"id": id, "method": "elicitation/create", "params": {"message": "Sure?"}});
    first.emit(elicit("in doubt"));
    assert_mentions(&text_of(&answer_to(&mock, "in doubt")), &["cannot tell which window", "made again"]);
    assert!(first.notifications("elicitation/create").is_empty());

    first.emit(elicit("again"));
    first.respond(&first.notification("elicitation/create"), json!({"action": "accept"}));
    assert_eq!(answer_to(&mock, "again")["result"]["action"], "accept");
    second.assert_never_saw("Sure?");
}

#[test]
fn a_broken_answer_without_an_id_fails_the_one_call_that_is_left() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let [waiting, other] = two_windows(&world, &mock, &json!({}));
    let id = waiting.start_call("hold", json!({}));
    mock.wait_for_nth(3, "tools/call");
    other.emit(json!({"id": null, "error": {"code": -32700, "message": "cannot parse a secret"}}));
    assert_mentions(&text_of(&waiting.response(id)), &["has no id"]);
    waiting.assert_never_saw("a secret");
}

#[test]
#[cfg(unix)]
fn a_suspended_window_stalls_no_other() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let [suspended, working] = two_windows(&world, &mock, &json!({}));
    let id = suspended.start_call("hold", json!({"text": "x".repeat(4 << 20)}));
    mock.wait_for_nth(3, "tools/call");
    suspended.wrapper.signal("STOP");
    mock.release();
    for bytes in [1, 1 << 20, 2] {
        assert_eq!(text_of(&working.call("blob", json!({"bytes": bytes}))).len(), bytes);
    }
    suspended.wrapper.signal("CONT");
    assert_eq!(
        suspended.response(id)["result"]["structuredContent"]["text"].as_str().unwrap().len(),
        4 << 20
    );
}
