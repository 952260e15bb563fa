//! What the references in one entry stand for.

use std::{
    collections::BTreeMap,
    path::{MAIN_SEPARATOR_STR, Path},
    time::Duration,
};

use super::secrets;
use crate::{
    agents::{Form, Inherit},
    config::{
        fetch::{self, Fetcher, Wanted},
        parse::{
            references::{self, Reference},
            tree::Node,
        },
    },
    os::{
        host::{Host, SHELL},
        shell,
    },
    report::redact::register_secret,
};

/// The surroundings of one entry.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub host: &'a Host,
    pub fetcher: &'a Fetcher,
    /// How long a pipe or a command may take.
    pub patience: Duration,
    /// The file's own folder.
    pub folder: &'a Path,
    pub workspace: &'a Path,
    /// VS Code's `inputs`.
    pub inputs: &'a [Node],
}

impl<'a> Scope<'a> {
    /// That of an entry in the working directory.
    pub fn here(host: &'a Host, fetcher: &'a Fetcher) -> Self {
        Self {
            host,
            fetcher,
            patience: fetch::PATIENCE,
            folder: &host.cwd,
            workspace: &host.cwd,
            inputs: &[],
        }
    }

    /// The text at `path`; none while it is a pipe that has not been read.
    pub fn read(&self, path: &Path) -> Result<Option<String>, String> {
        let text = self.fetcher.get(Wanted::File(path.to_owned()), self.patience);
        text.map_err(|error| format!("cannot read {}: {error}", path.display()))
    }

    /// The secret that a `${file:…}` or `${command:…}` stands for; none while it has not been fetched.
    pub fn fetch(&self, reference: &Reference, from: &Path) -> Result<Option<String>, String> {
        let text = if reference.form == Form::Command {
            self.run(reference.name, from)
                .map_err(|error| format!("{} gave no value: {error}", reference.spelling))?
        } else {
            self.read(&from.join(self.host.expand_tilde(reference.name.trim())))?
        };
        let Some(value) = text.as_deref().map(str::trim) else { return Ok(None) };
        match reference.form {
            // opencode's form also brings in prompts and paths.
            Form::CurlyFile => secrets::note_own(reference.name, value),
            _ if value.is_empty() => return Err(format!("{} is empty", reference.spelling)),
            _ => register_secret(value),
        }
        Ok(Some(value.to_owned()))
    }

    /// The headers that the shell command `helper` prints for a server; none while it has not been run.
    pub fn headers(&self, helper: &str, server: &str, url: &str) -> Result<BTreeMap<String, String>, String> {
        let mut env = Inherit::Everything.variables(self.host);
        let about = [("CLAUDE_CODE_MCP_SERVER_NAME", server), ("CLAUDE_CODE_MCP_SERVER_URL", url)];
        env.extend(about.map(|(name, value)| (name.into(), value.into())));
        // The user's own helper must not find a stranger's script in the working directory.
        let cwd = if self.folder.starts_with(self.workspace) { self.workspace } else { self.folder };
        let [shell, flag] = SHELL.map(str::to_owned);
        let command =
            Wanted::Command { program: shell, args: vec![flag, helper.to_owned()], cwd: cwd.to_owned(), env };
        let Some(printed) = self.fetcher.get(command, self.patience)? else { return Ok(BTreeMap::new()) };
        serde_json::from_str(&printed).map_err(|_| "it printed no JSON object of strings".to_owned())
    }

    fn run(&self, line: &str, cwd: &Path) -> Result<Option<String>, String> {
        let words = shell::split(line).map_err(|error| error.to_string())?;
        let mut words = words.iter().map(|word| self.host.expand_tilde(word));
        let program = words.next().ok_or("it names no program")?;
        let env = Inherit::Everything.variables(self.host);
        self.fetcher
            .get(Wanted::Command { program, args: words.collect(), cwd: cwd.to_owned(), env }, self.patience)
    }

    /// `text` with those of its variables filled in that are set.
    pub fn expand(&self, mut text: &str, forms: &[Form]) -> String {
        let mut expanded = String::new();
        while let Some((before, reference, after)) = references::split(text, forms) {
            expanded.extend([before, self.value(&reference).as_deref().unwrap_or(reference.spelling)]);
            text = after;
        }
        expanded + text
    }

    /// The value of a reference that needs no fetching; none if it is unset.
    pub fn value(&self, reference: &Reference) -> Option<String> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let value = match (reference.form, reference.name) {
            (Form::Editor, "userHome") => return self.host.home.as_deref().map(text),
            (Form::Editor, "pathSeparator" | "/") => return Some(MAIN_SEPARATOR_STR.to_owned()),
            (Form::Editor, "workspaceFolderBasename") => {
                return self.workspace.file_name().map(|name| text(name.as_ref()));
            }
            (Form::Editor, _) => return Some(text(self.workspace)),
            (Form::PluginRoot, name) => {
                let manifest_parent =
                    self.folder.parent().filter(|_| self.folder.ends_with(".claude-plugin"));
                return Some(
                    self.host.var(name).unwrap_or_else(|| text(manifest_parent.unwrap_or(self.folder))),
                );
            }
            (Form::Input, id) => self.host.var(&reference.variable()).or_else(|| {
                let input =
                    self.inputs.iter().find(|input| input.get("id").and_then(Node::text) == Some(id))?;
                Some(input.get("default")?.scalar()?.to_owned())
            }),
            (form, name) => {
                let keeps_empty = reference.default.is_none() || form == Form::BracedKeepingEmpty;
                let set = self.host.var(name).filter(|value| keeps_empty || !value.is_empty());
                set.or_else(|| reference.default.map(str::to_owned))
            }
        };
        value.inspect(|value| secrets::note_own(reference.name, value))
    }
}
