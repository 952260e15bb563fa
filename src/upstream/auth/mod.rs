//! OAuth towards remote servers: logging in, keeping tokens, and renewing them.

use http::HeaderValue;

use super::HttpAnswer;
use crate::{config::Remote, state::StateDir};

/// The source of one remote server's `Authorization` header.
#[derive(Debug)]
pub struct Login {}

impl Login {
    /// The login for `remote`. Nothing is read until a header is asked for.
    pub fn new(_remote: &Remote, _state: Option<&StateDir>) -> Self {
        Self {}
    }

    /// The header for the next request: none without a login, or if the config has its own.
    pub async fn authorization(&self) -> Result<Option<HeaderValue>, String> {
        Ok(None)
    }

    /// Tells logins apart: it stays the same when a token is renewed. It may read the login's file.
    pub fn identity(&self) -> Option<String> {
        None
    }

    /// Takes a 401 or 403, and says whether there is now another token to try once.
    pub async fn rejected(&self, _answer: &HttpAnswer) -> Result<bool, String> {
        Ok(false)
    }
}
