//! Rates are for each user, and a refusal says when to try again.

use crate::*;

#[test]
fn a_rate_counts_all_of_one_users_clients_and_outlasts_a_reload() {
    let crm = Mock::stdio(behaviour("crm"));
    let (servers, rule) =
        (json!({"crm": crm.entry()}), json!({"users": ["*"], "servers": ["crm"], "rate": "2/h"}));
    let team = Team::start(servers.clone(), json!([rule]));
    let [old, new] = Era::BOTH.map(|era| team.client("ann", era));
    assert_served(&old.call("crm__echo", json!({})));
    assert_served(&new.request("prompts/get", json!({"name": "crm__prompt_0"})));

    let refused = new.call("crm__echo", json!({}));
    assert_refused(
        &refused,
        &[r#"user "ann" may not call the tool echo"#, "access rule 1", "2 calls in 1h", "Try again in"],
    );
    let wait = refused["result"]["_meta"]["rollcall/retryInMs"].as_u64().unwrap();
    assert!((1..=1_800_000).contains(&wait), "{refused}");
    let refused = old.request("resources/read", json!({"uri": "mock://crm/0"}));
    assert!(refused["error"]["data"]["rollcall/retryInMs"].is_u64(), "{refused}");
    assert_eq!(crm.received("tools/call").len(), 1);

    assert!(!old.tools().is_empty());
    assert_served(&team.client("bob", Era::New).call("crm__echo", json!({})));
    team.reload(1, config(servers, json!([{"users": ["cyd"], "operator": true}, rule])));
    assert_refused(&old.call("crm__echo", json!({})), &["access rule 2"]);
}

#[test]
fn a_rate_for_some_tools_leaves_the_others_alone() {
    let crm = Mock::stdio(json!({}));
    let rules = json!([{"users": ["ann"], "servers": ["crm"]}, {"users": ["ann"], "tools": ["crm__blob"], "rate": "1/h"}]);
    let team = Team::start(json!({"crm": crm.entry()}), rules);
    let ann = team.client("ann", Era::Old);
    assert_served(&ann.call("crm__blob", json!({})));
    assert_refused(&ann.call("blob", json!({})), &["access rule 2"]);
    assert_served(&ann.call("crm__echo", json!({})));
}
