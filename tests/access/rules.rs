//! Rules bind every way to a server, and a user learns nothing of the servers of others.

use crate::*;

/// Ann has all of `crm`, bob two of its tools, and cyd, an operator, has `vault` too.
fn rules() -> Value {
    json!([
        {"users": ["ann"], "servers": ["crm"]},
        {"groups": ["b"], "tools": ["crm__e*"], "rate": "1000/m"},
        {"groups": ["c"], "servers": ["*"], "operator": true},
    ])
}

fn start(settings: Value) -> (Team, Mock, Mock) {
    let (crm, vault) = (Mock::stdio(behaviour("crm")), Mock::stdio(behaviour("vault")));
    let mut config = config(json!({"crm": crm.entry(), "vault": vault.entry()}), rules());
    config["rollcall"].as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    (Team::of(config), crm, vault)
}

#[test]
fn a_tool_is_refused_under_every_name_with_the_user_and_the_rule() {
    let (team, crm, _vault) = start(json!({"search": true}));
    for era in Era::BOTH {
        let (merged, alone) = (team.client("bob", era), team.unopened("/mcp/crm", "bob", era).open());
        assert_eq!(alone.tools(), ["echo", "emit", "exit"]);
        let by_rule = [r#"user "bob" may not call the tool"#, "access rule 2 (", "mcp.json:", r#""e*""#];
        assert_refused(&merged.call("crm__about", json!({})), &by_rule);
        assert_refused(&merged.call("rollcall__call", json!({"name": "crm__about"})), &by_rule);
        assert_refused(&alone.call("about", json!({})), &by_rule);
        // The mock runs this tool although it does not list it.
        assert_refused(&alone.call("tool_9", json!({})), &by_rule);
        assert_refused(&merged.call("about", json!({})), &[r#"no access rule gives user "bob" a tool"#]);
        let twice = merged.request("tools/call", json!({"name": "crm__echo", "NAME": "about"}));
        assert_refused(&twice, &["in two spellings"]);

        assert_served(&merged.call("crm__echo", json!({})));
        assert_served(&merged.call("echo", json!({})));
        assert_served(&merged.call("rollcall__call", json!({"name": "crm__echo"})));
        let found = merged.call("rollcall__search", json!({"query": "returns its arguments and its name"}));
        assert_mentions(&found.to_string(), &["crm__echo"]);
        assert_omits(&found.to_string(), &["crm__about", "vault"]);
    }
    let calls = crm.received("tools/call");
    assert!(calls.len() == 6 && calls.iter().all(|call| call.message["params"]["name"] == "echo"));
}

#[test]
fn resources_prompts_and_completions_need_the_whole_server() {
    let (team, _crm, _vault) = start(json!({}));
    let completion = |reference| json!({"ref": reference, "argument": {"name": "id", "value": ""}});
    for (path, prompt) in [("/mcp", "crm__prompt_0"), ("/mcp/crm", "prompt_0")] {
        let [ann, bob] = ["ann", "bob"].map(|user| team.unopened(path, user, Era::Old).open());
        for (method, params) in [
            ("resources/read", json!({"uri": "mock://crm/0"})),
            ("resources/subscribe", json!({"uri": "mock://crm/0"})),
            ("prompts/get", json!({"name": prompt})),
            ("completion/complete", completion(json!({"type": "ref/prompt", "name": prompt}))),
            (
                "completion/complete",
                completion(json!({"type": "ref/resource", "uri": "mock://crm/notes/{id}"})),
            ),
        ] {
            assert_served(&ann.request(method, params.clone()));
            assert_refused(&bob.request(method, params), &[r#"user "bob""#, "access rule"]);
        }
        for list in ["resources", "prompts"] {
            let length = |client: &Client| {
                client.request(&format!("{list}/list"), json!({}))["result"][list].as_array().unwrap().len()
            };
            assert_eq!((length(&ann), length(&bob)), (1, 0));
        }
    }
    let marked =
        team.client("bob", Era::New).request("resources/read", json!({"uri": "via-crm+mock://crm/0"}));
    assert_refused(&marked, &[r#"user "bob" may not read mock://crm/0"#, "access rule 2"]);
}

#[test]
fn anothers_server_is_answered_for_as_one_that_does_not_exist() {
    let (team, _crm, vault) = start(json!({}));
    let ann = team.client("ann", Era::New);
    let answers = |name: &str| {
        let alone = team.unopened(&format!("/mcp/{name}"), "ann", Era::New);
        let knock = alone.post(&alone.compose("tools/list", json!({})).1.to_string());
        assert_eq!(knock.status, 404);
        let answers = [
            knock.json(),
            ann.call(&format!("{name}__echo"), json!({})),
            ann.call("rollcall__refresh", json!({"servers": [name]})),
            ann.request("prompts/get", json!({"name": format!("{name}__prompt_0")})),
            ann.request("resources/read", json!({"uri": format!("via-{name}+mock://{name}/0")})),
        ];
        answers.map(|answer| (answer["error"]["code"].clone(), text_of(&answer).replace(name, "NAME")))
    };
    assert_eq!(answers("vault"), answers("zzzzz"));

    let told =
        [ann.greeting.clone(), ann.call("rollcall__status", json!({})), ann.call("vaulz__echo", json!({}))];
    assert_mentions(&json!(told).to_string(), &["about crm"]);
    assert_omits(&json!(told).to_string(), &["vault"]);
    assert!(vault.received("resources/read").is_empty());
}

#[test]
fn a_change_to_anothers_server_is_not_announced() {
    let (team, crm, vault) = start(json!({}));
    let [ann, cyd] = ["ann", "cyd"].map(|user| team.client(user, Era::Old));
    for client in [&ann, &cyd] {
        client.tools();
        client.listen();
    }
    vault.change_tools(9);
    cyd.notification(TOOLS_CHANGED);
    // What was sent to ann before this has arrived before it.
    crm.announce("notifications/prompts/list_changed", json!({}));
    ann.notification("notifications/prompts/list_changed");
    assert_eq!(ann.notifications(TOOLS_CHANGED), [] as [Value; 0]);
}

#[test]
fn evidence_is_for_operators() {
    let (crm, vault) =
        (Mock::stdio(json!({"stderr": "the disk is full", "exit": 3})), Mock::stdio(json!({})));
    let team = Team::start(json!({"crm": crm.entry(), "vault": vault.entry()}), rules());
    team.world.wait_state("crm", "failed");
    let told = |user| {
        let client = team.client(user, Era::Old);
        let (list, status) =
            (client.request("tools/list", json!({})), client.call("rollcall__status", json!({})));
        [client.call("crm__echo", json!({})), list, status, client.greeting].map(|answer| answer.to_string())
    };
    for answer in told("ann") {
        assert_mentions(&answer, &["process_exited"]);
        assert_omits(&answer, &["disk is full", "mcp.json", &crm.argument(), "vault"]);
    }
    for answer in &told("cyd")[..3] {
        assert_mentions(answer, &["the disk is full"]);
    }
}

#[test]
fn a_prefix_does_not_reach_a_server_with_a_longer_name_or_with_none() {
    let mock = Mock::stdio(json!({}));
    let servers = json!({"crm": mock.entry(), "crm__admin": mock.entry(), "bare": mock.entry_with(json!({"prefix": ""}))});
    let team = Team::start(servers, json!([{"users": ["ann"], "tools": ["crm__*"]}]));
    let ann = team.client("ann", Era::New);
    assert_eq!(ann.tools().len(), 8);
    assert_omits(&ann.call("rollcall__status", json!({})).to_string(), &["admin", "bare"]);
    assert_eq!(team.client("bob", Era::New).tools(), [] as [&str; 0]);
}

#[test]
fn an_operator_is_shown_what_a_user_gets_and_by_which_rule() {
    let (team, _crm, _vault) = start(json!({}));
    team.world.run(&["wait"]).ok();
    for source in [&[][..], &[CONFIG]] {
        let line = |who: &[&str], tool: &str| {
            let shown = team.world.run(&[&["tools"], source, who].concat()).ok().stdout;
            shown.lines().find(|line| line.contains(tool)).unwrap().to_owned()
        };
        let allowed = ["✓", "allowed by access rule 2", "at most 1000 calls in 1m"];
        assert_mentions(&line(&["--user", "bob"], "crm__echo"), &allowed);
        assert_mentions(&line(&["--user", "new", "--group", "b"], "crm__echo"), &allowed);
        assert_mentions(&line(&["--user", "bob"], "crm__about"), &["filtered", "access rule 2"]);
        assert_mentions(&line(&["--user", "bob"], "vault__echo"), &["filtered", "no access rule gives"]);
    }
}

#[test]
fn a_misspelt_key_of_a_rule_stops_the_start() {
    let world = World::new();
    world.config(config(json!({}), json!([{"users": ["ann"], "servers": ["crm"], "tool": ["get_*"]}])));
    let refused = world.run(&["serve", CONFIG, "--listen", "127.0.0.1:0"]);
    assert_eq!(refused.code, 2);
    assert_mentions(&refused.stderr, &["access rule 1", r#"did you mean "tools"?"#]);
}
