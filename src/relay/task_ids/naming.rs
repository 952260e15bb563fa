//! The id that clients get for a server's task: a tag that only this gateway can make, then the server's id.
//!
//! The id can be worked out again from the server's, and the server from the id. So it outlives the gateway's
//! process wherever the task does. A user gets it behind a seal that is theirs alone.

use std::{io, sync::Arc};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::sync::OnceCell;

use crate::{
    config::Target,
    discovery::{Audience, Context, Mode, Server},
    state::{self, StateDir, VersionedFile},
    tasks::blocking,
};

/// The length of a tag, in characters.
const TAG_LENGTH: usize = 20;

pub(super) struct Naming {
    context: Arc<Context>,
    /// For servers that end with this process.
    passing_key: String,
    /// For shared remote servers.
    stored_key: OnceCell<String>,
}

#[derive(Serialize, Deserialize)]
struct StoredKey {
    key: String,
}

impl Naming {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, passing_key: new_key(), stored_key: OnceCell::new() }
    }

    pub fn has_key(&self) -> bool {
        self.stored_key.initialized()
    }

    /// Takes `key` in the place of the stored one, unless that has been read.
    pub fn use_key(&self, key: String) {
        drop(self.stored_key.set(key));
    }

    /// Reads the stored key, or makes it. Without one, ids last as long as this process.
    pub async fn load_key(&self) {
        let load = async || {
            let Some(state) = self.context.state.clone() else { return new_key() };
            blocking(move || stored_key(&state)).await.flatten().unwrap_or_else(|error| {
                tracing::warn!("task ids will not outlive this process: {error}");
                new_key()
            })
        };
        self.stored_key.get_or_init(load).await;
    }

    pub fn id_for(&self, server: &Server, own_id: &str) -> String {
        let key = match (&server.audience, self.stored_key.get()) {
            _ if self.context.mode == Mode::Wrap => return own_id.into(),
            // There is no other client to keep the task from.
            (Audience::OnlyClient(_), _) => String::new(),
            (audience, Some(key))
                if audience.is_shared() && matches!(server.config().target, Ok(Target::Remote(_))) =>
            {
                format!("{key}{}", audience.user().map_or("", |user| user))
            }
            _ => format!("{}{server:p}", self.passing_key),
        };
        format!("{}.{own_id}", tag(&format!("{own_id}\0{}\0{key}", server.name())))
    }

    /// `id` as `user` knows it.
    pub fn seal(&self, id: &str, user: Option<&Arc<str>>) -> String {
        let Some(user) = user else { return id.into() };
        let key = self.stored_key.get().unwrap_or(&self.passing_key);
        tag(&format!("{}\0{user}{id}\0{key}", user.len())) + id
    }

    /// The id behind the seal, if that is `user`'s.
    pub fn unseal<'a>(&self, sealed: &'a str, user: Option<&Arc<str>>) -> Option<&'a str> {
        let id = sealed.get(user.map_or(0, |_| TAG_LENGTH)..)?;
        bool::from(self.seal(id, user).as_bytes().ct_eq(sealed.as_bytes())).then_some(id)
    }

    /// The server's own id within `id`, if `id` is that of one of its tasks.
    pub fn own_id<'a>(&self, server: &Server, id: &'a str) -> Option<&'a str> {
        let after_tag = id.split_once('.').map(|(_, own_id)| own_id);
        after_tag.into_iter().chain([id]).find(|own_id| self.id_for(server, own_id) == id)
    }
}

fn tag(text: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(text)[..TAG_LENGTH * 3 / 4])
}

fn stored_key(state: &StateDir) -> io::Result<String> {
    let file = VersionedFile::<StoredKey>::at(state.join("task-key.json"));
    let _only_maker = state::lock(&state.join("task-key.lock"))?;
    if let Some(stored) = file.load()? {
        return Ok(stored.key);
    }
    let stored = StoredKey { key: new_key() };
    file.save(&stored).map(|()| stored.key)
}

fn new_key() -> String {
    format!("{:032x}", rand::random::<u128>())
}
