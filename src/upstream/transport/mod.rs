//! What carries the messages of one connection.

mod http;
pub(crate) mod shared;
mod stdio;

use std::sync::Arc;

pub(super) use self::{http::Http, stdio::Stdio};

pub(super) enum Transport {
    Stdio(Stdio),
    Http(Arc<Http>),
}
