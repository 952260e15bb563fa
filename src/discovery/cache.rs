//! A server's last offer on disk, so that a second start can list before the server has started.

use std::{
    fs::{self, File},
    io,
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, Once},
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::task::spawn_blocking;

use super::{Agreement, Audience, Declared, List, Listing, Mode, Offer, Server, offer::Rules};
use crate::{
    config::Target,
    os::process,
    report::redact::{known_secrets, looks_secret},
    state,
    upstream::auth::Login,
    wire::{Object, json},
};

const VERSION: u32 = 1;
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
pub(super) struct Cache {
    file: PathBuf,
    /// All that could change what the server lists, secrets included.
    identity: String,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    checksum: String,
    offer: Vec<Piece>,
}

/// A part of the offer's JSON. A weak password can be an ordinary word of a description.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Piece {
    Text(String),
    /// Where a secret stands in the identity, which is not stored.
    Secret(Range<usize>),
}

impl Cache {
    /// The file's name is a hash of the identity, and gives none of it away.
    pub fn of(server: &Server, declared: &Declared) -> Option<Self> {
        let is_cached =
            server.context.mode == Mode::Serve && !matches!(server.audience, Audience::Copy { .. });
        let state = server.context.state.as_ref().filter(|_| is_cached)?;
        let identity = match server.config.target.as_ref().ok()? {
            Target::Process(launch) => {
                // The rest of an inherited environment, PATH too, changes with every shell.
                let matters =
                    |name: &str| launch.own_env.iter().any(|own| own == name) || names_a_credential(name);
                let env: Vec<_> =
                    launch.env.iter().filter(|(name, _)| matters(&name.to_string_lossy())).collect();
                let cwd = std::env::current_dir().ok()?.join(launch.cwd.as_deref().unwrap_or("".as_ref()));
                let program = process::resolve(launch).and_then(fs::canonicalize).ok();
                format!("{:?}", (program, &launch.command, &launch.args, env, cwd))
            }
            Target::Remote(remote) => {
                let headers: Vec<_> = remote
                    .headers
                    .iter()
                    .map(|(name, value)| (name, String::from_utf8_lossy(value.as_bytes())))
                    .collect();
                format!(
                    "{:?}",
                    (remote.url.as_str(), headers, &remote.oauth, Login::new(remote, Some(state)).identity())
                )
            }
        };
        let options = &server.config.options;
        let identity = format!("{identity} {:?}", (options.protocol, &options.tools, &declared.capabilities));
        let name: String =
            Sha256::digest(&identity).iter().take(16).map(|byte| format!("{byte:02x}")).collect();
        Some(Self { file: state.join("catalogs").join(name).with_extension("json"), identity })
    }

    pub fn read(&self, server: &Server) -> Option<Offer> {
        let stored: Stored = serde_json::from_slice(&fs::read(&self.file).ok()?).ok()?;
        let pieces = stored.offer.iter().map(|piece| match piece {
            Piece::Text(text) => Some(text.as_str()),
            Piece::Secret(place) => self.identity.get(place.clone()),
        });
        let content: String = pieces.collect::<Option<_>>()?;
        if stored.version != VERSION || stored.checksum != checksum(&content) {
            return None;
        }
        let content = Object::parse(&content.into()).ok()?;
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
        let Some(stored) = offer
            .and_then(encode)
            .and_then(|content| self.without_secrets(&String::from_utf8_lossy(&content)))
        else {
            return fs::remove_file(&self.file)
                .or_else(|error| if self.file.exists() { Err(error) } else { Ok(()) });
        };
        let stored = json::encode(&stored);
        if fs::read(&self.file).is_ok_and(|kept| kept == stored) {
            return File::options().write(true).open(&self.file)?.set_modified(SystemTime::now());
        }
        static PRUNED: Once = Once::new();
        PRUNED.call_once(|| prune(&self.file.with_file_name("")));
        state::write_unsynced(&self.file, &stored)
    }

    /// None if the content holds a secret that the next start could not put back.
    fn without_secrets(&self, content: &str) -> Option<Stored> {
        let (mut offer, mut done) = (Vec::new(), 0);
        for secret in known_secrets(content) {
            let start = self.identity.find(&content[secret.clone()])?;
            offer.extend([
                Piece::Text(content[done..secret.start].into()),
                Piece::Secret(start..start + secret.len()),
            ]);
            done = secret.end;
        }
        offer.push(Piece::Text(content[done..].into()));
        Some(Stored { version: VERSION, checksum: checksum(content), offer })
    }
}

/// Terminals and agents export keys of their sessions, which no server logs in with.
fn names_a_credential(variable: &str) -> bool {
    looks_secret(variable, "any value") && (!variable.contains("SESSION") || variable.contains("TOKEN"))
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

fn checksum(content: &str) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(content.as_bytes()))
}
