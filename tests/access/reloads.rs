//! Edited rules apply to sessions that are open.

use crate::*;

#[test]
fn a_reload_takes_a_server_from_an_open_session_and_gives_it_another() {
    let (crm, docs) = (Mock::stdio(json!({})), Mock::stdio(json!({"tools": 1})));
    let servers = json!({"crm": crm.entry(), "docs": docs.entry()});
    for (n, era) in Era::BOTH.into_iter().enumerate() {
        let team = Team::start(servers.clone(), json!([{"users": ["ann"], "servers": ["crm"]}]));
        let ann = team.client("ann", era);
        let pid = pid_of(&ann, "crm");
        ann.listen();
        team.reload(1, config(servers.clone(), json!([{"users": ["ann"], "servers": ["docs"]}])));
        ann.notification(TOOLS_CHANGED);
        assert_eq!(ann.tools(), ["docs__echo"]);
        assert_refused(&ann.call("crm__echo", json!({"n": n})), &["no access rule"]);
        crm.wait_exited(pid.try_into().unwrap());
    }
}

#[test]
fn a_subscription_and_a_task_end_with_the_right_to_them() {
    let crm = Mock::stdio(behaviour("crm"));
    let servers = json!({"crm": crm.entry_with(json!({"sharing": "shared"}))});
    let rules = json!([{"users": ["*"], "tools": ["crm__echo"]}, {"groups": ["a", "b"], "servers": ["crm"]}]);
    let mut config = config(servers, rules);
    let team = Team::of(config.clone());
    let [ann, bob] = ["ann", "bob"].map(|user| team.client(user, Era::Old));
    for client in [&ann, &bob] {
        client.listen();
        assert_served(&client.request("resources/subscribe", json!({"uri": "mock://crm/0"})));
    }
    let task = start_task(&ann, "crm__reply", "7")["result"]["task"]["taskId"].clone();

    config["rollcall"]["users"]["ann"]["groups"] = json!([]);
    team.reload(1, config);
    ann.notification(TOOLS_CHANGED);
    crm.announce("notifications/resources/updated", json!({"uri": "mock://crm/0"}));
    bob.notification("notifications/resources/updated");
    ann.tools();
    crm.change_tools(9);
    ann.nth_notification(2, TOOLS_CHANGED);
    assert_eq!(ann.notifications("notifications/resources/updated"), [] as [Value; 0]);
    assert_refused(
        &ann.request("tasks/get", json!({"taskId": task})),
        &[r#"user "ann" may not"#, "access rule 1"],
    );
}
