//! Whole files in, with a made-up environment.

mod clients;
mod entries;
mod files;
mod schema;
mod variables;

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use super::*;
use crate::report::{Cause, Failure, Stage};

fn load_in(host: &Host, paths: &[PathBuf]) -> Result<Roster, ConfigError> {
    Ok(Loader::of(paths, host)?.finish())
}

/// A scratch folder with a `home`, and a `work` that rollcall runs in.
struct Site {
    root: tempfile::TempDir,
    host: Host,
}

impl Site {
    fn with(env: &[(&str, &str)]) -> Self {
        let root = tempfile::tempdir().unwrap();
        let env = env.iter().map(|(name, value)| (name.into(), value.into())).collect();
        let host = Host { env, home: Some(root.path().join("home")), cwd: root.path().join("work") };
        fs::create_dir(&host.cwd).unwrap();
        Self { root, host }
    }

    fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let absolute = self.host.cwd.join(path);
        fs::create_dir_all(absolute.parent().unwrap()).unwrap();
        fs::write(absolute, contents).unwrap();
        path.into()
    }

    fn load(&self, path: &str, contents: impl AsRef<[u8]>) -> Result<Roster, ConfigError> {
        load_in(&self.host, &[self.write(path, contents)])
    }

    /// The server that `entry` gives in an `mcpServers` file at `path`.
    fn server(&self, path: &str, entry: Value) -> ServerConfig {
        self.only(path, json!({"mcpServers": {"a": entry}}).to_string())
    }

    fn only(&self, path: &str, contents: impl AsRef<[u8]>) -> ServerConfig {
        let [server] = self.load(path, contents).unwrap().servers.try_into().unwrap();
        server
    }
}

impl ServerConfig {
    fn launch(&self) -> &Launch {
        let Ok(Target::Process(launch)) = &self.target else { panic!("no process: {self:?}") };
        launch
    }

    fn remote(&self) -> &Remote {
        let Ok(Target::Remote(remote)) = &self.target else { panic!("not remote: {self:?}") };
        remote
    }

    fn failure(&self) -> &Failure {
        let failure = self.target.as_ref().unwrap_err();
        assert_eq!(failure.stage, Stage::Config);
        failure
    }

    fn var(&self, name: &str) -> Option<&str> {
        self.launch().env.get(std::ffi::OsStr::new(name))?.to_str()
    }
}

fn names(roster: &Roster) -> Vec<&str> {
    roster.servers.iter().map(|server| server.name.as_str()).collect()
}
