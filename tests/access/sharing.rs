//! Processes, sessions, steers, parked calls and tasks belong to one user.

use crate::*;

#[test]
fn a_launched_server_has_a_process_for_each_user_unless_it_is_shared() {
    let (own, common) = (Mock::stdio(json!({})), Mock::stdio(json!({})));
    let servers = json!({"own": own.entry(), "common": common.entry_with(json!({"sharing": "shared"}))});
    let team = Team::start(servers, everything_for_all());
    let clients = [team.client("ann", Era::Old), team.client("bob", Era::Old), team.gateway.client(Era::Old)];
    let [ann, bob, owner] = clients.each_ref().map(|client| pid_of(client, "own"));
    let mut pids = vec![ann, bob, owner, own.launch(1).into()];
    pids.sort();
    pids.dedup();
    assert_eq!(pids.len(), 4, "the first process only lists");
    assert_eq!(pid_of(&team.client("ann", Era::New), "own"), ann);
    assert_eq!(clients.each_ref().map(|client| pid_of(client, "common")), [u64::from(common.launch(1)); 3]);

    assert_refused(&clients[0].call("own__exit", json!({"code": 1})), &["process_exited"]);
    assert_ne!(pid_of(&clients[0], "own"), ann);
    let answer = clients[1].call("own__about", json!({}));
    assert_eq!(answer["result"]["structuredContent"]["pid"], bob);
    assert_omits(&text_of(&answer), &["restarted"]);
}

#[test]
fn past_the_limit_a_user_gets_no_process_and_not_anothers() {
    let own = Mock::stdio(json!({}));
    let mut config = config(json!({"own": own.entry()}), everything_for_all());
    config["rollcall"]["limits"] = json!({"instances": 1});
    let team = Team::of(config);
    pid_of(&team.client("ann", Era::New), "own");
    assert_refused(&team.client("bob", Era::New).call("own__echo", json!({})), &["limits.instances"]);
}

#[test]
fn the_process_of_a_user_who_has_left_ends_but_not_while_they_wait_for_it() {
    let own = Mock::stdio(json!({"delay_ms": 1500}));
    let mut config = config(json!({"own": own.entry()}), everything_for_all());
    config["rollcall"]["sessionTimeout"] = "1s".into();
    let team = Team::of(config);
    own.wait_exited(pid_of(&team.client("ann", Era::New), "own").try_into().unwrap());
}

#[test]
fn a_remote_server_with_sessions_has_one_for_each_user() {
    let remote = Mock::http(json!({}));
    let team = Team::start(json!({"remote": remote.entry()}), everything_for_all());
    let sessions_after_a_call = |user, era| {
        assert_served(&team.client(user, era).call("remote__echo", json!({})));
        remote.received("initialize").len()
    };
    assert_eq!(sessions_after_a_call("ann", Era::Old), 2, "the first session only lists");
    assert_eq!(sessions_after_a_call("ann", Era::New), 2);
    assert_eq!(sessions_after_a_call("bob", Era::Old), 3);
}

#[test]
fn the_same_session_name_gives_two_users_no_common_process_and_no_common_steer() {
    let own = Mock::stdio(json!({}));
    let team =
        Team::start(json!({"own": own.entry_with(json!({"sharing": "per-session"}))}), everything_for_all());
    let [ann, bob] = ["ann", "bob"].map(|user| team.unopened("/mcp?session=review", user, Era::New));
    assert_ne!(pid_of(&ann, "own"), pid_of(&bob, "own"));
    assert_refused(&team.client("ann", Era::New).call("own__echo", json!({})), &["?session=NAME"]);

    team.world.run(&["steer", "ann/review", "look at the tests"]).ok();
    let posing = team.unopened("/mcp?session=ann/review", "bob", Era::New);
    for client in [&bob, &posing] {
        assert_omits(&client.call("own__echo", json!({})).to_string(), &["look at the tests"]);
    }
    assert_mentions(&ann.call("own__echo", json!({})).to_string(), &["look at the tests"]);
}

#[test]
fn a_parked_call_is_taken_up_by_its_user_alone() {
    let common = Mock::stdio(json!({}));
    let team =
        Team::start(json!({"common": common.entry_with(json!({"sharing": "shared"}))}), everything_for_all());
    let [ann, bob] = ["ann", "bob"].map(|user| team.client(user, Era::New));
    let form = json!({"message": "Name?", "requestedSchema": {"type": "object", "properties": {}}});
    let asked = json!({"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": form});
    let mut call = json!({"name": "common__emit", "arguments": {"message": asked}});
    let parked = ann.request("tools/call", call.clone())["result"].clone();
    let question = parked["inputRequests"].as_object().unwrap().keys().next().unwrap();
    call["requestState"] = parked["requestState"].clone();
    call["inputResponses"] = json!({question: {"action": "decline"}});

    assert_refused(&bob.request("tools/call", call.clone()), &["belongs to another request"]);
    assert_served(&ann.request("tools/call", call));
}

#[test]
fn a_task_passes_to_no_other_user_even_when_its_session_has_ended() {
    let common = Mock::stdio(json!({}));
    let team =
        Team::start(json!({"common": common.entry_with(json!({"sharing": "shared"}))}), everything_for_all());
    let [ann, bob] = ["ann", "bob"].map(|user| team.client(user, Era::Old));
    let task = json!({"taskId": start_task(&ann, "common__reply", "7")["result"]["task"]["taskId"]});
    ann.end_session();
    for method in ["tasks/get", "tasks/result", "tasks/cancel"] {
        assert_refused(&bob.request(method, task.clone()), &["Unknown task", r#"user "bob""#]);
        assert!(common.received(method).is_empty());
    }
    team.client("ann", Era::Old).request("tasks/get", task);
    assert_eq!(common.wait_for("tasks/get").message["params"]["taskId"], "7");
}

#[test]
fn what_a_user_reads_is_never_for_a_shared_cache() {
    let docs = Mock::http(json!({"era": "new", "resources": 1}));
    let team = Team::start(json!({"docs": docs.entry()}), everything_for_all());
    let read = team.client("ann", Era::New).request("resources/read", json!({"uri": "mock://mock/0"}));
    assert_eq!(read["result"]["cacheScope"], "private", "{read}");
}
