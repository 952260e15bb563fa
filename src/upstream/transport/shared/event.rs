//! What a hub and its wrappers say to each other, between the server's messages.

use std::{ffi::OsString, path::PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::wire::{BYTE_ORDER_MARK, Rope, json};

/// Starts the line of an event. No JSON text starts with it.
const MARK: u8 = 0x1e;

/// A hub and its wrappers are of one version, so nothing here needs to stay compatible.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Each wrapper mints every so-manieth id. The id of an answer thus names its wrapper.
pub const ID_STEP: u64 = 256;

/// What a hub is started with. It goes through the hub's stdin, since it holds secrets.
#[derive(Serialize, Deserialize)]
pub struct Charter {
    pub version: String,
    pub socket: PathBuf,
    /// The file to create once the server has sent a request.
    pub asks: PathBuf,
    pub command: String,
    pub args: Vec<String>,
    pub env: Vec<(OsString, OsString)>,
    pub cwd: Option<PathBuf>,
    pub message_bytes: usize,
}

/// A line that is no message of the server's, or for it.
#[derive(Serialize, Deserialize)]
pub enum Event {
    /// A wrapper's first line.
    Join,
    /// A wrapper's last line. With a reason, the process is ended for all.
    Leave(Option<String>),

    /// The hub's first line, with the ids of both processes.
    Seated { hub: u32, server: u32, first_id: u64 },
    /// The wrapper needs a process of its own, for this reason. It may be the hub's first line.
    Apart(String),
    /// The wrapper is to send no call until its client's roots are known.
    Held,
    /// Its client's roots are those of the process.
    Admitted,
    /// They are others, and this is their fingerprint.
    OtherRoots(String),

    /// A piece of the server's stderr.
    Stderr(Blob),
    /// What stands on its stdout after the last line end.
    Unfinished(Blob),
    /// The ends of a line that was too long.
    TooLong { start: Blob, end: Option<Blob> },
    /// This request is the only one left that an unusable answer without an id can have been for.
    Unanswered(u64),
    /// The process has ended by itself, with this status in the system's own form.
    Exited(i64),
    /// The process has closed a pipe and runs on.
    Closed(String),
    /// The hub has ended the process, or this wrapper's connection.
    Ended(String),
}

/// Bytes that need not be text.
#[derive(Serialize, Deserialize)]
pub struct Blob(String);

impl Blob {
    pub fn of(bytes: &[u8]) -> Self {
        Self(BASE64_STANDARD.encode(bytes))
    }

    pub fn bytes(&self) -> Bytes {
        BASE64_STANDARD.decode(&self.0).unwrap_or_default().into()
    }
}

impl Event {
    /// None if `line` is the server's.
    pub fn of(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line.strip_prefix(&[MARK])?).ok()
    }

    pub fn encode(&self) -> Rope {
        let mut line = Rope::default();
        line.push(&[MARK]);
        line.push(&json::encode(self));
        line
    }
}

/// A line to be passed on as it is, but for any marks at its start. Byte order marks go too: the reader drops
/// one, and what follows it could then pass for an event.
pub fn verbatim(line: &Bytes) -> Rope {
    let (mut text, mut rest) = (Rope::default(), &line[..]);
    while let Some(after) = rest.strip_prefix(&[MARK]).or_else(|| rest.strip_prefix(BYTE_ORDER_MARK)) {
        rest = after;
    }
    text.share(line, line.len() - rest.len()..line.len());
    text
}
