//! A login's file.

use std::{fs::File, io, time::Duration};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rmcp::transport::auth::StoredCredentials;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    config::Remote,
    report::redact::register_token,
    state::{self, StateDir, VersionedFile},
    tasks,
};

/// Longer than another process's renewal can take.
const LOCK_WAIT: Duration = Duration::from_secs(45);
const WANTED_SCOPES: usize = 100;

/// Where the login for one URL and client is kept.
#[derive(Clone)]
pub(super) struct Store(VersionedFile<StoredLogin>);

/// The contents of a login's file.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredLogin {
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
        Self(VersionedFile::at(state.join("logins").join(name)))
    }

    /// Reads the login on this thread.
    pub fn load_blocking(&self) -> Result<Option<StoredLogin>, String> {
        let login = match self.0.load() {
            Ok(login) => login,
            // A state folder that is out of reach holds no login, and most servers need none.
            Err(_) if !self.0.path().exists() => None,
            Err(error) => return Err(format!("the login cannot be used: {error}")),
        };
        if let Some(secret) = login.as_ref().and_then(|login| login.client_secret.as_ref()) {
            register_token(secret);
        }
        Ok(login)
    }

    pub async fn load(&self) -> Result<Option<StoredLogin>, String> {
        let store = self.clone();
        let loaded = tasks::blocking(move || store.load_blocking()).await;
        loaded.map_err(|error| format!("the login cannot be read: {error}"))?
    }

    /// Waits until no other process is changing the login. Dropping the file lets them go on.
    pub async fn lock(&self) -> Result<File, String> {
        let path = self.0.path().with_extension("lock");
        let locked = tokio::time::timeout(LOCK_WAIT, off_thread(move || state::lock(&path))).await;
        locked.map_err(|_| format!("another rollcall keeps {} locked", self.0.path().display()))?
    }

    /// Replaces the login, and then releases `lock`.
    pub async fn save(&self, login: StoredLogin, lock: File) -> Result<(), String> {
        let file = self.0.clone();
        // The thread holds the lock, since it goes on writing if this future is dropped.
        off_thread(move || {
            let _lock = lock;
            file.save(&login)
        })
        .await
    }

    /// Removes the login, and says whether there was one.
    pub async fn remove(&self) -> Result<bool, String> {
        let (file, _lock) = (self.0.clone(), self.lock().await?);
        off_thread(move || file.remove()).await
    }

    /// Notes `scopes`, which are separated by spaces, for the next login.
    pub async fn want_scopes(&self, scopes: &str) -> Result<(), String> {
        let lock = self.lock().await?;
        let Some(mut login) = self.load().await? else { return Ok(()) };
        let known = login.wanted_scopes.len();
        add_scopes(&mut login.wanted_scopes, scopes.split_whitespace());
        login.wanted_scopes.truncate(WANTED_SCOPES);
        if login.wanted_scopes.len() == known { Ok(()) } else { self.save(login, lock).await }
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
    let done = tasks::blocking(work).await.flatten();
    done.map_err(|error| format!("the login cannot be changed: {error}"))
}
