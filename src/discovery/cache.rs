//! A server's last offer on disk, so that a second start can list before the server has started.
//!
//! A file is named by a hash of all that the entry says. The environment that a process inherits is not
//! part of that, since it changes with every shell and every session of an agent. Only its credentials
//! count, and only until one has been seen to change while the offer stayed the same.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io,
    ops::Range,
    sync::{Arc, Once},
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Agreement, Declared, List, Listing, Offer};
use crate::{
    config::{Launch, ServerConfig, Target},
    os::process,
    report::redact::{known_secrets, looks_secret},
    state::{StateDir, VersionedFile, fingerprint, prune},
    tasks::Lane,
    upstream::auth::Login,
    wire::{Object, json},
};

/// Each edit of an entry leaves a file behind, which goes once it has had no use for this long.
const UNUSED_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
/// How long a disk that hangs may hold up a handshake, or the exit.
const DISK_PATIENCE: Duration = Duration::from_secs(5);
/// Words in the names of the keys that terminals, editors and agents make for each of their sessions.
const PER_SESSION: [&str; 8] =
    ["SESSION", "MESSAGING", "IPC", "IDE", "AGENT", "THREAD", "CONVERSATION", "RUN"];

/// The stored offers of one gateway. A file that cannot be read or written only costs time.
pub struct Cache {
    state: StateDir,
    /// Reads and writes take turns, so that they land in order.
    disk: Lane,
}

/// Which offer is meant.
pub struct CacheKey {
    pub config: Arc<ServerConfig>,
    pub declared: Declared,
}

impl Cache {
    pub fn new(state: StateDir) -> Self {
        Self { state, disk: Lane::default() }
    }

    pub async fn read(&self, key: CacheKey) -> Option<Offer> {
        let config = key.config.clone();
        let read = self.with_slot(key, Slot::read).await;
        read.inspect_err(|error| {
            tracing::info!(server = config.name, "its stored lists are not used: {error}")
        })
        .ok()?
    }

    /// Keeps `offer` as the server's last, or with none forgets what was kept.
    pub async fn write(&self, key: CacheKey, offer: Option<Offer>) {
        let config = key.config.clone();
        if let Err(error) = self.with_slot(key, move |slot| slot.write(offer.as_ref())).await {
            tracing::warn!(server = config.name, "its lists cannot be stored: {error}");
        }
    }

    async fn with_slot<T: Send + 'static>(
        &self,
        key: CacheKey,
        work: impl FnOnce(&Slot) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let state = self.state.clone();
        timeout(DISK_PATIENCE, self.disk.run(move || work(&Slot::of(key, &state)?))).await??
    }
}

/// Where one server's offer is kept.
struct Slot {
    config: Arc<ServerConfig>,
    file: VersionedFile<Stored>,
    /// All in the entry that could change what the server lists, secrets included.
    identity: String,
    /// The inherited variables that are named like credentials.
    credentials: BTreeMap<String, String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Stored {
    /// Of the offer's JSON.
    checksum: String,
    offer: Vec<Piece>,
    /// A fingerprint of each inherited credential that the offer was listed with.
    credentials: BTreeMap<String, String>,
    /// The variables that have changed and made no difference to the offer.
    irrelevant: BTreeSet<String>,
}

/// A part of the offer's JSON. A weak password can be an ordinary word of a description.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Piece {
    Text(String),
    /// Where a secret stands in an inherited variable or, with none, in the identity. Neither is stored.
    Secret {
        variable: Option<String>,
        place: Range<usize>,
    },
}

impl Slot {
    fn of(CacheKey { config, declared }: CacheKey, state: &StateDir) -> io::Result<Self> {
        let (target, credentials) = match &config.target {
            Ok(Target::Process(launch)) => {
                let is_own = |name: &str| launch.own_env.iter().any(|own| own == name);
                let env: Vec<_> =
                    launch.env.iter().filter(|(name, _)| is_own(&name.to_string_lossy())).collect();
                let cwd = std::env::current_dir()?.join(launch.cwd.as_deref().unwrap_or("".as_ref()));
                let program = process::resolve(launch).and_then(fs::canonicalize).ok();
                (format!("{:?}", (program, &launch.command, &launch.args, env, cwd)), credentials_of(launch))
            }
            Ok(Target::Remote(remote)) => {
                let headers: Vec<_> = remote
                    .headers
                    .iter()
                    .map(|(name, value)| (name, String::from_utf8_lossy(value.as_bytes())))
                    .collect();
                let login = Login::new(remote, Some(state)).identity();
                (format!("{:?}", (remote.url.as_str(), headers, &remote.oauth, login)), BTreeMap::new())
            }
            Err(failure) => return Err(io::Error::other(failure.to_string())),
        };
        // Under `wrap` an entry's `env` is inherited too, so two entries may differ in nothing but the name.
        let identity =
            format!("{target} {:?}", (&config.name, config.options.protocol, &declared.capabilities));
        let file =
            VersionedFile::at(state.join("catalogs").join(fingerprint(&identity)).with_extension("json"));
        Ok(Self { config, file, identity, credentials })
    }

    fn read(&self) -> io::Result<Option<Offer>> {
        let fits = |stored: &Stored| self.changed_since(stored).is_subset(&stored.irrelevant);
        Ok(self.file.load()?.filter(fits).and_then(|stored| self.decode(&stored)))
    }

    fn write(&self, offer: Option<&Offer>) -> io::Result<()> {
        let content = offer.and_then(encode).map(|content| String::from_utf8_lossy(&content).into_owned());
        let Some((pieces, checksum)) =
            content.and_then(|content| Some((self.without_secrets(&content)?, checksum(&content))))
        else {
            return self.file.remove().map(drop);
        };
        // A damaged file is replaced.
        let before = self.file.load().ok().flatten();
        let irrelevant = match &before {
            Some(before) if before.checksum == checksum => &before.irrelevant | &self.changed_since(before),
            Some(before) if self.changed_since(before).is_empty() => before.irrelevant.clone(),
            _ => BTreeSet::new(),
        };
        let stored = Stored { checksum, offer: pieces, credentials: self.fingerprints(), irrelevant };
        if before.as_ref() == Some(&stored) {
            return File::options().write(true).open(self.file.path())?.set_modified(SystemTime::now());
        }
        static PRUNED: Once = Once::new();
        PRUNED.call_once(|| prune(&self.file.path().with_file_name(""), UNUSED_FOR));
        self.file.save_unsynced(&stored)
    }

    /// Too short to confirm a guess at a password.
    fn fingerprints(&self) -> BTreeMap<String, String> {
        let short = |value| fingerprint(format!("{} {value}", self.identity))[..4].to_owned();
        self.credentials.iter().map(|(name, value)| (name.clone(), short(value))).collect()
    }

    /// The inherited credentials that have come, gone or changed.
    fn changed_since(&self, stored: &Stored) -> BTreeSet<String> {
        let (now, then) = (self.fingerprints(), &stored.credentials);
        now.keys().chain(then.keys()).filter(|&name| now.get(name) != then.get(name)).cloned().collect()
    }

    fn decode(&self, stored: &Stored) -> Option<Offer> {
        let pieces = stored.offer.iter().map(|piece| match piece {
            Piece::Text(text) => Some(text.as_str()),
            Piece::Secret { variable: None, place } => self.identity.get(place.clone()),
            Piece::Secret { variable: Some(name), place } => self.credentials.get(name)?.get(place.clone()),
        });
        let content =
            pieces.collect::<Option<String>>().filter(|content| checksum(content) == stored.checksum)?;
        let content = Object::parse(&content.into()).ok()?;
        let agreement = Agreement::new(content.str("revision")?.parse().ok()?, content.object("handshake")?);
        let mut offer = Offer::default();
        offer.agreement = Some(Arc::new(agreement));
        for list in List::ALL {
            offer.replace(list, Listing::new(list, &content.array(list.member())?, false), &self.config);
        }
        Some(offer)
    }

    /// None if the content holds a secret that the next start could not put back.
    fn without_secrets(&self, content: &str) -> Option<Vec<Piece>> {
        let (mut pieces, mut done) = (Vec::new(), 0);
        for secret in known_secrets(content) {
            let inherited = self.credentials.iter().map(|(name, value)| (Some(name), value));
            let (variable, start) = std::iter::once((None, &self.identity))
                .chain(inherited)
                .find_map(|(name, text)| Some((name.cloned(), text.find(&content[secret.clone()])?)))?;
            pieces.extend([
                Piece::Text(content[done..secret.start].into()),
                Piece::Secret { variable, place: start..start + secret.len() },
            ]);
            done = secret.end;
        }
        pieces.push(Piece::Text(content[done..].into()));
        Some(pieces)
    }
}

fn credentials_of(launch: &Launch) -> BTreeMap<String, String> {
    let is_credential = |name: &String| {
        looks_secret(name, "any value")
            && !launch.own_env.contains(name)
            && !name.split('_').any(|word| PER_SESSION.contains(&word))
    };
    let variables =
        launch.env.iter().map(|(name, value)| (name.display().to_string(), value.display().to_string()));
    variables.filter(|(name, _)| is_credential(name)).collect()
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
