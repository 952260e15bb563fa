//! One config file, read and parsed.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::{
    ConfigError, Dialect, Host, Origin,
    entry::is_server,
    syntax,
    tree::{Flaw, Lines, Node},
};

/// Claude Code's `~/.claude.json` also holds caches, and grows to tens of megabytes.
const MAX_FILE_BYTES: u64 = 128 << 20;

/// A config file's text and tree, and the dialect that its path tells.
pub struct ConfigFile {
    /// As it was named.
    pub path: PathBuf,
    /// With links left as they are: a ConfigMap's target moves at every edit, and its servers must not.
    pub absolute: PathBuf,
    pub text: String,
    pub dialect: &'static Dialect,
    pub(super) root: Node,
    lines: Lines,
}

impl ConfigFile {
    pub fn read(path: &Path, host: &Host) -> Result<Self, ConfigError> {
        let text = read_text(&host.cwd.join(path))
            .map_err(|error| ConfigError::new(path, None, format!("cannot be read: {error}")))?;
        Self::parse(path, text, host)
    }

    pub fn parse(path: &Path, text: String, host: &Host) -> Result<Self, ConfigError> {
        let absolute: PathBuf = host.cwd.join(path).components().collect();
        let (dialect, lines) = (Dialect::of(&absolute), Lines::of(&text));
        match syntax::parse(dialect.syntax, &text, &lines) {
            Ok(root) => Ok(Self { path: path.to_owned(), absolute, text, dialect, root, lines }),
            Err(flaw) => Err(ConfigError::new(path, Some(lines.position(&text, flaw.at)), flaw.message)),
        }
    }

    /// The `"rollcall"` object. In a file with no wrapper, that name may be a server's.
    pub fn settings(&self) -> Option<&Node> {
        self.root.get("rollcall").filter(|object| !is_server(object))
    }

    pub(super) fn folder(&self) -> &Path {
        self.absolute.parent().unwrap_or(&self.absolute)
    }

    /// The project that the file belongs to; for a user's file, the one that rollcall runs in.
    pub(super) fn workspace(&self, host: &Host) -> PathBuf {
        let project = self.dialect.project_of(&self.absolute);
        project.filter(|&project| Some(project) != host.home.as_deref()).unwrap_or(&host.cwd).to_owned()
    }

    pub(super) fn line(&self, at: usize) -> usize {
        self.lines.line(at)
    }

    pub(super) fn origin(&self, at: usize) -> Origin {
        Origin {
            place: Some((self.path.clone(), self.line(at))),
            agent: Some(self.dialect.id).filter(|_| !self.dialect.is_generic()),
            ..Origin::default()
        }
    }

    pub(super) fn error(&self, flaw: Flaw) -> ConfigError {
        ConfigError::new(&self.path, Some(self.lines.position(&self.text, flaw.at)), flaw.message)
    }

    pub(super) fn warning(&self, flaw: Flaw) -> String {
        format!("{}:{}: {}", self.path.display(), self.line(flaw.at), flaw.message)
    }

    /// What rollcall accepts in this text and the file's own client does not.
    pub(super) fn refused_by_client(&self) -> Option<Flaw> {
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

/// A file's text: UTF-8, or UTF-16 with a byte order mark, as PowerShell writes it.
pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    match text.find(|it| it == '\0' || malformed && it == char::REPLACEMENT_CHARACTER) {
        Some(at) => Err(io::Error::other(format!(
            "line {} is not UTF-8 text; save the file as UTF-8",
            Lines::of(&text).line(at)
        ))),
        None => Ok(text.into_owned()),
    }
}
