//! The mock and the client agree with no gateway between them, so other failures are the gateway's.

use std::process::Command;

use crate::support::*;

fn exercise(mock: &Mock, client: Client) {
    let client = client.open();
    client.listen();
    assert_eq!(client.tools()[..2], ["echo", "blob"]);
    assert_eq!(text_of(&client.call("blob", json!({"bytes": 100_000}))).len(), 100_000);

    let held = client.start_call("hold", json!({"n": 1}));
    mock.wait_for_nth(2, "tools/call");
    mock.release();
    assert_eq!(client.response(held)["result"]["structuredContent"], json!({"n": 1}));

    mock.change_tools(30);
    client.notification("notifications/tools/list_changed");
    assert_eq!(client.tools().len(), 30);
    assert_eq!(mock.received("tools/list").len(), 2);

    client.start_call("exit", json!({}));
    mock.wait_all_exited();
}

#[test]
fn on_stdio() {
    for era in Era::BOTH {
        let mock = Mock::stdio(json!({"era": "both"}));
        let process = Running::spawn(Command::new(mock_binary()).arg(mock.argument()));
        exercise(&mock, Client::stdio(&process, era));
    }
}

#[test]
fn on_http() {
    for (era, sse) in [(Era::Old, false), (Era::Old, true), (Era::New, false), (Era::New, true)] {
        let mock = Mock::http(json!({"era": "both", "sse": sse}));
        exercise(&mock, Client::http(&mock.url(), era));
    }
}
