//! Working out each file's new text. Every file is planned before any is written.

use std::{env, fs, io, path::PathBuf};

use jsonc_parser::cst::CstRootNode;

use super::{
    client::{Client, HookFile},
    fields::{Fields, Visit},
    hooks, json,
    memory::Memory,
    toml,
    wrapping::Wrapper,
};
use crate::{
    cli::Error,
    config::{ConfigError, ConfigFile, Dialect, Host, JSONC, Syntax, Written},
    state::{self, StateDir, naming},
};

const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Clone, Copy)]
pub enum Direction {
    Install { remote: bool, hooks: bool },
    Uninstall,
}

pub enum Change {
    Entry { name: String, before: Box<Written>, after: Box<Written> },
    HooksAdded { events: String, command: String },
    HooksRemoved { events: String, command: String },
    Left { what: String, why: String },
}

/// What is to become of one file.
pub struct Plan {
    pub path: PathBuf,
    pub changes: Vec<Change>,
    /// None if the file is to go, since `install` created it and nothing else is in it.
    text: Option<String>,
    memory: Memory,
}

/// What to do in one file.
struct Job<'a> {
    path: PathBuf,
    /// The dialect to wrap servers in; none if the file is for hooks alone.
    servers: Option<&'static Dialect>,
    hooks: Option<&'a HookFile>,
    program: &'a str,
    direction: Direction,
}

pub fn for_client(
    client: Client,
    direction: Direction,
    project: bool,
    host: &Host,
) -> Result<Vec<Plan>, Error> {
    let dialect = client.dialect();
    let (absolute, portable) = own_names()?;
    let wants_hooks = !matches!(direction, Direction::Install { hooks: false, .. });
    let hook_file = client.hook_file(host).filter(|_| wants_hooks);
    let users = dialect.user_files(host);
    let hooks_alone = hook_file.iter().map(|file| &file.path).filter(|path| !users.contains(path));

    let mut plans = Vec::new();
    for path in users.iter().chain(hooks_alone) {
        let servers = users.contains(path).then_some(dialect);
        let hooks = hook_file.as_ref().filter(|file| file.path == *path);
        plans.push(Job { path: path.clone(), servers, hooks, program: &absolute, direction }.plan(host)?);
    }
    let is_users =
        |path: &PathBuf| users.iter().any(|user| fs::canonicalize(user).ok() == fs::canonicalize(path).ok());
    for path in host.project_folders().flat_map(|it| dialect.project_files(it)).filter(|it| !is_users(it)) {
        match (Job { path, servers: Some(dialect), hooks: None, program: &portable, direction }).plan(host) {
            planned if project => plans.push(planned?),
            Ok(plan) if plan.changes_file() => {
                let why = "it is the project's, and may be shared (--project changes it)".to_owned();
                plans.push(Plan { changes: vec![Change::Left { what: "this file".into(), why }], ..plan });
            }
            // Nobody asked about this file, and `open` reports what is wrong with it.
            _ => {}
        }
    }
    Ok(plans)
}

/// This program as a user's file names it, since desktop clients have a short `PATH`, and as a shared file does.
fn own_names() -> io::Result<(String, String)> {
    let own = env::current_exe()?;
    // A package manager's link outlives the versioned folder behind it.
    let on_path =
        which::which("rollcall").ok().filter(|it| fs::canonicalize(it).ok() == fs::canonicalize(&own).ok());
    let absolute = on_path.as_ref().unwrap_or(&own).to_string_lossy().into_owned();
    let portable = if on_path.is_some() { "rollcall".to_owned() } else { absolute.clone() };
    Ok((absolute, portable))
}

impl Job<'_> {
    fn plan(&self, host: &Host) -> Result<Plan, Error> {
        let error = |message: String| ConfigError::new(&self.path, None, message);
        let stored = match fs::read_to_string(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => String::new(),
            read => read.map_err(|cause| error(format!("cannot be read: {cause}")))?,
        };
        let (mark, text) =
            stored.strip_prefix(BYTE_ORDER_MARK).map_or(("", &*stored), |it| (BYTE_ORDER_MARK, it));
        let file = ConfigFile::parse(&self.path, text.to_owned(), host)?;
        let mut plan =
            Plan { path: self.path.clone(), changes: Vec::new(), text: None, memory: Memory::of(&self.path) };
        let edited = match file.dialect.syntax {
            Syntax::Toml => self.edit_toml(text, &mut plan).map(Some),
            _ => self.edit_json(text, &mut plan),
        };
        plan.text = edited.map_err(error)?.map(|edited| format!("{mark}{edited}"));
        if plan.changes_file() && fs::metadata(&self.path).is_ok_and(|it| it.permissions().readonly()) {
            return Err(error("it is read-only, so nothing was changed".to_owned()).into());
        }
        Ok(plan)
    }

    fn edit_toml(&self, text: &str, plan: &mut Plan) -> Result<String, String> {
        let mut document: toml_edit::DocumentMut =
            text.parse().map_err(|error: toml_edit::TomlError| error.message().to_owned())?;
        for path in self.tables() {
            self.edit_entries("", "http_headers", plan, |visit| toml::visit(&mut document, path, visit));
        }
        let edited = document.to_string();
        Ok(if text.contains("\r\n") { edited.replace("\r\n", "\n").replace('\n', "\r\n") } else { edited })
    }

    fn edit_json(&self, text: &str, plan: &mut Plan) -> Result<Option<String>, String> {
        let document = CstRootNode::parse(text, &JSONC).map_err(|error| error.to_string())?;
        let root = document.object_value_or_create().ok_or("it holds no JSON object")?;
        for path in self.tables() {
            self.edit_entries("", "headers", plan, |visit| json::visit(&root, path, visit));
        }
        if self.path.ends_with(".claude.json") {
            for (folder, project) in root.object_value("projects").iter().flat_map(json::objects) {
                let scope = format!(" (in {folder})");
                self.edit_entries(&scope, "headers", plan, |visit| {
                    json::visit(&project, &["mcpServers"], visit)
                });
            }
        }
        plan.changes.extend(match (self.hooks, self.direction) {
            (Some(file), Direction::Install { .. }) => {
                hooks::register(&root, file, self.program, &mut plan.memory)?
            }
            (Some(_), Direction::Uninstall) => hooks::remove(&root, &mut plan.memory),
            (None, _) => None,
        });
        let edited = document.to_string();
        let is_hollow = edited.split_whitespace().collect::<String>() == "{}" && !self.path.is_symlink();
        Ok((!is_hollow || plan.memory.were_empty.remove("/")).then_some(edited))
    }

    fn tables(&self) -> impl Iterator<Item = &'static [&'static str]> {
        // A file with no wrapper is a plugin's, and not the user's to change.
        self.servers.into_iter().flat_map(|dialect| dialect.tables).copied().filter(|path| !path.is_empty())
    }

    fn edit_entries(
        &self,
        scope: &str,
        headers_key: &'static str,
        plan: &mut Plan,
        each: impl FnOnce(Visit),
    ) {
        let state_dir = moved_state_dir();
        let (program, state_dir) = (self.program, state_dir.as_deref());
        let mut wrapper = Wrapper { program, state_dir, headers_key, memory: &mut plan.memory };
        each(&mut |name: &str, entry: &mut dyn Fields| {
            let label = format!("{name}{scope}");
            plan.changes.extend(match self.direction {
                Direction::Install { remote, .. } => wrapper.wrap(&label, name, entry, remote),
                Direction::Uninstall => wrapper.unwrap(&label, entry),
            });
        });
    }
}

/// The state folder, if a variable has moved it from where a wrapper would look.
fn moved_state_dir() -> Option<String> {
    env::var_os("XDG_STATE_HOME")?;
    let with_slash = StateDir::of_user().ok()?.join("");
    Some(with_slash.components().as_path().to_string_lossy().into_owned())
}

impl Plan {
    pub fn changes_file(&self) -> bool {
        self.changes.iter().any(|change| !matches!(change, Change::Left { .. }))
    }

    /// Writes the file and its memory, in the order in which a failure between the two loses nothing.
    pub fn write(&self, direction: Direction) -> io::Result<()> {
        match direction {
            Direction::Install { .. } => self.memory.keep(&self.path).and_then(|()| self.replace_file()),
            Direction::Uninstall => self.replace_file().and_then(|()| self.memory.keep(&self.path)),
        }
    }

    /// Keeps the file's permissions, and any link that leads to it.
    fn replace_file(&self) -> io::Result<()> {
        let target = fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone());
        let Some(text) = &self.text else { return fs::remove_file(&target).map_err(naming(&target)) };
        let before = fs::metadata(&target);
        state::write_atomically(&target, text.as_bytes())?;
        if let Ok(before) = before {
            fs::set_permissions(&target, before.permissions()).map_err(naming(&target))?;
        }
        Ok(())
    }
}
