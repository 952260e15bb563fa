//! A scratch folder in which `rollcall` knows nothing of the machine's own configs and gateways.

use std::{
    env,
    ffi::OsString,
    fs,
    ops::Deref,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Client, Era, HttpAnswer, Output, Running, http};

/// The bearer token of every gateway.
pub const TOKEN: &str = "test-token-0123456789abcdef";

/// The config's name, in the folder that commands run in.
pub const CONFIG: &str = "mcp.json";

/// What commands get of the test's own environment. Like Claude Desktop, it does not pass `PATHEXT` on.
const INHERITED: &[&str] = if cfg!(windows) { &["PATH", "SYSTEMROOT", "TEMP"] } else { &["PATH"] };

/// The working directory of commands, with their home and state folders inside.
pub struct World {
    folder: TempDir,
    env: Vec<(OsString, OsString)>,
}

/// A gateway on HTTP. It derefs to its process.
pub struct Gateway {
    /// Such as `http://127.0.0.1:4100`.
    pub origin: String,
    process: Running,
}

impl World {
    pub fn new() -> Self {
        // On macOS the temporary folder lies behind a link, which a process's working directory does not show.
        let place = if cfg!(unix) { env::temp_dir().canonicalize().unwrap() } else { env::temp_dir() };
        let env = INHERITED.iter().filter_map(|name| Some((name.into(), env::var_os(name)?))).collect();
        let world = Self { folder: tempfile::tempdir_in(place).unwrap(), env };
        let (home, state) = (world.path("home"), world.path("state"));
        fs::create_dir(&home).unwrap();
        let home_variable = if cfg!(windows) { "USERPROFILE" } else { "HOME" };
        world.env(home_variable, home).env("XDG_STATE_HOME", state).env("ROLLCALL_TOKEN", TOKEN)
    }

    /// Sets a variable for every command.
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// A path in the folder. rollcall's state is under `state/rollcall`.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        // Part by part, so that it has the platform's own separators.
        let parts: PathBuf = name.as_ref().components().collect();
        self.folder.path().join(parts)
    }

    /// Writes a file, and the folders that it needs.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Every file and socket in the state folder.
    pub fn state_files(&self) -> Vec<PathBuf> {
        fn files_in(path: PathBuf) -> Vec<PathBuf> {
            match fs::read_dir(&path) {
                Ok(entries) => entries.flatten().flat_map(|entry| files_in(entry.path())).collect(),
                Err(_) => vec![path],
            }
        }
        files_in(self.path("state"))
    }

    /// Writes the config, with these `mcpServers`.
    pub fn servers(&self, servers: Value) {
        self.config(json!({"mcpServers": servers}));
    }

    /// Writes the whole config, in one step.
    pub fn config(&self, config: Value) {
        fs::rename(self.write("next.tmp", format!("{config:#}\n")), self.path(CONFIG)).unwrap();
    }

    /// Any program, in this folder and environment.
    pub fn program(&self, program: impl Into<OsString>) -> Command {
        let mut command = Command::new(program.into());
        command.current_dir(self.folder.path()).env_clear().envs(self.env.iter().cloned());
        command
    }

    /// `rollcall` with these arguments, not started yet.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(rollcall_binary());
        command.args(args);
        command
    }

    /// Starts `rollcall`.
    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::spawn(&mut self.command(args))
    }

    /// Runs `rollcall` to its end.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        self.spawn(args).finish()
    }

    /// Waits until the running gateway has `server` in `state`, and returns its report.
    #[track_caller]
    pub fn wait_state(&self, server: &str, state: &str) -> Value {
        self.run(&["wait", server, "--state", state, "--timeout", "50s"]).ok();
        self.report(server)
    }

    /// What the running gateway reports of `server` now.
    #[track_caller]
    pub fn report(&self, server: &str) -> Value {
        server_in(&self.run(&["status", "--json"]).json(), server)
    }

    /// Follows the running gateway's events, from its recent ones on.
    pub fn events(&self) -> Running {
        self.spawn(&["events", "--follow", "--json"])
    }

    /// Serves the config on HTTP.
    #[track_caller]
    pub fn serve(&self) -> Gateway {
        self.serve_with(&[])
    }

    /// Serves the config on HTTP, with more arguments.
    #[track_caller]
    pub fn serve_with(&self, args: &[&str]) -> Gateway {
        Gateway::of(Running::spawn(self.command(&["serve", CONFIG, "--listen", "127.0.0.1:0"]).args(args)))
    }

    /// Serves the config on stdio, to a client that has opened the connection.
    #[track_caller]
    pub fn serve_stdio(&self, era: Era) -> (Running, Client) {
        let process = self.spawn(&["serve", CONFIG]);
        let client = Client::stdio(&process, era).open();
        (process, client)
    }
}

/// The program under test, as it names itself. Cargo's path lacks a drive if the tests were built for Wine.
pub fn rollcall_binary() -> PathBuf {
    std::path::absolute(env!("CARGO_BIN_EXE_rollcall")).unwrap()
}

/// One server's part of a report.
#[track_caller]
pub fn server_in(report: &Value, name: &str) -> Value {
    let mut servers = report["servers"].as_array().into_iter().flatten();
    servers.find(|server| server["name"] == name).unwrap_or_else(|| panic!("no {name} in {report:#}")).clone()
}

impl Gateway {
    /// Waits until `process` listens.
    #[track_caller]
    pub fn of(process: Running) -> Self {
        let line = process.stderr.wait_for("listening on http://");
        let url = &line[line.find("http://").unwrap()..];
        Self { origin: url[..url.find("/mcp").unwrap()].to_owned(), process }
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    /// A client of `/mcp` that has opened the connection.
    #[track_caller]
    pub fn client(&self, era: Era) -> Client {
        Client::http(&self.url("/mcp"), era).open()
    }

    /// A GET, with the token.
    #[track_caller]
    pub fn get(&self, path: &str) -> HttpAnswer {
        http("GET", &self.url(path), &[("authorization", &format!("Bearer {TOKEN}"))], "")
    }
}

impl Deref for Gateway {
    type Target = Running;

    fn deref(&self) -> &Running {
        &self.process
    }
}
