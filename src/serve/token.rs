//! The bearer token, and where it comes from.

use std::{env, fs, io, path::PathBuf};

use http::{HeaderMap, header};
use subtle::ConstantTimeEq;

use crate::{
    config::TOKEN_VARIABLE as VARIABLE,
    report::redact::register_secret,
    state::{self, StateDir},
};

/// The file is the bare token, so that `cat` gives it; the token's start is the format's version.
const STORED_PREFIX: &str = "rc1_";

/// The bearer token that clients must send.
pub struct Token {
    value: String,
    /// Where it is stored, unless it came from the environment.
    pub file: Option<PathBuf>,
}

impl Token {
    /// `ROLLCALL_TOKEN`, else the one in the state folder, which is made at the first need.
    pub fn obtain(state: Option<&StateDir>) -> io::Result<Self> {
        let token = match (env::var(VARIABLE), state) {
            (Ok(value), _) if value.trim().is_empty() => {
                return Err(io::Error::other(format!("{VARIABLE} is set and empty")));
            }
            (Ok(value), _) => Self { value: value.trim().into(), file: None },
            (Err(env::VarError::NotPresent), Some(state)) => Self::stored(state).map_err(|error| {
                io::Error::other(format!("no token can be stored ({error}); set {VARIABLE}"))
            })?,
            (Err(error), _) => return Err(io::Error::other(format!("{VARIABLE}: {error}"))),
        };
        register_secret(&token.value);
        Ok(token)
    }

    /// One that the caller has chosen.
    pub(super) fn given(value: &str) -> Self {
        register_secret(value);
        Self { value: value.into(), file: None }
    }

    /// A random one that is stored nowhere.
    pub fn unknown() -> Self {
        Self {
            value: format!("{STORED_PREFIX}{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>()),
            file: None,
        }
    }

    pub(super) fn as_str(&self) -> &str {
        &self.value
    }

    /// Whether `headers` have it as their bearer token.
    pub(super) fn is_in(&self, headers: &HeaderMap) -> bool {
        bearer(headers).is_some_and(|token| self.is(token))
    }

    /// Compares in constant time.
    pub(super) fn is(&self, given: &[u8]) -> bool {
        given.ct_eq(self.value.as_bytes()).into()
    }

    fn stored(state: &StateDir) -> io::Result<Self> {
        let file = state.join("token");
        let read =
            || fs::read_to_string(&file).map(|text| text.trim().to_owned()).map_err(state::naming(&file));
        if !read().is_ok_and(|value| !value.is_empty()) {
            let _only_maker = state::lock(&state.join("token.lock"))?;
            if !read().is_ok_and(|value| !value.is_empty()) {
                state::write_atomically(&file, Self::unknown().value.as_bytes())?;
            }
        }
        Ok(Self { value: read()?, file: Some(file.clone()) })
    }
}

/// The bearer token in `headers`.
pub(crate) fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.as_bytes().split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii())
}
