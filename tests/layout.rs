//! Holds the order of imports that `docs/architecture.md` gives.

use std::{
    fs,
    path::{Path, PathBuf},
};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The first column of the page's table, from the top.
fn documented_order() -> Vec<String> {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    page.lines().filter_map(|line| Some(line.strip_prefix("| `")?.split_once('`')?.0.to_owned())).collect()
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// The folders that code names after `crate::`, alone or in a group.
fn imports(source: &str) -> Vec<String> {
    let code: String = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let first_word = |path: &str| path.trim().chars().take_while(|letter| letter.is_alphanumeric()).collect();
    let mut folders = Vec::new();
    for path in code.split("crate::").skip(1) {
        let Some(group) = path.strip_prefix('{') else {
            folders.push(first_word(path));
            continue;
        };
        folders.push(first_word(group));
        let mut depth = 0;
        for (at, letter) in group.char_indices() {
            match (letter, depth) {
                ('}', 0) => break,
                ('}', _) => depth -= 1,
                ('{', _) => depth += 1,
                (',', 0) => folders.push(first_word(&group[at + 1..])),
                _ => {}
            }
        }
    }
    folders
}

#[test]
fn grouped_imports_are_read() {
    assert_eq!(imports("use crate::{a::{b, c}, d::e};\nlet x = crate::f::g();"), ["a", "d", "f"]);
}

#[test]
fn imports_point_down() {
    let order = documented_order();
    let folders = fs::read_dir(root().join("src")).unwrap().map(|entry| entry.unwrap().path());
    for folder in folders.filter(|path| path.is_dir()) {
        let rank = order.iter().position(|name| folder.ends_with(name));
        let above = &order[..rank.unwrap_or_else(|| panic!("{} is not in the table", folder.display()))];
        for file in sources(&folder) {
            let upward =
                imports(&fs::read_to_string(&file).unwrap()).into_iter().find(|name| above.contains(name));
            assert_eq!(upward, None, "{} imports from above", file.display());
        }
    }
}
