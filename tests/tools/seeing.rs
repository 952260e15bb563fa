//! `rollcall tools`, and the reason that a call to a tool that is not offered gets.

use crate::*;

fn crm(world: &World) -> Value {
    let find = json!({
        "name": "find_contact", "description": "Finds a contact.\nThe best match comes first.",
        "annotations": {"readOnlyHint": true},
        "inputSchema": {"type": "object", "required": ["query"], "properties": {
            "query": {"type": "string", "description": "A name or an address."},
            "order": {"enum": ["new", "old"], "default": "new"},
            "within": {"type": "array", "items": {"type": "object", "properties": {"team": {"type": ["string", "null"]}}}},
        }},
    });
    let broken = json!({"name": "broken", "inputSchema": {"type": "string"}});
    server(world, "crm", json!([find, tool("purge", "Deletes \u{1b}[31mall."), broken]))
}

#[test]
fn each_tool_has_its_cost_or_its_reason() {
    let world = World::new();
    world.servers(json!({"crm": with(crm(&world), json!({"excludeTools": ["pur*"]}))}));
    let place = format!("(mcp.json:{})", line_of(&world, CONFIG, "pur*"));

    let table = world.run(&["tools", CONFIG]).ok().stdout.replace(&place, "(PLACE)");
    insta::assert_snapshot!(table, @r#"
    ✓ crm__find_contact   101 tokens  Finds a contact. The best match comes first.
    ✗ crm__purge            filtered  "excludeTools" has "pur*" (PLACE)
    ✗ crm__broken           withheld  the type of inputSchema is not "object"
    1 of 3 tools offered, about 101 tokens
    "#);
    let purge = named(&world.run(&["tools", CONFIG, "--json"]).ok().json()["tools"], "crm__purge");
    assert_eq!(
        [&purge["server"], &purge["state"], &purge["definition"]["name"]],
        ["crm", "filtered", "crm__purge"]
    );

    insta::assert_snapshot!(world.run(&["tools", CONFIG, "--tool", "find*"]).ok().stdout, @r#"
    crm__find_contact  offered, read-only, 101 tokens

    Finds a contact.
    The best match comes first.

    Parameters
      order   "new" | "old"     (default "new")
      query   string, required  A name or an address.
      within  array of object
        team  string | null
    "#);
    assert!(!world.run(&["tools", CONFIG, "--tool", "purge"]).ok().stdout.contains('\u{1b}'));
    let found = world.run(&["tools", CONFIG, "--search", "looking for contacts", "--json"]).ok().json();
    assert_eq!(found["tools"].as_array().unwrap().len(), 1);
}

#[test]
fn a_call_gets_the_same_reason_or_the_right_spelling() {
    let world = World::new();
    world.servers(json!({"crm": with(crm(&world), json!({"excludeTools": ["crm__purge", "prune"]}))}));
    let tools = world.run(&["tools", CONFIG, "--json"]).ok().json()["tools"].clone();
    let (_gateway, client) = world.serve_stdio(Era::Old);

    for name in ["crm__purge", "crm__broken"] {
        let reason = named(&tools, name)["reason"].as_str().unwrap().to_owned();
        assert_mentions(&text_of(&client.call(name, json!({}))), &[name, &reason]);
        assert_mentions(&world.run(&["call", CONFIG, name]).stderr, &[&reason]);
    }
    assert_mentions(&text_of(&client.call("purge", json!({}))), &["filtered"]);
    for near in ["crm__find_contacts", "crm_findContact", "sales__find_contact"] {
        assert_mentions(&text_of(&client.call(near, json!({}))), &["did you mean crm__find_contact?"]);
        assert_mentions(&world.run(&["call", CONFIG, near]).stderr, &["did you mean crm__find_contact?"]);
    }
    assert_eq!(calls(&world, "crm"), [] as [Value; 0]);
    assert_mentions(&world.report("crm")["warnings"].to_string(), &["prune", "matches none of its tools"]);
}

#[test]
fn a_dropped_tool_is_remembered_and_named_in_events_and_the_trace() {
    let world = World::new();
    let notes = server(&world, "notes", json!([tool("stays", "A."), tool("goes", "B.")]));
    configure(&world, json!({"notes": notes}), json!({}));
    let (gateway, client) = world.serve_stdio(Era::Old);
    assert_eq!(client.tools(), ["notes__stays", "notes__goes"]);

    offer(&world, "notes", json!([tool("stays", "Changed."), tool("comes", "C.")]));
    assert_eq!(relisted(&client), ["notes__stays", "notes__comes"]);

    assert_mentions(&text_of(&client.call("notes__goes", json!({}))), &["removed", "stopped listing it"]);
    assert_eq!(
        named(&world.run(&["tools", "--json"]).ok().json()["tools"], "notes__goes")["state"],
        "removed"
    );
    assert_mentions(&world.events().stdout.wait_for("\"removed\":[\""), &["goes", "comes", "stays"]);
    gateway.stderr.wait_for("goes");
    assert_mentions(&world.run(&["trace", "--json"]).ok().stdout, &["notes__goes", "notes__comes"]);

    offer(&world, "notes", json!([tool("goes", "B.")]));
    assert_eq!(relisted(&client), ["notes__goes"]);
    assert_eq!(
        named(&world.run(&["tools", "--json"]).ok().json()["tools"], "notes__goes")["state"],
        "offered"
    );
}

#[test]
fn names_are_unique_although_hashes_collide() {
    let name = |number: u32| format!("{}{number}", "long_".repeat(10));
    let mut seen = std::collections::HashMap::new();
    let hash = |number| xxhash_rust::xxh3::xxh3_64(format!("a\0{}", name(number)).as_bytes()) as u32;
    let (first, second) =
        (0..).find_map(|number| Some((seen.insert(hash(number), number)?, number))).unwrap();
    let world = World::new();
    let tools = json!([tool(&name(first), ""), tool(&name(second), "")]);
    configure(&world, json!({"a": server(&world, "a", tools)}), json!({}));
    let (_gateway, client) = world.serve_stdio(Era::Old);

    for tool in client.tools() {
        client.call(&tool, json!({}));
    }

    let called: Vec<_> = calls(&world, "a").iter().map(|call| call["name"].clone()).collect();
    assert_eq!(called, [name(first), name(second)]);
}
