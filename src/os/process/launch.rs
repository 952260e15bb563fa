//! What a server is launched with.

use std::{collections::BTreeMap, ffi::OsString, fmt, path::PathBuf};

use crate::report::redact::clean;

/// A process to launch.
#[derive(Clone, PartialEq)]
pub struct Launch {
    /// The program, as a name or a path.
    pub command: String,
    /// Its arguments.
    pub args: Vec<String>,
    /// Its whole environment: what its client would pass on, then the entry's `env`.
    pub env: BTreeMap<OsString, OsString>,
    /// The names that the entry itself sets.
    pub own_env: Vec<String>,
    /// Its working directory; rollcall's own if none.
    pub cwd: Option<PathBuf>,
}

/// Without the environment's values, which would put the user's secrets into a failed test's output.
impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, args, own_env, cwd, .. } = self;
        f.write_str(&clean(&format!("Launch {{ {command:?} {args:?}, env: {own_env:?}, cwd: {cwd:?} }}")))
    }
}
