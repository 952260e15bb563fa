//! Pipes and sockets on the event loop, and Unix sockets.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::fs::{FileTypeExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use tokio::net::{UnixListener, UnixStream, unix::pipe};

use super::{Input, Output};

/// A socket's path must fit in `sun_path`, of which macOS has the least.
const MAX_SOCKET_PATH: usize = 103;

/// Tokio's own stdin costs a thread hop for each read, so it serves only files and terminals.
pub fn stdin() -> io::Result<Input> {
    Ok(match Stream::of(io::stdin())? {
        Stream::Pipe(pipe) => Box::new(pipe::Receiver::from_owned_fd(pipe)?),
        Stream::Socket(socket) => Box::new(socket),
        Stream::Other => Box::new(tokio::io::stdin()),
    })
}

/// Standard output, on the event loop unless it is a file or a terminal.
pub fn stdout() -> io::Result<Output> {
    Ok(match Stream::of(io::stdout())? {
        Stream::Pipe(pipe) => Box::new(pipe::Sender::from_owned_fd(pipe)?),
        Stream::Socket(socket) => Box::new(socket),
        Stream::Other => Box::new(tokio::io::stdout()),
    })
}

enum Stream {
    Pipe(OwnedFd),
    /// What Node gives its children.
    Socket(UnixStream),
    Other,
}

impl Stream {
    fn of(standard: impl AsFd) -> io::Result<Self> {
        let file = File::from(standard.as_fd().try_clone_to_owned()?);
        let kind = file.metadata()?.file_type();
        if kind.is_socket() {
            let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
            socket.set_nonblocking(true)?;
            return UnixStream::from_std(socket).map(Self::Socket);
        }
        Ok(if kind.is_fifo() { Self::Pipe(file.into()) } else { Self::Other })
    }
}

/// Takes connections at a path.
pub struct Listener(UnixListener);

impl Listener {
    /// Listens at `path`, which appears only when connections to it are taken.
    pub fn bind(path: &Path) -> io::Result<Self> {
        let unready = path.with_extension("new");
        let (short, _folder) = shorten(&unready)?;
        let listener = UnixListener::bind(short)?;
        fs::set_permissions(&unready, fs::Permissions::from_mode(0o600))?;
        fs::rename(&unready, path).map(|()| Self(listener))
    }

    /// The next connection.
    pub async fn accept(&mut self) -> io::Result<UnixStream> {
        self.0.accept().await.map(|(stream, _)| stream)
    }
}

/// The process that opened an accepted connection, unless it is in another pid namespace.
pub fn peer_pid(stream: &UnixStream) -> Option<u32> {
    stream.peer_cred().ok()?.pid()?.try_into().ok().filter(|pid| *pid != 0)
}

/// Connects to the listener at `path`. The error is `ConnectionRefused` if its process is gone.
pub async fn connect(path: &Path) -> io::Result<UnixStream> {
    let (short, _folder) = shorten(path)?;
    UnixStream::connect(short).await
}

/// Linux can name a long path through a descriptor of its folder, which must stay open meanwhile.
fn shorten(path: &Path) -> io::Result<(PathBuf, Option<File>)> {
    match path.parent().zip(path.file_name()) {
        Some((folder, name)) if cfg!(target_os = "linux") && path.as_os_str().len() > MAX_SOCKET_PATH => {
            let folder = File::open(folder)?;
            Ok((Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name), Some(folder)))
        }
        _ => Ok((path.into(), None)),
    }
}
