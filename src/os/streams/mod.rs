//! The standard streams and the owner-only socket, which each platform has in its own way.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod native;

pub use native::{Accepted, Connected, Listener, connect, peer_pid, stdin, stdout};

/// With no descriptor to spare, nothing says when one is free again.
pub const ACCEPT_PAUSE: std::time::Duration = std::time::Duration::from_millis(100);

/// Standard input.
pub type Input = Box<dyn tokio::io::AsyncRead + Send + Unpin>;
/// Standard output.
pub type Output = Box<dyn tokio::io::AsyncWrite + Send + Unpin>;
