//! The one HTTP client: kept connections, redirects, cookies and compressed bodies.

mod body;
mod connection;
mod cookies;
mod endpoint;
mod error;
pub(crate) mod pool;
mod request_first;

pub use self::{
    body::ResponseBody,
    connection::send_once,
    endpoint::{Endpoint, HttpRequest, HttpResponse},
    error::HttpError,
};
