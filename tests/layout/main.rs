//! Holds the rules for imports that `docs/architecture.md` gives.

mod modules;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use modules::Modules;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn product() -> Modules {
    Modules::read(&root().join("src"))
}

/// The first column of the page's table of folders, from the top.
fn documented_order() -> Vec<String> {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let table = page
        .lines()
        .skip_while(|line| !line.starts_with("| Folder"))
        .take_while(|line| line.starts_with('|'));
    table.filter_map(|line| Some(line.strip_prefix("| `")?.split_once('`')?.0.to_owned())).collect()
}

/// For each module, the siblings that it or its children import, each with one file that does.
fn imports_between_siblings(modules: &Modules) -> BTreeMap<String, BTreeMap<String, String>> {
    let mut imports = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (from, to) in modules.imports() {
        if let Some(parting) = from.iter().zip(&to).position(|(from, to)| from != to) {
            let by = format!("{} uses {}", from.join("::"), to.join("::"));
            imports.entry(from[..=parting].join("::")).or_default().insert(to[..=parting].join("::"), by);
        }
    }
    imports
}

/// The imports that are part of a circle.
fn circles(modules: &Modules) -> Vec<String> {
    let imports = imports_between_siblings(modules);
    let leads_to = |start: &String, goal: &String| {
        let (mut seen, mut open) = (BTreeSet::new(), vec![start]);
        while let Some(module) = open.pop() {
            open.extend(
                imports.get(module).into_iter().flat_map(BTreeMap::keys).filter(|next| seen.insert(*next)),
            );
        }
        seen.contains(goal)
    };
    let all = imports.iter().flat_map(|(from, used)| used.iter().map(move |(to, by)| (from, to, by)));
    all.filter(|(from, to, _)| leads_to(to, from)).map(|(.., by)| by.clone()).collect()
}

#[test]
fn folders_import_only_those_below_them() {
    let order = documented_order();
    let rank = |folder: &String| {
        order.iter().position(|it| it == folder).unwrap_or_else(|| panic!("{folder} is not in the table"))
    };
    let between_folders =
        imports_between_siblings(&product()).into_iter().filter(|(from, _)| !from.contains("::"));
    let upward: Vec<_> = between_folders
        .flat_map(|(from, used)| {
            used.into_iter().filter(move |(to, _)| rank(to) < rank(&from)).map(|(_, by)| by)
        })
        .collect();
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn no_files_import_each_other_but_a_module_and_its_children() {
    let circles = circles(&product());
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn a_circle_is_found_through_groups_and_re_exports() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("top")).unwrap();
    for (file, code) in [
        ("lib.rs", "mod top;"),
        ("top/mod.rs", "pub use self::{a::A as First, b::*};\npub struct Top;"),
        ("top/a.rs", "use super::{B, Top};\npub struct A;"),
        ("top/b.rs", "pub struct B(crate::top::First);"),
        ("top/c.rs", "use super::{Top, a::A};"),
    ] {
        fs::write(folder.path().join(file), code).unwrap();
    }
    assert_eq!(circles(&Modules::read(folder.path())), ["top::a uses top::b", "top::b uses top::a"]);
}
