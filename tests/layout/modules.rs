//! Finds which file defines each name that another file imports.

use std::{collections::BTreeMap, fs, path::Path};

use regex::Regex;

/// A path's segments, such as `["relay", "call"]`.
type Segments = Vec<String>;

/// A crate's files, without their tests, by their paths from its root.
pub struct Modules(BTreeMap<Segments, Module>);

struct Module {
    /// Each path that it names, with the name that it binds that to. A glob binds `*`.
    paths: Vec<(String, Segments)>,
    defines: Vec<String>,
}

impl Modules {
    pub fn read(source: &Path) -> Self {
        let mut modules = Self(BTreeMap::new());
        let patterns = [
            r"\buse ([^;]+);",
            r"\b(?:crate|super)(?:::\w+)+",
            r"(?m)^(?:pub\S* )?(?:async )?(?:struct|enum|fn|type|const|static|trait) (\w+)",
        ];
        modules.add(source, Vec::new(), &patterns.map(|pattern| Regex::new(pattern).unwrap()));
        modules
    }

    /// Pairs of a module and one that it imports from.
    pub fn imports(&self) -> Vec<(Segments, Segments)> {
        let of = |(from, module): (&Segments, &Module)| -> Vec<_> {
            module
                .paths
                .iter()
                .filter_map(|(_, path)| Some((from.clone(), self.resolve(from, path)?)))
                .collect()
        };
        self.0.iter().flat_map(of).collect()
    }

    fn add(&mut self, folder: &Path, parent: Segments, patterns: &[Regex; 3]) {
        for file in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = file.file_stem().unwrap().to_str().unwrap();
            let own = if ["mod", "lib"].contains(&name) {
                parent.clone()
            } else {
                [&parent[..], &[name.into()]].concat()
            };
            if ["tests", "main"].contains(&name) {
                continue;
            } else if file.is_dir() {
                self.add(&file, own, patterns);
            } else if file.extension().is_some_and(|extension| extension == "rs") {
                self.0.insert(own, Module::parse(&fs::read_to_string(&file).unwrap(), patterns));
            }
        }
    }

    /// The module that defines what `path` means in `from`. None for another crate's.
    fn resolve(&self, from: &Segments, path: &[String]) -> Option<Segments> {
        let mut at = from.clone();
        for (index, name) in path.iter().enumerate() {
            let child = [&at[..], std::slice::from_ref(name)].concat();
            match name.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" | "*" => {}
                _ if self.0.contains_key(&child) => at = child,
                _ if index == 0 => return None,
                _ => return Some(self.definer(&at, name, &path[index + 1..]).unwrap_or(at)),
            }
        }
        Some(at)
    }

    /// Follows `name` through the imports of `module`.
    fn definer(&self, module: &Segments, name: &str, rest: &[String]) -> Option<Segments> {
        let Module { paths, defines } = self.0.get(module)?;
        if defines.iter().any(|defined| defined == name) {
            return Some(module.clone());
        }
        if let Some((_, path)) = paths.iter().find(|(bound, _)| bound == name) {
            return self.resolve(module, &[path, rest].concat());
        }
        let child = |path: &Segments| [&module[..], &path[path.len() - 2..path.len() - 1]].concat();
        let mut globs = paths.iter().filter(|(bound, _)| bound == "*").map(|(_, path)| child(path));
        globs.find_map(|child| self.exporter(child, name))
    }

    /// The module that defines `name` for a glob import of `module`.
    fn exporter(&self, module: Segments, name: &str) -> Option<Segments> {
        let defines = |(path, found): &(&Segments, &Module)| {
            path.starts_with(&module) && found.defines.iter().any(|it| it == name)
        };
        self.0.iter().find(defines).map(|(path, _)| path.clone())
    }
}

impl Module {
    fn parse(text: &str, [import, inline_path, definition]: &[Regex; 3]) -> Self {
        let text = text.split("mod tests {").next().unwrap();
        let code =
            text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
        let mut paths = Vec::new();
        for tree in import.captures_iter(&code) {
            expand(&tree[1], &mut paths);
        }
        let rest = import.replace_all(&code, "").replace("pub(in crate", "");
        let inline =
            inline_path.find_iter(&rest).map(|path| path.as_str().split("::").map(String::from).collect());
        paths.extend(inline.map(|path| (String::new(), path)));
        Self { paths, defines: definition.captures_iter(&rest).map(|found| found[1].into()).collect() }
    }
}

/// Adds each path of a tree such as `a::{b, c::d as e}`.
fn expand(tree: &str, paths: &mut Vec<(String, Segments)>) {
    let mut prefixes = vec![String::new()];
    for piece in tree.split_inclusive(['{', '}', ',']).chain([","]) {
        let path =
            prefixes.last().cloned().unwrap_or_default() + piece.trim_end_matches(['{', '}', ',']).trim();
        if piece.ends_with('{') {
            prefixes.push(path);
            continue;
        }
        if !path.is_empty() && !path.ends_with("::") {
            let (path, alias) =
                path.split_once(" as ").map_or((&*path, None), |(path, alias)| (path, Some(alias)));
            let segments: Segments = path.trim_end_matches("::self").split("::").map(String::from).collect();
            paths.push((alias.unwrap_or(segments.last().unwrap()).into(), segments));
        }
        if piece.ends_with('}') {
            prefixes.pop();
        }
    }
}
