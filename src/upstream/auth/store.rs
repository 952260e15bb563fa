//! A login's file.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
    time::Duration,
};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rmcp::transport::auth::StoredCredentials;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    config::Remote,
    report::redact::register_token,
    state::{self, StateDir},
};

pub(super) const VERSION: u32 = 1;
/// Longer than another process's renewal can take.
const LOCK_WAIT: Duration = Duration::from_secs(45);
const WANTED_SCOPES: usize = 100;

/// Where the login for one URL and client is kept.
#[derive(Clone)]
pub(super) struct Store(PathBuf);

/// The contents of a login's file.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredLogin {
    pub version: u32,
    /// Drawn at each login, and kept through renewals.
    pub id: String,
    /// The `WWW-Authenticate` header that led to the authorization server.
    pub challenge: Option<String>,
    /// The secret that dynamic registration gave. One from the config is not copied here.
    pub client_secret: Option<String>,
    /// Scopes that the server has asked for since, for the next login.
    pub wanted_scopes: Vec<String>,
    /// The tokens, with the client and the issuer that they belong to.
    pub credentials: StoredCredentials,
}

impl Store {
    pub fn of(remote: &Remote, state: &StateDir) -> Self {
        let client = remote.oauth.client_id.as_deref().unwrap_or_default();
        let digest = Sha256::digest(format!("{} {client}", remote.url));
        let host =
            remote.url.host_str().unwrap_or_default().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let name = format!("{host:.64}-{}.json", BASE64_URL_SAFE_NO_PAD.encode(&digest[..18]));
        Self(state.join("logins").join(name))
    }

    pub fn load(&self) -> Result<Option<StoredLogin>, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let unusable = |why: String| format!("the login in {} cannot be used: {why}", self.0.display());
        // serde's own message could quote a token.
        let damaged = |error: serde_json::Error| unusable(format!("it is damaged at line {}", error.line()));
        let text = match fs::read(&self.0) {
            Ok(text) => text,
            // A state folder that is out of reach holds no login, and most servers need none.
            Err(_) if !self.0.exists() => return Ok(None),
            Err(error) => return Err(unusable(error.to_string())),
        };
        let Versioned { version } = serde_json::from_slice(&text).map_err(damaged)?;
        if version != VERSION {
            return Err(unusable(format!(
                "its format is version {version}, and this rollcall reads {VERSION}"
            )));
        }
        let login: StoredLogin = serde_json::from_slice(&text).map_err(damaged)?;
        if let Some(secret) = &login.client_secret {
            register_token(secret);
        }
        Ok(Some(login))
    }

    /// Waits until no other process is changing the login. Dropping the file lets them go on.
    pub async fn lock(&self) -> Result<File, String> {
        let path = self.0.with_extension("lock");
        let locked = tokio::time::timeout(LOCK_WAIT, off_thread(move || state::lock(&path))).await;
        locked.map_err(|_| format!("another rollcall keeps {} locked", self.0.display()))?
    }

    /// Replaces the login, and then releases `lock`.
    pub async fn save(&self, login: &StoredLogin, lock: File) -> Result<(), String> {
        let (path, text) = (self.0.clone(), serde_json::to_vec_pretty(login));
        // The thread holds the lock, since it goes on writing if this future is dropped.
        off_thread(move || {
            let _lock = lock;
            state::write_atomically(&path, &text?)
        })
        .await
    }

    /// Removes the login, and says whether there was one.
    pub async fn remove(&self) -> Result<bool, String> {
        let _lock = self.lock().await?;
        match fs::remove_file(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(|error| state::naming(&self.0)(error).to_string()),
        }
    }

    /// Notes `scopes`, which are separated by spaces, for the next login.
    pub async fn want_scopes(&self, scopes: &str) -> Result<(), String> {
        let lock = self.lock().await?;
        let Some(mut login) = self.load()? else { return Ok(()) };
        let known = login.wanted_scopes.len();
        add_scopes(&mut login.wanted_scopes, scopes.split_whitespace());
        login.wanted_scopes.truncate(WANTED_SCOPES);
        if login.wanted_scopes.len() == known { Ok(()) } else { self.save(&login, lock).await }
    }
}

/// Appends those of `more` that `scopes` lacks.
pub(super) fn add_scopes(scopes: &mut Vec<String>, more: impl IntoIterator<Item = impl AsRef<str>>) {
    for scope in more {
        if !scopes.iter().any(|known| known == scope.as_ref()) {
            scopes.push(scope.as_ref().to_owned());
        }
    }
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, String> {
    let done = tokio::task::spawn_blocking(work).await.map_err(io::Error::other).flatten();
    done.map_err(|error| format!("the login cannot be stored: {error}"))
}
