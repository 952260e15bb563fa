//! One config file, read and parsed.

use std::path::{Path, PathBuf};

use super::{
    entry::{HEADERS_HELPER, is_server},
    references, syntax,
    tree::{Flaw, Lines, Node},
};
use crate::{
    agents::{Dialect, Form},
    config::{
        fetch,
        model::{ConfigError, Origin},
    },
    os::host::Host,
};

/// A config file's text and tree, and the dialect that its path tells.
#[derive(Clone)]
pub struct ConfigFile {
    /// As it was named.
    pub path: PathBuf,
    /// With links left as they are: a ConfigMap's target moves at every edit, and its servers must not.
    pub absolute: PathBuf,
    pub text: String,
    pub dialect: &'static Dialect,
    pub(in crate::config) root: Node,
    lines: Lines,
}

impl ConfigFile {
    pub fn read(path: &Path, host: &Host) -> Result<Self, ConfigError> {
        Self::read_as(Dialect::at(&host.cwd.join(path), host), path, host)
    }

    /// Reads a file that `dialect`'s client is known to read, whatever it is called.
    pub fn read_as(dialect: &'static Dialect, path: &Path, host: &Host) -> Result<Self, ConfigError> {
        let text = fetch::read(&host.cwd.join(path))
            .map_err(|error| ConfigError::new(path, None, format!("cannot be read: {error}")))?;
        Self::parse_as(dialect, path, text, host)
    }

    pub fn parse(path: &Path, text: String, host: &Host) -> Result<Self, ConfigError> {
        Self::parse_as(Dialect::at(&host.cwd.join(path), host), path, text, host)
    }

    fn parse_as(
        dialect: &'static Dialect,
        path: &Path,
        text: String,
        host: &Host,
    ) -> Result<Self, ConfigError> {
        let absolute: PathBuf = host.cwd.join(path).components().collect();
        let lines = Lines::of(&text);
        match syntax::parse(dialect.syntax, &text, &lines) {
            Ok(root) => Ok(Self { path: path.to_owned(), absolute, text, dialect, root, lines }),
            Err(flaw) => Err(ConfigError::new(path, Some(lines.position(&text, flaw.at)), flaw.message)),
        }
    }

    /// The `"rollcall"` object. In a file with no wrapper, that name may be a server's.
    pub fn settings(&self) -> Option<&Node> {
        self.root.get("rollcall").filter(|object| !is_server(object))
    }

    /// The commands that give secrets, wherever they stand in the file.
    pub fn commands(&self) -> Vec<&str> {
        let mut commands = Vec::new();
        for (key, text) in self.root.strings("") {
            commands.extend(HEADERS_HELPER.contains(&key).then_some(text));
            commands.extend(references::all(text, &[Form::Command]).map(|reference| reference.name));
        }
        commands
    }

    pub(in crate::config) fn folder(&self) -> &Path {
        self.absolute.parent().unwrap_or(&self.absolute)
    }

    /// The root of the project that the file belongs to; none for a user's file.
    pub(in crate::config) fn project(&self, host: &Host) -> Option<&Path> {
        self.dialect.project_of(&self.absolute).filter(|&project| Some(project) != host.home.as_deref())
    }

    /// The file and the line, as a message names them.
    pub(in crate::config) fn place(&self, node: &Node) -> String {
        self.origin(node.at).to_string()
    }

    pub(in crate::config) fn line(&self, at: usize) -> usize {
        self.lines.line(at)
    }

    pub(in crate::config) fn origin(&self, at: usize) -> Origin {
        Origin {
            place: Some((self.path.clone(), self.line(at))),
            agent: Some(self.dialect.id).filter(|_| !self.dialect.is_generic()),
            ..Origin::default()
        }
    }

    pub(in crate::config) fn error(&self, flaw: Flaw) -> ConfigError {
        ConfigError::new(&self.path, Some(self.lines.position(&self.text, flaw.at)), flaw.message)
    }

    pub(in crate::config) fn warning(&self, flaw: Flaw) -> String {
        format!("{}:{}: {}", self.path.display(), self.line(flaw.at), flaw.message)
    }

    /// What rollcall accepts in this text and the file's own client does not.
    pub(in crate::config) fn refused_by_client(&self) -> Option<Flaw> {
        if !self.dialect.plain_json {
            return None;
        }
        let at = syntax::first_comment_or_trailing_comma(&self.text)?;
        Some(Flaw {
            at,
            message: format!("{} refuses a file with comments or trailing commas", self.dialect),
        })
    }
}
