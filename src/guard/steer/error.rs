//! The reasons for refusing a steer.

use std::io;

use crate::report::api;

/// A steer must fit, with its label, in what any client lets a hook or a small result add to a context.
pub const MAX_TEXT_BYTES: usize = 8000;

/// Why a steer was not accepted, or not cancelled.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum SteerError {
    /// The text is blank.
    #[error("the text is empty")]
    EmptyText,
    /// The text has this many bytes.
    #[error("the text is too long: {0} bytes, and the limit is {MAX_TEXT_BYTES}")]
    TextTooLong(usize),
    /// No such session is remembered.
    #[error("unknown session {0:?}; `rollcall sessions` lists those that are known")]
    UnknownSession(String),
    /// The session has no open run.
    #[error("session {0:?} is not running: it has no active run")]
    NotRunning(String),
    /// Another run is open than the one that the operator meant.
    #[error("the run id does not match: {open} is active, not {expected:?}")]
    WrongRun {
        /// The run that the request named.
        expected: String,
        /// The run that is open.
        open: String,
    },
    /// This many steers wait already.
    #[error("the queue is full, at its limit of {0}; `rollcall steer --cancel ID` makes room")]
    QueueFull(usize),
    /// No steer with this id waits.
    #[error("no steer {0} is waiting: it has been delivered or cancelled, or never was")]
    UnknownSteer(u32),
    /// It is too late to cancel or forward this steer.
    #[error("steer {0} is being delivered")]
    BeingDelivered(u32),
    /// The request came from a server that a gateway launched.
    #[error("this process was started by an MCP server or is one, and only the operator may steer")]
    LaunchedServer,
    /// The disk, or the replicas' store, refused.
    #[error("the journal of steers failed: {0}")]
    Journal(#[from] io::Error),
}

impl SteerError {
    /// As it travels in the control API.
    pub fn report(&self) -> api::SteerRefused {
        api::SteerRefused { reason: <&str>::from(self).into(), message: self.to_string() }
    }
}
