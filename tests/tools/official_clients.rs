//! Whatever one definition holds, the official clients list the other servers' tools.

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::*;

const ROUNDS: usize = 12;
const TOOLS_IN_A_LIST: usize = 150;

/// Any of these can stand for any value. They are text, since a `Value` holds neither `1e400` nor half a surrogate pair.
const ODD: &[&str] = &[
    "null",
    "true",
    "false",
    "0",
    "-1",
    "1.5",
    "1e400",
    r#""""#,
    r#""text""#,
    r#""5""#,
    r#""\ud83d""#,
    "[]",
    "[1]",
    "[{}]",
    "[null]",
    r#"["a","a"]"#,
    "{}",
    r#"{"a":1}"#,
    r#"{"$id":"a"}"#,
    r#"{"$anchor":"1 2"}"#,
    r#"{"type":"x"}"#,
];

/// Values for each keyword, right and nearly right. `@` stands for a schema.
const KEYWORDS: &[(&str, &[&str])] = &[
    ("type", &[r#""string""#, r#""array""#, r#""object""#, r#"["string","null"]"#, r#""int""#, r#""any""#]),
    ("properties", &[r#"{"a":@}"#, r#"{"a":@,"b c":@}"#, r#"{"__proto__":@,"$id":@}"#]),
    (
        "$defs",
        &[r#"{"A":@}"#, r#"{"A":@,"a/b":@}"#, r##"{"A":{"$ref":"#/$defs/B"},"B":{"$ref":"#/$defs/A"}}"##],
    ),
    ("definitions", &[r#"{"A":@}"#]),
    ("components", &[r#"{"A":@}"#]),
    (
        "$ref",
        &[
            r##""#""##,
            r##""#/$defs/A""##,
            r##""#/definitions/A""##,
            r##""#/components/A""##,
            r##""#/properties/a""##,
        ],
    ),
    (
        "$ref",
        &[
            r##""#/$defs/a~1b""##,
            r##""#/%zz""##,
            r##""#/type""##,
            r##""#a""##,
            r#""a""#,
            r#""https://example.invalid/s""#,
        ],
    ),
    (
        "$id",
        &[
            r#""a""#,
            r#""https://example.invalid/s""#,
            r##""#/properties/a""##,
            r#""urn:x""#,
            r#""http://[""#,
            r#""a:""#,
        ],
    ),
    ("$anchor", &[r#""a""#, r#""1""#]),
    (
        "$schema",
        &[r#""http://json-schema.org/draft-07/schema#""#, r#""http://json-schema.org/draft-04/schema#""#],
    ),
    ("id", &[r#""a""#]),
    (
        "pattern",
        &[
            r#""^a+$""#,
            r#""(""#,
            r#""a\\-b""#,
            r#""(?i)a""#,
            r#""(?P<x>a)\\Z""#,
            r#""[\\w-.]""#,
            r#""a{""#,
            r#""\\p{X}""#,
        ],
    ),
    ("patternProperties", &[r#"{"^a":@}"#, r#"{"*":@}"#]),
    ("items", &["@", "[@,@]"]),
    ("prefixItems", &["[@]"]),
    ("additionalProperties", &["@", "false"]),
    ("propertyNames", &["@"]),
    ("anyOf", &["[@,@]"]),
    ("oneOf", &["[@]"]),
    ("allOf", &["[@]"]),
    ("not", &["@"]),
    ("if", &["@"]),
    ("then", &["@"]),
    ("dependencies", &[r#"{"a":["b"]}"#, r#"{"a":@}"#]),
    ("required", &[r#"["a"]"#, "true"]),
    ("enum", &[r#"["a",1]"#]),
    ("const", &["@"]),
    ("default", &["@"]),
    ("examples", &["[@]"]),
    ("nullable", &["true", "false"]),
    ("format", &[r#""date""#, r#""unheard""#]),
    ("formatMinimum", &[r#""2020-01-01""#]),
    ("exclusiveMinimum", &["1", "true"]),
    ("maxLength", &["3"]),
    ("$async", &["true"]),
    ("x-mcp-header", &[r#""A""#, r#""a b""#]),
    ("description", &[r#""Words.""#]),
];

/// Likewise for the members of a tool.
const MEMBERS: &[(&str, &[&str])] = &[
    ("title", &[r#""A title""#]),
    ("description", &[r#""Words.""#]),
    ("annotations", &[r#"{"readOnlyHint":true}"#, r#"{"title":?,"destructiveHint":?}"#]),
    ("execution", &[r#"{"taskSupport":"optional"}"#, r#"{"taskSupport":?}"#]),
    (
        "icons",
        &[r#"[{"src":"a"}]"#, r#"[{"src":"a","sizes":?}]"#, r#"[{"src":"a","theme":?,"mimeType":?}]"#, "[?]"],
    ),
    ("_meta", &[r#"{"ui":?}"#]),
    ("inputSchema", &["@"]),
    ("outputSchema", &["@"]),
    ("name", &[r#""rollcall__status""#, r#""a b/c""#]),
];

struct Generator(StdRng);

impl Generator {
    fn tool(&mut self, name: &str) -> String {
        let mut members = vec![format!(r#""name":"{name}""#)];
        for key in ["inputSchema", "outputSchema"] {
            let keywords = self.members(KEYWORDS, 3, 3);
            members.push(format!(
                r#""{key}":{{{}}}"#,
                [keywords, vec![r#""type":"object""#.into()]].concat().join(",")
            ));
        }
        for member in self.members(MEMBERS, 1, 2) {
            members.retain(|earlier| earlier.split(':').next() != member.split(':').next());
            members.push(member);
        }
        format!("{{{}}}", members.join(","))
    }

    fn members(&mut self, table: &[(&str, &[&str])], most: usize, depth: usize) -> Vec<String> {
        let member = |_| {
            let (key, values) = table.choose(&mut self.0).unwrap();
            let value = if self.0.random_ratio(1, 6) {
                self.odd()
            } else {
                values.choose(&mut self.0).unwrap().to_string()
            };
            let has_holes = !value.starts_with('"');
            let fill = |letter| match letter {
                '@' if has_holes && self.0.random_ratio(1, 10) => self.odd(),
                '@' if has_holes => {
                    format!("{{{}}}", self.members(KEYWORDS, depth.min(2), depth.saturating_sub(1)).join(","))
                }
                '?' if has_holes => self.odd(),
                other => other.into(),
            };
            format!(r#""{key}":{}"#, value.chars().map(fill).collect::<String>())
        };
        (0..most).map(member).collect()
    }

    fn odd(&mut self) -> String {
        match self.0.random_range(0..100) {
            0 => r#"{"not":"#.repeat(300) + "{}" + &"}".repeat(300),
            1 => "9".repeat(5000),
            _ => ODD.choose(&mut self.0).unwrap().to_string(),
        }
    }
}

fn lists_the_others_whatever_one_holds(program: &str, arguments: &[&str]) {
    let seed = std::env::var("ROLLCALL_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut generator = Generator(StdRng::seed_from_u64(seed));
    let mut list = |round| {
        let tools: Vec<_> = (0..TOOLS_IN_A_LIST).map(|n| generator.tool(&format!("r{round}_{n}"))).collect();
        format!("[{}]", tools.join(","))
    };
    let world = World::new().env("ROLLCALL_LOG", "error");
    // With no state folder, no list comes from the gateway that a client launches first to probe it.
    world.write("state", "");
    let odd = server(&world, "odd", (0..ROUNDS).map(&mut list).collect::<Vec<_>>().join("\n"));
    let good = server(&world, "good", json!([tool("plain", "A tool.")]));
    configure(&world, json!({"odd": odd, "good": good}), json!({}));

    let gateway = [&ROUNDS.to_string(), env!("CARGO_BIN_EXE_rollcall"), "serve", CONFIG];
    let lists =
        Running::spawn(world.program(program).args(arguments).args(gateway)).finish().ok().json_lines();

    assert_eq!(lists.len(), ROUNDS);
    for (round, names) in lists.iter().enumerate() {
        let names: Vec<_> = names.as_array().unwrap().iter().map(|name| name.as_str().unwrap()).collect();
        assert!(names.contains(&"good__plain"), "seed {seed}, round {round}");
        let of_this_round = names.iter().filter(|name| name.starts_with(&format!("odd__r{round}_")));
        assert!(of_this_round.count() > TOOLS_IN_A_LIST / 5, "seed {seed}, round {round}: {names:?}");
    }
}

#[test]
fn version_1_of_the_typescript_sdk() {
    lists_the_others_whatever_one_holds("node", &[&fixture("tools/client.mjs"), "old", "lister"]);
}

#[test]
fn version_2_of_the_typescript_sdk() {
    lists_the_others_whatever_one_holds("node", &[&fixture("tools/client.mjs"), "new", "lister"]);
}

#[test]
fn every_schema_for_claude_code_is_valid_draft_2020_12() {
    lists_the_others_whatever_one_holds("node", &[&fixture("tools/client.mjs"), "new", "claude-code"]);
}

#[test]
fn the_python_sdk() {
    lists_the_others_whatever_one_holds(&fixture(".venv/bin/python"), &[&fixture("tools/client.py")]);
}
