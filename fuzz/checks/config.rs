//! Config files in each syntax and dialect, read and edited. The first line of an input is the file's name.

use strum::VariantArray;

use super::{assert_is_one_line, first_line, with_file};
use crate::{
    agents::{Dialect, Form},
    config::{
        Host, Loader,
        edit::{Document, Keys, Part, Value, join},
        parse::{env_file, references},
    },
};

/// One for each dialect that reads entries in a way of its own.
const FILES: [&str; 12] = [
    "servers.json",
    "servers.toml",
    "servers.yaml",
    ".claude.json",
    ".mcp.json",
    ".codex/config.toml",
    ".cursor/mcp.json",
    ".vscode/mcp.json",
    ".gemini/settings.json",
    "opencode.json",
    ".config/goose/config.yaml",
    ".continue/config.yaml",
];

type Edit<'a> = dyn Fn(&mut Document, &Keys) -> Result<(), String> + 'a;

fn file_of(input: &[u8]) -> (&'static str, &[u8]) {
    let (name, text) = first_line(input);
    (FILES.into_iter().find(|file| *file == name).unwrap_or(FILES[0]), text)
}

/// A preview runs no `${command:…}`. An entry may name its own file as its `envFile`.
pub fn read(input: &[u8]) {
    let (name, text) = file_of(input);
    with_file(name, text, |path| {
        let folder = path.ancestors().nth(name.split('/').count()).expect("the file is in a folder");
        let env = [("SET".into(), "a value".into())].into();
        let host = Host { env, home: Some(folder.into()), cwd: folder.into() };
        let Ok(loader) = Loader::of(&[path.into()], &host) else { return };
        let roster = loader.preview();
        roster.warnings.iter().for_each(|warning| assert_is_one_line(warning));
        for failure in roster.servers.iter().filter_map(|server| server.target.as_ref().err()) {
            assert_is_one_line(&failure.message);
            assert_is_one_line(&failure.hint);
        }
    });
}

/// Makes each kind of edit at the first places in the file. One that is refused must change nothing.
pub fn edit(input: &[u8]) {
    let (name, text) = file_of(input);
    let syntax = Dialect::of(name.as_ref()).syntax;
    let Ok(document) = Document::parse(syntax, String::from_utf8_lossy(text).into()) else { return };
    let value = Value::map([("args", Value::List(vec!["it's: \"a\" #".into(), Value::number(2)]))]);
    let mut places = Vec::new();
    list_places(document.get(&[]).expect("there is a root"), &[], &mut places);
    for keys in places.iter().take(12) {
        let edits: [&Edit<'_>; 6] = [
            &|draft, root| draft.set(&[root, &keys[1..]].concat(), &"é\n".into()),
            &|draft, root| draft.set(&[root, &keys[1..]].concat(), &value),
            &|draft, root| draft.insert(&[root, &keys[1..]].concat(), 0, None, &value),
            &|draft, root| draft.insert(&[root, &keys[1..]].concat(), 0, Some("new key"), &value),
            &|draft, root| draft.rename(&[root, &keys[1..]].concat(), "other key"),
            &|draft, root| draft.remove(&[root, &keys[1..]].concat()),
        ];
        for edit in edits {
            let mut edited = document.clone();
            match edited.change(&keys[..1], edit) {
                Ok(()) => {
                    drop(Document::parse(syntax, edited.text().into()).expect("the edited text is sound"))
                }
                Err(_) => assert_eq!(edited.text(), document.text()),
            }
        }
    }
}

/// The input is a string with references in it, an `envFile`, and the value of a variable in one.
pub fn variables(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    for &form in Form::VARIANTS {
        let Some((before, reference, after)) = references::split(&text, &[form]) else { continue };
        assert_eq!([before, reference.spelling, after].concat(), text);
        let (_, alone, _) =
            references::split(reference.spelling, &[form]).expect("it is a reference by itself");
        assert_eq!((alone.name, alone.default), (reference.name, reference.default));
    }

    assert!(env_file::assignments(&text).iter().all(|(name, _)| !name.contains(['=', '\r', '\n'])));
    let value = text.replace(['\'', '\r'], "");
    let read = env_file::assignments(&format!("export A='{value}' # a note\nB=b"));
    assert_eq!(read, [("A".into(), value), ("B".into(), "b".into())]);
}

fn list_places(part: &Part, keys: &Keys, places: &mut Vec<Vec<String>>) {
    for (index, child) in part.children().iter().enumerate() {
        let keys = child.name().map_or_else(|| join(keys, index), |name| join(keys, name));
        list_places(child, &keys, places);
        places.push(keys);
    }
}
