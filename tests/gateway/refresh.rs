//! Marking lists stale, and fetching them again.

use crate::support::*;

fn serve(mock: &Mock, options: Value) -> (World, Running, Client) {
    let world = World::new();
    world.servers(json!({"a": mock.entry_with(options)}));
    let (gateway, client) = world.serve_stdio(Era::Old);
    client.tools();
    (world, gateway, client)
}

fn listings(mock: &Mock) -> usize {
    mock.received("tools/list").len()
}

#[test]
fn twenty_refreshes_send_one_list_changed_and_cost_one_listing() {
    let mock = Mock::stdio(json!({}));
    let (world, _gateway, client) = serve(&mock, json!({}));
    for _ in 0..10 {
        world.run(&["refresh"]).ok();
        client.call("rollcall__refresh", json!({}));
    }
    client.notification(TOOLS_CHANGED);
    assert_eq!(listings(&mock), 1);

    mock.set(json!({"tools": 9, "hold": ["tools/list"]}));
    let lists = [(); 5].map(|()| client.send("tools/list", json!({})));
    mock.wait_for_nth(2, "tools/list");
    client.request("ping", json!({}));
    mock.set(json!({"hold": []}));
    for id in lists {
        assert_mentions(&client.response_text(id), &["a__tool_8"]);
    }
    client.tools();
    assert_eq!((listings(&mock), client.notifications(TOOLS_CHANGED).len()), (2, 1));
}

#[test]
fn a_servers_list_changed_takes_the_same_path() {
    for era in ["old", "new"] {
        for mock in [Mock::stdio(json!({"era": era})), Mock::http(json!({"era": era}))] {
            let (_world, _gateway, client) = serve(&mock, json!({}));
            for (round, tools) in [(1, 3), (2, 12)] {
                mock.change_tools(tools);
                client.nth_notification(round, TOOLS_CHANGED);
                assert_eq!(listings(&mock), round);
                assert_eq!(client.tools().len(), tools);
            }
        }
    }
}

#[test]
fn expiry_relists_at_the_next_request_and_tells_clients_nothing() {
    let mock = Mock::stdio(json!({"era": "new", "ttl_ms": 0}));
    let (_world, _gateway, client) = serve(&mock, json!({}));
    let before = listings(&mock);
    client.tools();
    client.tools();
    assert_eq!((listings(&mock), client.notifications(TOOLS_CHANGED).len()), (before + 2, 0));
}

#[test]
fn refresh_interval_makes_lists_stale() {
    let mock = Mock::stdio(json!({}));
    let (_world, _gateway, client) = serve(&mock, json!({"refreshInterval": "20ms"}));
    mock.set(json!({"tools": 2}));
    client.call("a__sleep", json!({"ms": 50}));
    assert_eq!(client.tools().len(), 2);
}

#[test]
fn a_failed_relisting_keeps_the_last_good_list() {
    let mock = Mock::stdio(json!({}));
    let (world, _gateway, client) = serve(&mock, json!({}));
    mock.set(json!({"fail": ["tools/list"]}));
    world.run(&["refresh", "a"]).ok();
    assert_eq!(client.tools().len(), 8);
    assert_eq!(world.wait_state("a", "degraded")["failure"]["stage"], "tools/list");

    mock.set(json!({"fail": [], "tools": 2}));
    world.run(&["refresh", "a"]).ok();
    assert_eq!(client.tools().len(), 2);
    assert_eq!(world.report("a")["state"], "ready");
}

#[test]
fn a_change_during_a_listing_is_not_lost() {
    let mock = Mock::stdio(json!({}));
    let (world, _gateway, client) = serve(&mock, json!({}));
    mock.set(json!({"hold": ["tools/list"]}));
    world.run(&["refresh"]).ok();
    let list = client.send("tools/list", json!({}));
    mock.wait_for_nth(2, "tools/list");
    mock.announce(TOOLS_CHANGED, json!({}));
    mock.set(json!({"hold": []}));
    client.response(list);
    client.nth_notification(2, TOOLS_CHANGED);
    mock.set(json!({"tools": 2}));
    assert_eq!(client.tools().len(), 2);
}
