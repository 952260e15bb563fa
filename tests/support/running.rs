//! A process that a test started.

use std::{
    io::Write,
    process::{Child, ChildStdin, Command, ExitStatus, Stdio},
    sync::Arc,
    thread,
};

use parking_lot::Mutex;
use serde_json::Value;

use super::Feed;

/// A running process. Dropping it kills it, and prints its stderr if the test is failing.
pub struct Running {
    pub stdout: Feed<String>,
    pub stderr: Feed<String>,
    pub(super) stdin: Arc<Mutex<Option<ChildStdin>>>,
    child: Mutex<Child>,
}

/// What a finished process left.
#[derive(Debug)]
pub struct Output {
    /// The exit code; -1 after a signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // A console of its own, with no window, in which Ctrl-C reaches nothing else.
        #[cfg(windows)]
        std::os::windows::process::CommandExt::creation_flags(command, 0x0800_0000);
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self {
            stdout: Feed::lines(child.stdout.take().unwrap()),
            stderr: Feed::lines(child.stderr.take().unwrap()),
            stdin: Arc::new(Mutex::new(child.stdin.take())),
            child: Mutex::new(child),
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    pub fn write(&self, bytes: impl AsRef<[u8]>) {
        self.stdin.lock().as_mut().expect("stdin is open").write_all(bytes.as_ref()).unwrap();
    }

    pub fn close_stdin(&self) {
        self.stdin.lock().take();
    }

    /// Sends a signal, named as `kill -s` takes it.
    pub fn signal(&self, name: &str) {
        signal(self.pid(), name);
    }

    /// Ends the process at once, on any platform.
    pub fn kill(&self) {
        self.child.lock().kill().unwrap();
    }

    /// Waits for the process to close its output and exit.
    #[track_caller]
    pub fn wait(&self) -> ExitStatus {
        self.stdout.wait_closed();
        self.stderr.wait_closed();
        self.child.lock().wait().unwrap()
    }

    /// Closes stdin, and waits for the exit.
    #[track_caller]
    pub fn finish(&self) -> Output {
        self.close_stdin();
        Output {
            code: self.wait().code().unwrap_or(-1),
            stdout: self.stdout.text(),
            stderr: self.stderr.text(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let child = self.child.get_mut();
        if child.kill().is_ok() {
            let _ = child.wait();
        }
        if thread::panicking() {
            eprintln!("stderr of process {}:\n{}", child.id(), self.stderr.text());
        }
    }
}

impl Output {
    /// Stdout as one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:#?}"))
    }

    /// Stdout as JSON lines.
    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error} in {self:#?}")))
            .collect()
    }

    /// Checks that the exit code is 0.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, 0, "{self:#?}");
        self
    }
}

/// Ends a process that the test started, or one of theirs, at once.
pub fn kill(pid: u32) {
    signal(pid, "KILL");
}

/// Sends a signal, named as `kill -s` takes it, to a process that the test started. Windows has only `KILL`, and
/// Ctrl-C for both `TERM` and `INT`.
pub fn signal(pid: u32, name: &str) {
    let pid = pid.to_string();
    let output = match name {
        _ if cfg!(unix) => Command::new("sh").args(["-c", &format!("kill -s {name} {pid}")]).output(),
        "KILL" => Command::new("taskkill").args(["/F", "/PID", &pid]).output(),
        "TERM" | "INT" => Command::new(super::mock_binary().with_file_name("ctrl-c.exe")).arg(&pid).output(),
        _ => panic!("Windows has nothing like SIG{name}"),
    };
    assert!(
        output.as_ref().is_ok_and(|it| it.status.success()),
        "process {pid} did not get SIG{name}: {output:?}"
    );
}
