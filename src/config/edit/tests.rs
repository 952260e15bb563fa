use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::config::Syntax::{self, Json, Toml, Yaml};

/// Each has an entry at `s.a`, with a list in `args` and a map in `env`.
const SAMPLES: &[(Syntax, &str)] = &[
    (Json, r#"{"s":{"a":{"command":"x","args":["1","2"],"env":{"K":"v"}},"b":{}}}"#),
    (Json, r#"{ "s": { "a": { "command": "x", "args": [ ], "env": { /* none */ } } } }"#),
    (
        Json,
        "{\"s\": {\"a\": {\r\n\t\"args\": [ // é\r\n\t\t\"1\", // one\n\t\t2 // two\r\n\t],\r\n\t\"env\": {\r\n\t\t\"K\": \"v\", /* k */\r\n\t},\r\n\t\"command\": \"\\u0078\" // x\r\n}}}",
    ),
    (Toml, "[s.a]\ncommand = 'x' # x\r\nargs = [ # none\n]\n\n[s.a.env] # mine\nK = \"v\""),
    (
        Toml,
        "[s.a]\n  env.K = 'v'\n  command = \"x\"\n  args = [\n    '1',\n    # two\n    \"2\",\n  ]\n[s.b]\n",
    ),
    (Toml, "s = { a = { command = \"x\", args = [\"1\"], env = {} } }\n"),
    (
        Yaml,
        "# é\ns:\n  a:\n    command: x # x\n    args:\n    - '1' # one\n    - \"2\"   # two\n    env:\n      K: v\n  b: {}\n",
    ),
    (Yaml, "s:\r\n  a:\r\n    env: {K: v}\r\n    args: [ '1', two ]\r\n    command: 'x'"),
];

fn keys(path: &str) -> Vec<String> {
    path.split('.').map(str::to_owned).collect()
}

fn edited(
    syntax: Syntax,
    text: &str,
    at: &str,
    edit: impl FnOnce(&mut EntryEditor) -> Result<(), String>,
) -> Result<String, String> {
    let mut document = Document::parse(syntax, text.to_owned()).unwrap();
    EntryEditor::change(&mut document, &keys(at), edit).map(|()| document.text().to_owned())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_added_reads_back_and_can_be_taken_out_to_the_byte(
        (syntax, text) in prop::sample::select(SAMPLES),
        added in prop::collection::vec("[ -~é\n\t\u{7f}]{0,8}", 1..4),
        place in 0..3usize,
    ) {
        let mut document = Document::parse(syntax, text.to_owned()).unwrap();
        let at = keys("s.a");
        let old = EntryEditor::new(&mut document, &at).words().unwrap();
        let place = place.min(old.len());
        let added: Vec<_> = added.iter().map(|word| format!("{word}+")).collect();
        let new = [&old[..place], &added, &old[place..]].concat();
        EntryEditor::change(&mut document, &at, |entry| {
            entry.set_words(&new)?;
            entry.set_in(&entry.env_keys(), "NEW", added[0].clone().into())?;
            entry.document.set(&entry.at("cwd"), &"here".into())
        }).unwrap();

        let mut document = Document::parse(syntax, document.text().to_owned()).unwrap();
        EntryEditor::change(&mut document, &at, |entry| {
            assert_eq!((entry.words()?, entry.variable("NEW")), (new, Some(added[0].clone())));
            entry.document.remove(&entry.at("cwd"))?;
            entry.document.remove(&join(&entry.env_keys(), "NEW"))?;
            entry.set_words(&old)
        }).unwrap();
        prop_assert_eq!(document.text(), text);
    }
}

#[test]
fn an_item_of_a_yaml_list_gets_members_under_its_dash() {
    let text = "s:\n  - command: x\n  - command: y\n";
    let added = edited(Yaml, text, "s.0", |entry| entry.set_words(&["x".into(), "-v".into()]));
    assert_eq!(added.unwrap(), "s:\n  - command: x\n    args: [\"-v\"]\n  - command: y\n");
}

#[test]
fn yaml_keeps_a_list_or_map_that_is_empty_or_null() {
    let text = "a:\n  command: x\n  args:\n    - gone\n  env:\n  cwd: here\n";
    let changed = edited(Yaml, text, "a", |entry| {
        entry.set_words(&["x".into()])?;
        entry.set_in(&entry.env_keys(), "K", "1".into())
    });
    assert_eq!(changed.unwrap(), "a:\n  command: x\n  args: []\n  env: {K: \"1\"}\n  cwd: here\n");
}

#[test]
fn what_other_entries_share_is_not_changed() {
    let text = "a: &base\n  command: x\n  env: {K: v}\nb:\n  <<: *base\n  command: y\n";
    let set = |entry: &mut EntryEditor| entry.set_in(&entry.env_keys(), "N", "1".into());
    assert!(edited(Yaml, text, "a", set).unwrap_err().contains("anchor"));
    assert!(edited(Yaml, text, "b", set).unwrap_err().contains("cannot change safely"));
}

#[test]
fn a_change_that_fails_halfway_leaves_nothing_behind() {
    let text = "[a]\ncommand = 'x'\nh.A = '1'\nh.B = '2'\n";
    let mut document = Document::parse(Toml, text.to_owned()).unwrap();
    let outcome = EntryEditor::change(&mut document, &keys("a"), |entry| {
        entry.set_words(&["y".into()])?;
        entry.document.rename(&entry.at("h"), "env")
    });
    assert!(outcome.is_err());
    assert_eq!(document.text(), text);
}
