//! Servers and tools that are switched off outside their own entries.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use super::{
    policy::{Address, Policy},
    source::{Provenance, Source},
};
use crate::{
    agents::{
        Dialect,
        clients::{CLAUDE_CODE, CLAUDE_HOME, CLAUDE_SYSTEM, CODEX, GEMINI, GEMINI_HOME, OPENCODE},
        existing,
    },
    config::{
        fetch,
        model::{Origin, ToolPattern},
        parse::{file::ConfigFile, keys::LONGEST_GLOB, locate::current_project, tree::Node},
    },
    os::host::Host,
};

/// What a client's lists say of the servers in one file.
#[derive(Default)]
pub struct Switches {
    /// What switches every server off.
    all_off: Option<String>,
    /// Names, and what switches each off.
    off: HashMap<String, String>,
    /// Lists that a server must be in, and where each stands.
    only: Vec<(Vec<String>, String)>,
    /// The lists' names are in lower case, and so a server's is taken to be.
    ignores_case: bool,
    policy: Policy,
    /// Globs over `SERVER_TOOL` that are switched off.
    tools_off: Vec<(String, Origin)>,
    /// Lists that exist and cannot be read.
    pub warnings: Vec<String>,
}

impl Switches {
    pub fn of(source: &Source) -> Self {
        let (file, mut switches) = (&source.file, Self::default());
        // The client reads a project's file only when it is started in or under that project.
        let elsewhere =
            file.project(&source.host).filter(|it| source.is_named() && !source.host.cwd.starts_with(it));
        let host = &source.host.at(elsewhere.unwrap_or(&source.host.cwd));
        if *file.dialect == CLAUDE_CODE.dialect {
            switches.read_claude_code(source, host);
        } else if *file.dialect == CODEX.dialect {
            for requirements in switches.read(CODEX.policies(host, &host.cwd), host) {
                switches.policy.require_by(&requirements);
            }
        } else if *file.dialect == GEMINI.dialect {
            switches.read_gemini(file, host);
        } else if *file.dialect == OPENCODE.dialect {
            let tools = file.root.get("tools").map(Node::members).unwrap_or_default();
            let off =
                tools.into_iter().filter(|(glob, on)| on.bool() == Some(false) && glob.len() <= LONGEST_GLOB);
            switches.tools_off = off.map(|(glob, on)| (glob.to_owned(), file.origin(on.at))).collect();
        }
        switches
    }

    /// Why the server is off, if it is. `wrapper` is the `rollcall wrap` around it.
    pub fn off(&self, name: &str, server: &Address, wrapper: Option<&Address>) -> Option<String> {
        let key = self.key(name);
        let omitting = self.only.iter().find(|(names, _)| !names.contains(&key));
        let listed = self.all_off.as_ref().or(self.off.get(&key)).or(omitting.map(|(_, place)| place));
        let reason = listed.cloned().or_else(|| self.policy.refusal(name, server, wrapper))?;
        Some(format!("switched off by {reason}"))
    }

    /// Globs of the server's tools that are off.
    pub fn tools_off(&self, server: &str) -> Vec<ToolPattern> {
        let own = |(glob, origin): &(String, Origin)| {
            ToolPattern::new(glob.strip_prefix(server)?.strip_prefix('_')?, "tools", origin.clone()).ok()
        };
        self.tools_off.iter().filter_map(own).collect()
    }

    fn read_claude_code(&mut self, source: &Source, host: &Host) {
        let file = &source.file;
        let managed = existing(file.dialect.managed, host).pop().filter(|path| *path != file.absolute);
        self.all_off = managed.map(|path| format!("{}, whose servers are the only ones", path.display()));

        let is_state = file.absolute.ends_with(".claude.json");
        let state_path = CLAUDE_HOME.folder(host).map(|home| home.join(".claude.json"));
        let state = self.read(state_path.filter(|path| !is_state && has_disabled_names(path)), host);
        let state = if is_state { Some(file) } else { state.first() };
        let project = state.and_then(|state| Some((state, current_project(&state.root, host)?.1)));
        let settings = self.read(CLAUDE_CODE.policies(host, &host.cwd), host);
        if let Some((state, project)) = project {
            self.add(state, Some(project), "disabledMcpServers");
        }
        if file.absolute.ends_with(".mcp.json") && source.provenance != Provenance::Plugin {
            for (file, holder) in project.into_iter().chain(settings.iter().map(|file| (file, &file.root))) {
                self.add(file, Some(holder), "disabledMcpjsonServers");
            }
        }

        let is_managed =
            |file: &ConfigFile| CLAUDE_SYSTEM.folder(host).is_some_and(|it| file.absolute.starts_with(it));
        let only_managed = settings.iter().any(|file| {
            is_managed(file) && file.root.get("allowManagedMcpServersOnly").and_then(Node::bool) == Some(true)
        });
        for list in &settings {
            self.policy.deny_by(list);
            // The administrator's own servers need no leave.
            if !is_managed(file) && (!only_managed || is_managed(list)) {
                self.policy.allow_by(list);
            }
        }
    }

    fn read_gemini(&mut self, file: &ConfigFile, host: &Host) {
        self.ignores_case = true;
        let Dialect { defaults, user, managed, .. } = *file.dialect;
        let paths =
            [existing(&[defaults, user, managed].concat(), host), file.dialect.project_files(&host.cwd)];
        let others = self.read(paths.concat().into_iter().filter(|path| *path != file.absolute), host);
        for file in others.iter().chain([file]) {
            self.add(file, file.root.get("mcp"), "excluded");
            let Some(list) = file.root.descend(&["mcp", "allowed"]) else { continue };
            let names: Vec<_> = list.texts().iter().flatten().map(|name| self.key(name)).collect();
            if !names.is_empty() {
                self.only.push((names, format!("its absence from \"mcp.allowed\" ({})", file.place(list))));
            }
        }
        for states in self.read(existing(&[(GEMINI_HOME, ".gemini/mcp-server-enablement.json")], host), host)
        {
            for (name, state) in states.root.members() {
                if state.get("enabled").and_then(Node::bool) == Some(false) {
                    self.off.insert(self.key(name), states.place(state));
                }
            }
        }
    }

    fn key(&self, name: &str) -> String {
        if self.ignores_case { name.trim().to_lowercase() } else { name.to_owned() }
    }

    fn add(&mut self, file: &ConfigFile, holder: Option<&Node>, key: &str) {
        let Some(list) = holder.and_then(|holder| holder.get(key)) else { return };
        for name in list.texts().into_iter().flatten() {
            self.off.insert(self.key(&name), format!("\"{key}\" ({})", file.place(list)));
        }
    }

    /// The files at `paths`, but for those that cannot be read.
    fn read(&mut self, paths: impl IntoIterator<Item = PathBuf>, host: &Host) -> Vec<ConfigFile> {
        let mut warn = |error| self.warnings.push(format!("{error}; servers that it switches off stay on"));
        paths.into_iter().filter_map(|path| ConfigFile::read(&path, host).map_err(&mut warn).ok()).collect()
    }
}

/// Whether a list in Claude Code's state may hold a name. Most never do, and the file is megabytes to parse.
fn has_disabled_names(state: &Path) -> bool {
    let has_names = |text: String| {
        let mut lists = text.split("\"disabledMcp").skip(1).filter_map(|rest| rest.split_once('['));
        lists.any(|(_, items)| !items.trim_start().starts_with(']'))
    };
    state.is_file() && fetch::read(state).map_or(true, has_names)
}
