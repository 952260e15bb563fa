//! Where in a file the servers stand, and what to say when they stand somewhere else.

use std::path::Path;

use super::{
    entry::is_server,
    file::ConfigFile,
    spelling::{is_remark, nearest},
    tree::{Flaw, Node, Value},
};
use crate::{
    agents::{
        GENERIC, GENERIC_YAML, Syntax,
        clients::{CLAUDE_DESKTOP, CONTINUE},
    },
    os::host::Host,
};

const MAX_SERVERS: usize = 10_000;

/// Top-level keys that may stand in a file with no servers, or beside unwrapped ones.
const META: &[&str] = &["$schema", "rollcall", "inputs"];
/// Keys that hold MCP servers in any file, however broken those are.
const UNMISTAKABLE: &[&str] = &["mcpServers", "mcp_servers", "context_servers"];
/// Goose's types of extension that are no MCP server.
const BUILT_IN: &[&str] = &["builtin", "platform", "frontend", "inline_python"];

/// A server's entry.
pub struct Slot<'a> {
    pub name: String,
    /// The path to it in the file.
    pub keys: Vec<String>,
    pub node: &'a Node,
    /// The project that `~/.claude.json` keeps it for.
    pub project: Option<&'a Path>,
    /// Why the file's client does not see it.
    pub unseen: Option<String>,
}

#[derive(Default)]
pub struct Located<'a> {
    pub slots: Vec<Slot<'a>>,
    pub warnings: Vec<Flaw>,
}

/// The entries of `file`. One that the user `named` is expected to have some.
pub fn locate<'a>(file: &'a ConfigFile, host: &Host, named: bool) -> Result<Located<'a>, Flaw> {
    let (root, dialect) = (&file.root, file.dialect);
    // An editor that saves in two steps leaves a blank file for a moment, which must not empty a roster.
    let is_blank = file.text.trim().is_empty() && (is_dedicated(file) || dialect.syntax == Syntax::Json);
    match root.value {
        _ if is_blank => return Err(root.flaw("the file is empty")),
        Value::Null if is_dedicated(file) => return Err(root.flaw("the file holds no value")),
        Value::Map(_) | Value::Null => {}
        _ => return Err(root.flaw(format!("this is no MCP config: it holds {}, not an object", root.kind()))),
    }
    let mut located = Located::default();
    let own = own_tables(file)?;
    let foreign = foreign_tables(file, &own);
    for (path, table) in &own {
        let is_wrong_shape = table.list().is_some() && !dialect.is_generic() && *dialect != CONTINUE.dialect;
        let unseen = || format!("{dialect} expects \"{}\" to be an object, not a list", path.join("."));
        located.add(path, table, None, is_wrong_shape.then(unseen));
    }
    for (path, table) in &foreign {
        let unseen = format!("the servers under \"{}\" are not seen: {}", path.join("."), where_to(file));
        if own.is_empty() {
            located.add(path, table, None, Some(unseen));
        } else {
            located.warnings.push(table.flaw(unseen));
        }
    }
    if file.absolute.ends_with(".claude.json") {
        located.add_projects(file, host, named);
    }

    let is_bare = own.iter().any(|(path, _)| path.is_empty());
    let is_read = |key: &str| is_bare || own.iter().chain(&foreign).any(|(path, _)| path[0] == key);
    let mut strays =
        root.members().into_iter().filter(|(key, _)| !is_read(key)).filter_map(|it| stray(file, it));
    let ignored = root.hidden_members().into_iter().filter(|(key, _)| !is_bare && is_read(key));
    located
        .warnings
        .extend(ignored.map(|(key, node)| node.flaw(format!("a later \"{key}\" replaces this one"))));
    if own.is_empty() && located.slots.is_empty() {
        if let Some(flaw) = strays.next().or_else(|| no_config(file)) {
            return Err(flaw);
        }
        if named && !is_dedicated(file) {
            located.warnings.push(root.flaw(format!("there are no servers here; {}", where_to(file))));
        }
    }
    located.warnings.extend(strays);
    match located.slots.get(MAX_SERVERS) {
        Some(slot) => Err(slot.node.flaw(format!("a file may have {MAX_SERVERS} servers, and no more"))),
        None => Ok(located),
    }
}

impl<'a> Located<'a> {
    fn add(&mut self, path: &[&str], table: &'a Node, project: Option<&'a Path>, unseen: Option<String>) {
        let hidden = table.hidden_members().into_iter().filter(|(_, node)| node.is_map());
        self.warnings
            .extend(hidden.map(|(name, node)| node.flaw(format!("a later \"{name}\" replaces this one"))));
        for (index, (name, node)) in entries(table).into_iter().enumerate() {
            let is_remark = is_remark(&name) && !node.is_map();
            let is_setting = match path {
                [] => META.contains(&name.as_str()),
                ["mcp"] => matches!(name.as_str(), "servers" | "timeout" | "inputs"),
                _ => false,
            };
            if is_server(node) || !(is_remark || is_setting || is_defined_elsewhere(path, node)) {
                let own_key = if table.is_map() { name.clone() } else { index.to_string() };
                let holder =
                    project.into_iter().flat_map(|it| ["projects".to_owned(), it.display().to_string()]);
                let keys = holder.chain(path.iter().map(|&key| key.to_owned())).chain([own_key]).collect();
                self.slots.push(Slot { name, keys, node, project, unseen: unseen.clone() });
            } else if !is_remark && !is_setting && !is_built_in(node) {
                let warning = format!("\"{name}\" is left out: its client alone knows how to start it");
                self.warnings.push(node.flaw(warning));
            }
        }
    }

    /// Claude Code's servers for the project that rollcall runs in.
    fn add_projects(&mut self, file: &'a ConfigFile, host: &Host, named: bool) {
        let projects = match current_project(&file.root, host) {
            Some(project) => vec![project],
            // Whoever names the file from elsewhere would be shown nothing at all.
            None if named && self.slots.is_empty() => projects(&file.root),
            None => Vec::new(),
        };
        for (folder, project) in projects {
            if let Some(table) = project.get("mcpServers") {
                self.add(&["mcpServers"], table, Some(folder), None);
            }
        }
    }
}

fn projects(root: &Node) -> Vec<(&Path, &Node)> {
    let members = root.get("projects").map(Node::members).unwrap_or_default();
    members.into_iter().map(|(folder, project)| (Path::new(folder), project)).collect()
}

/// The entry in `~/.claude.json` for the repository, which its worktrees share, else for the working directory.
pub fn current_project<'a>(root: &'a Node, host: &Host) -> Option<(&'a Path, &'a Node)> {
    let projects = projects(root);
    let entry = |wanted: &Path| projects.iter().copied().find(|(folder, _)| *folder == wanted);
    host.main_worktree().and_then(|root| entry(&root)).or_else(|| entry(&host.cwd))
}

type Table<'a> = (&'static [&'static str], &'a Node);

/// The tables that the file's client reads.
fn own_tables(file: &ConfigFile) -> Result<Vec<Table<'_>>, Flaw> {
    let mut tables = Vec::new();
    for &path in file.dialect.tables {
        let Some(table) = file.root.descend(path) else { continue };
        let is_container = table.is_map() || table.list().is_some();
        let counts = match path {
            [] => {
                let are_objects =
                    || table.members().iter().all(|(key, it)| it.is_map() || META.contains(key));
                tables.is_empty() && holds_servers(table) && are_objects()
            }
            // Many files have a `servers` or an `mcp` that means something else.
            _ if file.dialect.is_generic() && !UNMISTAKABLE.contains(&path[0]) => {
                holds_servers(table) || table.is_map() && table.members().is_empty()
            }
            _ if !is_container => return Err(table.must_be(&path.join("."), "an object of servers by name")),
            ["mcp", "servers"] => !is_server(table),
            _ if is_server(table) && !holds_servers(table) => {
                let key = path.join(".");
                return Err(table
                    .flaw(format!("the server in \"{key}\" has no name: \"{key}\": {{\"NAME\": {{…}}}}")));
            }
            _ => true,
        };
        if counts {
            tables.push((path, table));
        }
    }
    Ok(tables)
}

/// The tables that only other clients read.
fn foreign_tables<'a>(file: &'a ConfigFile, own: &[Table]) -> Vec<Table<'a>> {
    let known = if file.dialect.syntax == Syntax::Json { GENERIC.tables } else { GENERIC_YAML.tables };
    let foreign = known.iter().filter(|path| !path.is_empty() && own.iter().all(|(own, _)| own != *path));
    foreign
        .filter_map(|&path| Some((path, file.root.descend(path).filter(|it| holds_servers(it))?)))
        .collect()
}

/// A table's entries by name: a map's members, or a list's items.
fn entries(table: &Node) -> Vec<(String, &Node)> {
    let Some(items) = table.list() else {
        return table.members().into_iter().map(|(name, node)| (name.to_owned(), node)).collect();
    };
    let name =
        |item: &Node| ["name", "id", "uses"].iter().find_map(|key| Some(item.get(key)?.scalar()?.to_owned()));
    items
        .iter()
        .zip(1..)
        .map(|(item, number)| (name(item).unwrap_or_else(|| format!("server-{number}")), item))
        .collect()
}

fn holds_servers(table: &Node) -> bool {
    match table.list() {
        Some(items) => items.iter().any(|item| is_server(item) && item.get("name").is_some()),
        None => table.members().into_iter().any(|(_, node)| is_server(node)),
    }
}

fn is_built_in(entry: &Node) -> bool {
    entry.get("type").and_then(Node::text).is_some_and(|kind| BUILT_IN.contains(&kind))
}

/// Whether an entry without a command or URL only sets up a server from an extension, a hub or another file.
fn is_defined_elsewhere(path: &[&str], entry: &Node) -> bool {
    match path {
        ["context_servers"] => {
            entry.get("settings").is_some() || entry.get("source").and_then(Node::text) == Some("extension")
        }
        ["mcp", ..] => matches!(entry.members()[..], [("enabled" | "disabled", _)]),
        _ => is_built_in(entry) || entry.get("uses").is_some(),
    }
}

/// Whether the file is for servers alone. A client's settings may well have none, and hold look-alikes.
fn is_dedicated(file: &ConfigFile) -> bool {
    file.dialect.is_generic()
        || file.absolute.file_name().is_some_and(|name| name.to_string_lossy().contains("mcp"))
}

fn where_to(file: &ConfigFile) -> String {
    match file.dialect.tables.iter().find(|path| path.len() == 1) {
        Some(path) => format!("{} reads servers under \"{}\"", file.dialect, path[0]),
        None if file.dialect.id == CLAUDE_DESKTOP.dialect.id => {
            format!(
                "{} reads only the file of this name in its package, under AppData\\Local\\Packages",
                file.dialect
            )
        }
        None => format!(
            "{} reads servers from .mcp.json and ~/.claude.json, and not from its settings",
            file.dialect
        ),
    }
}

/// What to say of a top-level member that is not read and seems to be meant for servers.
fn stray(file: &ConfigFile, (key, node): (&str, &Node)) -> Option<Flaw> {
    let is_misspelt = key != "mcpServers" && nearest(key, ["mcpServers", "context_servers"]).is_some();
    let what = if is_misspelt && !node.members().is_empty() || is_dedicated(file) && holds_servers(node) {
        format!("the servers are under a wrong key, \"{key}\"")
    } else if !is_dedicated(file) {
        return None;
    } else if is_server(node) && node.get("command").is_some() {
        format!("the server \"{key}\" stands at the top level")
    } else {
        node.get("mcpServers").filter(|table| holds_servers(table))?;
        format!("the servers under \"{key}.mcpServers\" are not read")
    };
    Some(node.flaw(format!("{what}; {}", where_to(file))))
}

/// What to say of a file for servers that has other things and no table.
fn no_config(file: &ConfigFile) -> Option<Flaw> {
    let is_foreign =
        |(key, _): &(&str, &Node)| !META.contains(key) && !file.dialect.tables.contains(&&[*key][..]);
    let (key, _) = file.root.members().into_iter().find(is_foreign).filter(|_| is_dedicated(file))?;
    Some(file.root.flaw(match is_server(&file.root) && file.root.get("command").is_some() {
        true => format!("this is one server's entry, with no name; {}", where_to(file)),
        false => format!("this is no MCP config: it begins with \"{key}\", and {}", where_to(file)),
    }))
}
