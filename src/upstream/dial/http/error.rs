//! Why an HTTP request got no usable answer.

use std::{error::Error, io, time::Duration};

use http::StatusCode;

use crate::upstream::dial::DialError;

/// Why an HTTP request got no usable answer.
#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    /// HTTP cannot carry the URL or the headers.
    #[error("the request cannot be sent: {0}")]
    Unsendable(String),
    /// No connection came about.
    #[error("{0}")]
    Dial(#[from] DialError),
    /// No connection came about in this time.
    #[error("no connection came about within {}s", .0.as_secs())]
    DialTimeout(Duration),
    /// What came back is not HTTP; the text is the parser's complaint.
    #[error("the answer is not HTTP: {0}")]
    NotHttp(String),
    /// The connection ended early.
    #[error("{reason}")]
    Closed {
        /// How it ended.
        reason: String,
        /// False if no byte of the request had been written.
        was_sent: bool,
    },
    /// The body says that it is compressed, and does not decompress.
    #[error("bad gzip data: {0}")]
    Gzip(io::Error),
    /// The body is longer than its reader takes.
    #[error("the answer is longer than {0} bytes")]
    TooLong(usize),
    /// The status is no success, where only a success is of use.
    #[error("the server answered {status}: {excerpt}")]
    Status {
        /// The status.
        status: StatusCode,
        /// The start of the body, with secrets masked.
        excerpt: String,
    },
}

impl HttpError {
    /// The end of a connection, with what caused it.
    pub(super) fn closed(error: &hyper::Error, was_sent: bool) -> Self {
        let causes = std::iter::successors(error.source(), |&cause| cause.source());
        let reason = causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"));
        Self::Closed { reason, was_sent }
    }

    /// Whether the request may have reached the server.
    pub fn was_sent(&self) -> bool {
        !matches!(
            self,
            Self::Unsendable(_) | Self::Dial(_) | Self::DialTimeout(_) | Self::Closed { was_sent: false, .. }
        )
    }
}
