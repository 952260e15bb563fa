//! A server's last offer on disk, so that a second start can list before the server has started.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{Arc, Once},
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use sha2::{Digest, Sha256};
use tokio::task::spawn_blocking;

use super::{Agreement, Audience, Declared, List, Listing, Mode, Offer, Server, offer::Rules};
use crate::{
    config::Target,
    report::redact::{holds_secret, looks_secret},
    state,
    upstream::auth::Login,
    wire::{Object, json},
};

const VERSION: &str = "1";
/// Each edit of an entry leaves a file behind, which goes once it has had no use for this long.
const UNUSED_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// Keeps `offer` as the server's last, or with none forgets what was kept.
pub(super) async fn keep(server: Arc<Server>, offer: Option<Offer>) {
    let declared = server.shared.lock().declared.clone();
    let Some(cache) = declared.and_then(|declared| Cache::of(&server, &declared)) else { return };
    let _turn = server.context.disk.lock().await;
    if let Ok(Err(error)) = spawn_blocking(move || cache.store(offer.as_ref())).await {
        tracing::warn!(server = server.name(), "its catalogue cannot be cached: {error}");
    }
}

/// Where one server's offer is kept. A file that cannot be read or written only costs time.
pub(super) struct Cache(PathBuf);

impl Cache {
    /// The file for all that could change what the server lists. Its name gives none of that away.
    pub fn of(server: &Server, declared: &Declared) -> Option<Self> {
        let is_cached =
            server.context.mode == Mode::Serve && !matches!(server.audience, Audience::Copy { .. });
        let state = server.context.state.as_ref().filter(|_| is_cached)?;
        let identity = match server.config.target.as_ref().ok()? {
            Target::Process(launch) => {
                // The rest of an inherited environment changes with every shell.
                let matters = |name: &str, value: &str| {
                    name == "PATH"
                        || launch.own_env.iter().any(|own| own == name)
                        || looks_secret(name, value)
                };
                let env: Vec<_> = launch
                    .env
                    .iter()
                    .filter(|(name, value)| matters(&name.to_string_lossy(), &value.to_string_lossy()))
                    .collect();
                let cwd = std::env::current_dir().ok()?.join(launch.cwd.as_deref().unwrap_or("".as_ref()));
                format!("{:?}", (&launch.command, &launch.args, env, cwd))
            }
            Target::Remote(remote) => {
                let headers: Vec<_> =
                    remote.headers.iter().map(|(name, value)| (name, value.as_bytes())).collect();
                format!(
                    "{:?}",
                    (remote.url.as_str(), headers, &remote.oauth, Login::new(remote, Some(state)).identity())
                )
            }
        };
        let options = &server.config.options;
        let key = Sha256::digest(format!(
            "{:?}",
            (identity, options.protocol, &options.tools, &declared.capabilities)
        ));
        let name: String = key.iter().take(16).map(|byte| format!("{byte:02x}")).collect();
        Some(Self(state.join("catalogs").join(name).with_extension("json")))
    }

    pub fn read(&self, server: &Server) -> Option<Offer> {
        let stored = Object::parse(&fs::read(&self.0).ok()?.into()).ok()?;
        let content = stored.object("offer").filter(|_| stored.get("version") == Some(VERSION.as_bytes()))?;
        if stored.bytes("checksum")? != checksum(content.original()) {
            return None;
        }
        let agreement = Agreement::new(content.str("revision")?.parse().ok()?, content.object("handshake")?);
        let mut offer = Offer::default();
        offer.agreement = Some(Arc::new(agreement));
        let rules = Rules { tools: &server.config.options.tools, mirrors_arguments: false };
        for list in List::ALL {
            offer[list] = Arc::new(Listing::check(list, &content.array(list.member())?, rules));
        }
        Some(offer)
    }

    fn store(&self, offer: Option<&Offer>) -> io::Result<()> {
        let Some(content) = offer.and_then(encode).filter(|content| !holds_secret(content)) else {
            return fs::remove_file(&self.0)
                .or_else(|error| if self.0.exists() { Err(error) } else { Ok(()) });
        };
        let stored = Object::default()
            .with("version", VERSION)
            .with("checksum", checksum(&content))
            .with("offer", content)
            .to_bytes();
        if fs::read(&self.0).is_ok_and(|kept| kept == stored) {
            return File::options().write(true).open(&self.0)?.set_modified(SystemTime::now());
        }
        static PRUNED: Once = Once::new();
        PRUNED.call_once(|| prune(&self.0.with_file_name("")));
        state::write_atomically(&self.0, &stored)
    }
}

fn prune(folder: &Path) {
    for file in fs::read_dir(folder).into_iter().flatten().flatten() {
        let age = file
            .metadata()
            .and_then(|metadata| metadata.modified())
            .ok()
            .and_then(|time| time.elapsed().ok());
        if age > Some(UNUSED_FOR) {
            // Another gateway may have been quicker.
            drop(fs::remove_file(file.path()));
        }
    }
}

fn encode(offer: &Offer) -> Option<Bytes> {
    let agreement = offer.agreement.as_ref()?;
    let mut content = Object::default()
        .with("revision", json::string(agreement.revision.as_str()))
        .with("handshake", agreement.result.clone());
    for list in List::ALL {
        content.set(list.member(), json::array(offer[list].definitions()));
    }
    Some(content.into())
}

fn checksum(content: &[u8]) -> Bytes {
    json::string(&format!("{:016x}", xxhash_rust::xxh3::xxh3_64(content)))
}
