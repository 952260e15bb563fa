//! Which server a URI belongs to: listed, templated, handed out, or in collision.

use serde_json::{Value, json};

use crate::{peers::*, rig::*};

fn offering(uris: &[&str], templates: &[&str]) -> Server {
    let server = Server::start(Era::Old, Transport::Http);
    let entries = |key: &str, values: &[&str]| -> Value {
        values.iter().map(|v| json!({"name": "n", key: v})).collect()
    };
    server.offer("resources/list", json!({"resources": entries("uri", uris)}));
    server.offer("resources/templates/list", json!({"resourceTemplates": entries("uriTemplate", templates)}));
    server
}

fn both(a: &Server, b: &Server) -> (Rig, Client) {
    let gateway = Rig::new(json!({"a": a.entry(), "b": b.entry()}), json!({}));
    let client = gateway.client(OLD);
    (gateway, client)
}

/// Reads `uri`, which must reach `owner` as `own_uri`, and come back as it was asked for.
#[track_caller]
fn assert_read(client: &Client, uri: &str, owner: &Server, own_uri: &str) {
    let pending = client.start("resources/read", json!({"uri": uri}));
    let read = owner.next("resources/read");
    assert_eq!(read["params"]["uri"], own_uri);
    read.answer(json!({"contents": [{"uri": own_uri, "text": "x"}]}));
    assert_eq!(pending.answer().result()["contents"][0]["uri"], uri);
}

#[test]
fn a_uri_is_kept_and_goes_by_listing_before_template() {
    let a = offering(&["memo://a"], &["file:///{+path}", "db://{table}/rows{?limit}"]);
    let b = offering(&["file:///listed"], &["db://{table}/schema"]);
    let (_gateway, client) = both(&a, &b);
    assert_eq!(client.list("resources", "uri"), ["memo://a", "file:///listed"]);
    for (uri, owner) in [
        ("memo://a", &a),
        ("file:///listed", &b),
        ("file:///deep/down", &a),
        ("db://users/rows?limit=2", &a),
        ("db://users/schema", &b),
    ] {
        assert_read(&client, uri, owner, uri);
    }
}

#[test]
fn a_uri_that_nobody_has_is_not_found() {
    let (a, b) = (offering(&["memo://a"], &[]), offering(&["memo://b"], &[]));
    for server in [&a, &b] {
        server.refuse("resources/read", json!({"code": -32002, "message": "not here"}));
    }
    let (gateway, _) = both(&a, &b);
    for (revision, code) in [(OLD, -32002), (NEW, -32602)] {
        let answer = gateway.client(revision).request("resources/read", json!({"uri": "other://x"}));
        assert_eq!((answer.code(), &answer["error"]["data"]["uri"]), (code, &json!("other://x")));
    }
}

#[test]
fn a_uri_that_a_result_handed_out_can_be_read_although_no_list_shows_it() {
    let (a, b) = (offering(&[], &[]), offering(&[], &[]));
    let (_gateway, client) = both(&a, &b);
    let pending = client.call("b__work");
    b.call().answer(json!({"content": [
        {"type": "resource_link", "name": "n", "uri": "job://linked"},
        {"type": "resource", "resource": {"uri": "job://embedded", "text": "x"}},
    ]}));
    pending.answer();
    let pending = client.start("prompts/get", json!({"name": "b__brief"}));
    let link = json!({"type": "resource_link", "name": "n", "uri": "job://prompted"});
    b.next("prompts/get").answer(json!({"messages": [{"role": "user", "content": link}]}));
    pending.answer();

    for uri in ["job://linked", "job://embedded", "job://prompted"] {
        assert_read(&client, uri, &b, uri);
    }
    assert!(a.all("resources/read").is_empty());
}

#[test]
fn colliding_uris_are_renamed_wherever_they_appear() {
    let (a, b) =
        (offering(&["memo://same"], &["day://{name}"]), offering(&["memo://same"], &["day://{name}"]));
    let (gateway, client) = both(&a, &b);
    let (uris, templates) =
        (client.list("resources", "uri"), client.list("resources/templates", "uriTemplate"));
    assert!(uris[0] != uris[1] && templates[0] != templates[1], "{uris:?} {templates:?}");
    assert_eq!(gateway.client_of("b", OLD).list("resources", "uri"), ["memo://same"]);

    for (index, server, tool) in [(0, &a, "a__work"), (1, &b, "b__work")] {
        let (uri, template) = (&uris[index], &templates[index]);
        assert_read(&client, uri, server, "memo://same");
        assert_read(&client, &template.replace("{name}", "monday"), server, "day://monday");

        client.request("resources/subscribe", json!({"uri": uri})).result();
        assert_eq!(server.next("resources/subscribe")["params"]["uri"], "memo://same");
        server.announce("notifications/resources/updated", json!({"uri": "memo://same"}));
        assert_eq!(client.next("notifications/resources/updated")["params"]["uri"], *uri);

        let about = json!({"ref": {"type": "ref/resource", "uri": template}, "argument": {"name": "name", "value": ""}});
        client.start("completion/complete", about);
        assert_eq!(server.next("completion/complete")["params"]["ref"]["uri"], "day://{name}");

        let pending = client.call(tool);
        let content = |uri: &str| {
            json!([
                {"type": "resource_link", "name": "n", "uri": uri},
                {"type": "resource", "resource": {"uri": uri, "text": "memo://same"}},
            ])
        };
        server.call().answer(json!({"content": content("memo://same")}));
        assert_eq!(pending.answer().result()["content"], content(uri));
    }
}

#[test]
fn an_apps_page_stays_a_readable_ui_uri_although_unlisted_and_in_collision() {
    let (a, b) = (offering(&[], &[]), offering(&[], &[]));
    let tool = |name, meta| json!({"name": name, "inputSchema": {"type": "object"}, "_meta": meta});
    let page = json!({"ui": {"resourceUri": "ui://page", "visibility": ["app"]}});
    a.offer("tools/list", json!({"tools": [tool("show", page.clone())]}));
    b.offer(
        "tools/list",
        json!({"tools": [tool("show", page), tool("old", json!({"ui/resourceUri": "ui://own"}))]}),
    );
    let (_gateway, client) = both(&a, &b);

    let tools = client.request("tools/list", json!({})).result();
    let meta =
        |name| &tools["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == name).unwrap()["_meta"];
    for (name, server) in [("a__show", &a), ("b__show", &b)] {
        let uri = meta(name)["ui"]["resourceUri"].as_str().unwrap();
        assert!(uri.starts_with("ui://") && meta(name)["ui"]["visibility"] == json!(["app"]), "{tools}");
        assert_read(&client, uri, server, "ui://page");
    }
    assert_eq!(meta("b__old")["ui/resourceUri"], "ui://own");
    assert_read(&client, "ui://own", &b, "ui://own");

    // An app calls tools by the names that its server gave them.
    client.call("old");
    assert_eq!(b.call()["params"]["name"], "old");
    assert_eq!(client.call("show").answer().code(), -32602);
}

#[test]
fn a_uri_from_nowhere_is_offered_to_each_server_and_then_stays_with_the_one_that_knew_it() {
    let (a, b) = (offering(&[], &[]), Server::start(Era::New, Transport::Http));
    a.refuse("resources/read", json!({"code": -32002, "message": "not here"}));
    let (gateway, _) = both(&a, &b);
    let client = gateway.capable_client(NEW);
    let pending = client.start("resources/read", json!({"uri": "job://7"}));
    b.next("resources/read")
        .answer(json!({"resultType": "input_required", "inputRequests": {"q": form("Pin?")}}));
    pending.answer().result();
    a.next("resources/read");

    client.start("resources/read", json!({"uri": "job://7", "inputResponses": {"q": filled("1234")}}));
    b.next("resources/read");
    assert!(a.all("resources/read").is_empty());
}
