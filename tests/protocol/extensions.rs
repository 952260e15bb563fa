//! What the merged gateway advertises of its servers' extensions, it serves.

use serde_json::{Value, json};

use crate::{peers::*, rig::*};

const SKILLS: &str = "io.modelcontextprotocol/skills";

fn with_extensions(extensions: Value) -> Server {
    let server = Server::start(Era::New, Transport::Http);
    server.offer("capabilities", json!({"tools": {}, "resources": {}, "extensions": extensions}));
    server
}

fn skill(name: &str) -> Value {
    let uri = format!("skill://{name}/SKILL.md");
    let files = json!([{"uri": uri, "digest": "sha256:00", "size": 1}]);
    json!({"uri": uri, "frontmatter": {"name": name, "description": "A skill."}, "resources": files})
}

#[test]
fn skills_are_listed_together_and_each_leads_back_to_its_server() {
    let a = with_extensions(json!({SKILLS: {"directoryRead": true}}));
    let b = with_extensions(json!({SKILLS: {}}));
    let gateway = Rig::new(json!({"a": a.entry(), "b": b.entry()}), json!({}));
    let client = gateway.client(NEW);
    assert_eq!(client.opening["capabilities"]["extensions"][SKILLS], json!({}));

    let pending = client.start("skills/list", json!({}));
    a.next("skills/list").answer(json!({"skills": [skill("review")], "nextCursor": "more"}));
    a.next("skills/list").answer(json!({"skills": [skill("deploy")]}));
    b.next("skills/list").answer(json!({"skills": [skill("review")]}));
    let skills = pending.answer().result()["skills"].clone();
    assert_eq!((&skills[0], &skills[1]), (&skill("review"), &skill("deploy")));
    let marked = &skills[2]["uri"];
    assert_eq!(
        (marked, &skills[2]["resources"][0]["uri"]),
        (&json!("via-b+skill://review/SKILL.md"), marked)
    );

    let pending = client.start("skills/get", json!({"uri": marked}));
    let asked = b.next("skills/get");
    assert_eq!(asked["params"]["uri"], "skill://review/SKILL.md");
    asked.answer(json!({"skill": skill("review")}));
    assert_eq!(&pending.answer().result()["skill"]["uri"], marked);

    let _reading = client.start("resources/read", json!({"uri": marked}));
    assert_eq!(b.next("resources/read")["params"]["uri"], "skill://review/SKILL.md");
}

#[test]
fn another_extension_is_served_if_one_server_has_it_and_is_not_advertised_if_several_have() {
    let a = with_extensions(json!({"example.com/notes": {}, "example.com/both": {}}));
    let b = with_extensions(json!({"example.com/maps": {}, "example.com/both": {}}));
    let gateway = Rig::new(json!({"a": a.entry(), "b": b.entry()}), json!({}));
    let client = gateway.client(NEW);
    let advertised = &client.opening["capabilities"]["extensions"];
    assert_eq!(advertised, &json!({"example.com/notes": {}, "example.com/maps": {}}));
    let pending = client.start("maps/find", json!({}));
    b.next("maps/find").answer(json!({"found": 1}));
    assert_eq!(pending.answer().result()["found"], 1);
}
