//! Pipes and sockets on the event loop, and Unix sockets.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::fs::{FileTypeExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

use tempfile::TempPath;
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

/// The listener's end of a connection.
pub type Accepted = UnixStream;
/// The other end.
pub type Connected = UnixStream;

/// Takes connections at a path.
pub struct Listener(UnixListener);

impl Listener {
    /// Listens at `path`, which appears only when connections to it are taken.
    pub fn bind(path: &Path) -> io::Result<Self> {
        let unready = path.with_extension("new");
        // A process that was killed just here may have left one.
        drop(fs::remove_file(&unready));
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

/// Another path to the same place that fits a socket's address, for as long as the value beside it is kept.
fn shorten(path: &Path) -> io::Result<(PathBuf, Box<dyn Send>)> {
    match path.parent().zip(path.file_name()).filter(|_| path.as_os_str().len() > MAX_SOCKET_PATH) {
        Some((folder, name)) if cfg!(target_os = "linux") => {
            let folder = File::open(folder)?;
            Ok((Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name), Box::new(folder)))
        }
        Some((folder, name)) => link_to(folder).map(|link| (link.join(name), Box::new(link) as _)),
        None => Ok((path.into(), Box::new(()))),
    }
}

/// A link that is removed when it is dropped. It is in `/tmp`, since macOS's `$TMPDIR` alone takes half of an address.
fn link_to(folder: &Path) -> io::Result<TempPath> {
    let folder = std::path::absolute(folder)?;
    let link = tempfile::Builder::new().prefix("rollcall").make_in("/tmp", |link| symlink(&folder, link))?;
    Ok(link.into_temp_path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_socket_is_reached_however_long_its_path() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("long".repeat(40));
        fs::create_dir(&folder).unwrap();
        let _listener = Listener::bind(&folder.join("a.sock")).unwrap();
        connect(&folder.join("a.sock")).await.unwrap();

        // This is the way of macOS, on any Unix.
        let link = link_to(&folder).unwrap();
        UnixStream::connect(link.join("a.sock")).await.unwrap();
        UnixListener::bind(link.join("b.sock")).unwrap();
        let place = link.to_path_buf();
        drop(link);
        assert!(folder.join("b.sock").exists() && !place.is_symlink());
    }
}
