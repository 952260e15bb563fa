//! Tokio's standard streams, and named pipes.
//!
//! All users' pipes share one set of names, so a pipe gets a random one, which the file at the socket's path
//! holds. A pipe's default access lets only its owner and administrators write to it.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::windows::fs::OpenOptionsExt,
    path::Path,
    time::Duration,
};

use tokio::net::windows::named_pipe::{ClientOptions, NamedPipeClient, NamedPipeServer, ServerOptions};

use super::{Input, Output};
use crate::tasks::blocking;

const ERROR_PIPE_BUSY: i32 = 231;
const FILE_FLAG_DELETE_ON_CLOSE: u32 = 0x0400_0000;

/// Standard input.
pub fn stdin() -> io::Result<Input> {
    Ok(Box::new(tokio::io::stdin()))
}

/// Standard output.
pub fn stdout() -> io::Result<Output> {
    Ok(Box::new(tokio::io::stdout()))
}

/// The listener's end of a connection.
pub type Accepted = NamedPipeServer;
/// The other end.
pub type Connected = NamedPipeClient;

/// Takes connections for a path.
pub struct Listener {
    /// Windows removes it however this process ends, so that it never leads to a name that another may take.
    _file: File,
    name: String,
    next: NamedPipeServer,
}

impl Listener {
    /// Listens for `path`, which appears only when connections to it are taken.
    pub fn bind(path: &Path) -> io::Result<Self> {
        let id = format!("{:032x}", rand::random::<u128>());
        let (name, unready) = (pipe_name(&id), path.with_extension("new"));
        let next = ServerOptions::new().first_pipe_instance(true).create(&name)?;
        let mut options = File::options();
        options.write(true).create(true).truncate(true).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
        let mut file = options.open(&unready)?;
        file.write_all(id.as_bytes())?;
        fs::rename(&unready, path).map(|()| Self { _file: file, name, next })
    }

    /// The next connection. Cancel-safe.
    pub async fn accept(&mut self) -> io::Result<NamedPipeServer> {
        let connected = self.next.connect().await;
        // An instance that has failed is replaced too, or it would fail again.
        let stream = std::mem::replace(&mut self.next, ServerOptions::new().create(&self.name)?);
        connected.map(|()| stream)
    }
}

/// The process that opened an accepted connection. Windows tells it only through unsafe code.
pub fn peer_pid(_: &NamedPipeServer) -> Option<u32> {
    None
}

/// Connects to the listener for `path`. The error is `NotFound` or `ConnectionRefused` if its process is gone.
pub async fn connect(path: &Path) -> io::Result<NamedPipeClient> {
    let path = path.to_owned();
    let id = blocking(|| fs::read_to_string(path)).await?.map_err(|error| match error.kind() {
        // So says a file that is being removed.
        io::ErrorKind::PermissionDenied => io::Error::new(io::ErrorKind::ConnectionRefused, error),
        _ => error,
    })?;
    loop {
        match ClientOptions::new().open(pipe_name(&id)) {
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

fn pipe_name(id: &str) -> String {
    format!(r"\\.\pipe\rollcall-{id}")
}
