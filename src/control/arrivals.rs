//! Notices gateways starting and ending, by their sockets.

use std::{io, sync::Arc};

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

use super::folder;
use crate::state::{self, StateDir};

/// Watches the folder of the control sockets. The default watches nothing.
#[derive(Default)]
pub struct Arrivals {
    changed: Arc<Notify>,
    _watcher: Option<RecommendedWatcher>,
}

impl Arrivals {
    /// Starts to watch. Look for the running gateways after this, so that none is missed.
    pub fn watch(state: &StateDir) -> io::Result<Self> {
        state::create_private_dir(&folder(state))?;
        let changed = Arc::new(Notify::new());
        let announce = changed.clone();
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            if !event.is_ok_and(|event| event.kind.is_access()) {
                announce.notify_one();
            }
        });
        let mut watcher = watcher.map_err(io::Error::other)?;
        watcher.watch(&folder(state), RecursiveMode::NonRecursive).map_err(io::Error::other)?;
        Ok(Self { changed, _watcher: Some(watcher) })
    }

    /// Waits until the folder has changed since the last return. Cancel-safe.
    pub async fn next(&self) {
        self.changed.notified().await;
    }
}
