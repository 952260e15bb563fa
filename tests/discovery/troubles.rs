//! Servers that open and are of no use.

use crate::{support::*, world_with};

#[test]
fn a_server_with_nothing_to_offer_is_degraded_until_it_has_something() {
    let mock = Mock::stdio(json!({"tools": 0}));
    let world = world_with(mock.entry(), json!({}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    assert_eq!(world.wait_state("a", "degraded")["failure"]["cause"], "nothing_offered");
    mock.change_tools(1);
    client.notification(TOOLS_CHANGED);
    assert_eq!(client.tools(), ["a__echo"]);
    assert_eq!(world.report("a")["state"], "ready");
}

#[test]
fn a_server_that_refuses_every_call_for_its_login_is_degraded_until_one_succeeds() {
    let mock = Mock::stdio(json!({}));
    let world = world_with(mock.entry(), json!({}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    let refusal =
        json!({"content": [{"type": "text", "text": "401 Unauthorized: bad credentials"}], "isError": true});
    let states = [1, 2, 3].map(|n| {
        client.call("a__reply", json!({"result": refusal, "n": n}));
        world.report("a")["state"].clone()
    });
    assert_eq!(states, ["ready", "ready", "degraded"]);
    client.call("a__echo", json!({}));
    assert_eq!(world.report("a")["state"], "ready");
}

#[test]
fn a_lazy_server_that_lacks_a_required_tool_is_degraded_also_by_its_stored_lists() {
    let mock = Mock::stdio(json!({"tools": 1}));
    let world = world_with(mock.entry_with(json!({"start": "lazy", "requiredTools": ["blob"]})), json!({}));
    for _ in 0..2 {
        let (gateway, _client) = world.serve_stdio(Era::Old);
        assert_mentions(
            &world.wait_state("a", "degraded")["failure"].to_string(),
            &["requiredTools", "blob"],
        );
        gateway.finish().ok();
    }
    assert_eq!(mock.events("started").len(), 1);
}
