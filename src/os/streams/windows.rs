//! Tokio's standard streams, and named pipes.
//!
//! A pipe's default access lets only its owner and administrators write to it. The file at the
//! socket's path is a marker by which the pipe is found.

use std::{fs, io, path::Path, time::Duration};

use tokio::net::windows::named_pipe::{ClientOptions, NamedPipeClient, NamedPipeServer, ServerOptions};

use super::{Input, Output};

const ERROR_PIPE_BUSY: i32 = 231;

/// Standard input.
pub fn stdin() -> io::Result<Input> {
    Ok(Box::new(tokio::io::stdin()))
}

/// Standard output.
pub fn stdout() -> io::Result<Output> {
    Ok(Box::new(tokio::io::stdout()))
}

/// Takes connections for a path.
pub struct Listener {
    name: String,
    next: NamedPipeServer,
}

impl Listener {
    /// Listens for `path`, which appears only when connections to it are taken.
    pub fn bind(path: &Path) -> io::Result<Self> {
        let name = pipe_name(path);
        let next = ServerOptions::new().first_pipe_instance(true).create(&name)?;
        fs::write(path, "").map(|()| Self { name, next })
    }

    /// The next connection.
    pub async fn accept(&mut self) -> io::Result<NamedPipeServer> {
        self.next.connect().await?;
        Ok(std::mem::replace(&mut self.next, ServerOptions::new().create(&self.name)?))
    }
}

/// The process that opened an accepted connection. Windows tells it only through unsafe code.
pub fn peer_pid(_: &NamedPipeServer) -> Option<u32> {
    None
}

/// Connects to the listener for `path`. The error is `ConnectionRefused` if its process is gone.
pub async fn connect(path: &Path) -> io::Result<NamedPipeClient> {
    loop {
        match ClientOptions::new().open(pipe_name(path)) {
            // Windows has no event that can be awaited for the next free instance.
            Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY) => {
                tokio::time::sleep(Duration::from_millis(10)).await
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(io::ErrorKind::ConnectionRefused.into());
            }
            opened => return opened,
        }
    }
}

fn pipe_name(path: &Path) -> String {
    format!(r"\\.\pipe\rollcall-{}", path.file_stem().unwrap_or_default().display())
}
