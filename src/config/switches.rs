//! Servers and tools that are switched off outside their own entries.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
};

use super::{
    ConfigError, ConfigFile, Host, Origin, ToolPattern,
    locate::{current_project, projects},
    read_text,
    tree::Node,
};
use crate::agents::clients::{CLAUDE_CODE, CLAUDE_HOME, GEMINI, GEMINI_HOME, OPENCODE};

/// What a client's lists say of the servers in one file.
#[derive(Default)]
pub struct Switches {
    /// Names, and where each is switched off.
    off: HashMap<String, String>,
    /// If present, every other server is off.
    only: Option<HashSet<String>>,
    /// Globs over `SERVER_TOOL` that are switched off.
    tools_off: Vec<(String, Origin)>,
    /// Lists that exist and cannot be read.
    pub warnings: Vec<String>,
}

impl Switches {
    pub fn of(file: &ConfigFile, host: &Host) -> Self {
        let mut switches = Self::default();
        if *file.dialect == CLAUDE_CODE.dialect {
            switches.read_claude_code(file, host);
        } else if *file.dialect == GEMINI.dialect {
            switches.read_gemini(file, host);
        } else if *file.dialect == OPENCODE.dialect {
            let tools = file.root.get("tools").map(Node::members).unwrap_or_default();
            let off = tools.into_iter().filter(|(_, on)| on.bool() == Some(false));
            switches.tools_off = off.map(|(glob, on)| (glob.to_owned(), file.origin(on.at))).collect();
        }
        switches
    }

    /// Why the server is off, if it is.
    pub fn off(&self, server: &str) -> Option<String> {
        let place = match self.only.as_ref().is_some_and(|only| !only.contains(server)) {
            true => "its absence from \"mcp.allowed\"",
            false => self.off.get(server)?,
        };
        Some(format!("switched off by {place}"))
    }

    /// Globs of the server's tools that are off.
    pub fn tools_off(&self, server: &str) -> Vec<ToolPattern> {
        let own = |(glob, origin): &(String, Origin)| {
            ToolPattern::new(glob.strip_prefix(server)?.strip_prefix('_')?, "tools", origin.clone()).ok()
        };
        self.tools_off.iter().filter_map(own).collect()
    }

    fn read_claude_code(&mut self, file: &ConfigFile, host: &Host) {
        if file.absolute.ends_with(".claude.json") {
            let project = current_project(&file.root, host);
            return self.add(file, project.map(|(_, project)| project), "disabledMcpServers");
        }
        let Some(folder) = file.dialect.project_of(&file.absolute) else { return };
        let path = CLAUDE_HOME.folder(host).map(|home| home.join(".claude.json"));
        if let Some(state) = self.read(path, has_disabled_names, host) {
            let project =
                projects(&state.root).into_iter().find(|(path, _)| *path == folder).map(|(_, it)| it);
            self.add(&state, project, "disabledMcpjsonServers");
            self.add(&state, project, "disabledMcpServers");
        }
        for name in [".claude/settings.json", ".claude/settings.local.json"] {
            if let Some(settings) = self.read(Some(folder.join(name)), has_disabled_names, host) {
                self.add(&settings, Some(&settings.root), "disabledMcpjsonServers");
            }
        }
    }

    fn read_gemini(&mut self, file: &ConfigFile, host: &Host) {
        self.add(file, file.root.get("mcp"), "excluded");
        let allowed = file.root.descend(&["mcp", "allowed"]).and_then(Node::texts);
        self.only = allowed.filter(|names| !names.is_empty()).map(HashSet::from_iter);
        let path = GEMINI_HOME.folder(host).map(|home| home.join(".gemini/mcp-server-enablement.json"));
        let Some(states) = self.read(path, |_| true, host) else { return };
        for (name, state) in states.root.members() {
            if state.get("enabled").and_then(Node::bool) == Some(false) {
                self.off.insert(name.to_owned(), states.path.display().to_string());
            }
        }
    }

    fn add(&mut self, file: &ConfigFile, holder: Option<&Node>, key: &str) {
        let Some(list) = holder.and_then(|holder| holder.get(key)) else { return };
        let place = format!("\"{key}\" ({}:{})", file.path.display(), file.line(list.at));
        self.off.extend(list.texts().into_iter().flatten().map(|name| (name, place.clone())));
    }

    /// The file at `path`, if its text `matters`.
    fn read(&mut self, path: Option<PathBuf>, matters: fn(&str) -> bool, host: &Host) -> Option<ConfigFile> {
        let path = path.filter(|path| path.is_file())?;
        let file = match read_text(&path) {
            Ok(text) if !matters(&text) => return None,
            Ok(text) => ConfigFile::parse(&path, text, host),
            Err(error) => Err(ConfigError::new(&path, None, format!("cannot be read: {error}"))),
        };
        if let Err(error) = &file {
            self.warnings.push(format!("{error}; servers that it switches off stay on"));
        }
        file.ok()
    }
}

/// Whether one of Claude Code's lists may hold a name. Most never do, and its state is megabytes to parse.
fn has_disabled_names(text: &str) -> bool {
    let mut lists = text.split("\"disabledMcp").skip(1).filter_map(|rest| rest.split_once('['));
    lists.any(|(_, items)| !items.trim_start().starts_with(']'))
}
