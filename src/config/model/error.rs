//! Why a whole file cannot be read.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use crate::report::redact::clean;

/// A config file that cannot be read at all. One bad entry is no such error: it fails its server alone.
#[derive(Clone, PartialEq)]
pub struct ConfigError {
    /// The file as it was named.
    pub file: PathBuf,
    /// The fault's line and column, both from 1.
    pub position: Option<(usize, usize)>,
    /// What is wrong there.
    pub message: String,
}

impl ConfigError {
    pub(crate) fn new(file: &Path, position: Option<(usize, usize)>, message: impl fmt::Display) -> Self {
        Self { file: file.to_owned(), position, message: clean(&message.to_string()) }
    }

    /// The file, with the line and column if they are known.
    pub fn place(&self) -> String {
        let file = clean(&self.file.to_string_lossy());
        match self.position {
            Some((line, column)) => format!("{file}:{line}:{column}"),
            None => file,
        }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place(), self.message)
    }
}

/// The same as `Display`, so that `unwrap()` prints a place that an editor can open.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for ConfigError {}
