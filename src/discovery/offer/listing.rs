//! One list of one server: the entries that are offered, and those that are not.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::Mutex;

use super::{entry::Entry, list::List};
use crate::{
    agents::tool_rules::{self, ToolRules},
    config::{ServerConfig, lock::Pins},
    report::redact::excerpt,
    wire::Object,
};

/// How many entries that a server has dropped are remembered.
const MAX_DROPPED: usize = 1024;

/// Whether a tool is offered, and if not, what keeps it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum ToolState {
    /// It is listed.
    Offered,
    /// A filter keeps it out.
    Filtered,
    /// Its definition would break the client.
    Withheld,
    /// It is new or changed since the lock file was written.
    Held,
    /// It was offered, and its server has dropped it.
    Removed,
    /// It was offered, and its server is down.
    Unavailable,
}

/// An entry that is not offered.
#[derive(Clone, Debug, PartialEq)]
pub struct Absent {
    /// The server's own name or URI for it.
    pub key: String,
    /// As the server sent it; `{}` for a tool that only the lock file knows.
    pub definition: Bytes,
    pub state: ToolState,
    pub reason: String,
}

/// The names of the offered entries that differ from one list to the next.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Changes {
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub changed: Vec<String>,
}

/// One list of one server.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// What is offered.
    pub entries: Vec<Arc<Entry>>,
    /// What is not.
    pub absent: Vec<Absent>,
    /// What was repaired, withheld or held, whoever the client is.
    pub warnings: Vec<String>,
    /// The length of the offered definitions together.
    pub bytes: usize,
    /// All that the server listed, before filters and pins.
    pub(super) checked: Vec<Result<Arc<Entry>, Absent>>,
    /// What was offered before, and is no longer listed.
    pub(super) dropped: Vec<Absent>,
    /// The offered entries that some client refuses.
    pub(super) flawed: Vec<Arc<Entry>>,
    /// The rules of the clients that have been served this list or an earlier one.
    pub(super) served_to: Arc<Mutex<Vec<&'static ToolRules>>>,
    /// The pins that it was screened with.
    pub(super) pins: Option<Arc<Pins>>,
    is_fetched: bool,
}

impl Changes {
    /// Whether clients would see no difference.
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty() && self.changed.is_empty()
    }
}

impl Listing {
    /// Checks each definition, since one bad one can cost a client every server's. Nothing is offered until the
    /// listing has entered an [`Offer`](super::Offer).
    pub(in crate::discovery) fn new(list: List, definitions: &[Bytes], mirrors_arguments: bool) -> Self {
        let mut seen = HashSet::new();
        let check = |text: &Bytes| {
            let definition = Object::parse(text).unwrap_or_default();
            let key = definition.str(list.key()).unwrap_or_default().into_owned();
            let entry = match key.as_str() {
                "" => Err(String::from_utf8_lossy(text).into()),
                key if seen.contains(key) => Err("it is listed twice; the first is served".into()),
                key => Entry::check(list, key, definition, mirrors_arguments),
            };
            seen.extend(entry.is_ok().then(|| key.clone()));
            let state = ToolState::Withheld;
            entry.map(Arc::new).map_err(|why| Absent {
                key,
                definition: text.clone(),
                state,
                reason: excerpt(&why, 240),
            })
        };
        Self { checked: definitions.iter().map(check).collect(), is_fetched: true, ..Self::default() }
    }

    /// Every definition as the server sent it.
    pub(in crate::discovery) fn definitions(&self) -> impl Iterator<Item = &Bytes> {
        self.checked.iter().map(|checked| checked.as_ref().map_or_else(|it| &it.definition, |it| &it.sent))
    }

    /// Notes that a client with these rules is served the list, so that the report says what was changed for it.
    pub fn serve_to(&self, rules: &'static ToolRules) {
        let mut served_to = self.served_to.lock();
        served_to.retain(|earlier| *earlier != rules);
        served_to.push(rules);
    }

    /// The rules of the client whose file has the server, and of those that have been served, the latest last.
    pub fn clients(&self, config: &ServerConfig) -> Vec<&'static ToolRules> {
        let mut clients = self.served_to.lock().clone();
        let owner = config.origin.profile().map_or(&tool_rules::UNKNOWN, |agent| agent.tool_rules);
        if !clients.contains(&owner) {
            clients.insert(0, owner);
        }
        clients
    }

    /// The last of [`clients`](Self::clients).
    pub fn latest_client(&self, config: &ServerConfig) -> &'static ToolRules {
        self.clients(config).pop().unwrap_or(&tool_rules::UNKNOWN)
    }

    /// Whether the server has given this list, in this run or in the one that was cached.
    pub fn is_fetched(&self) -> bool {
        self.is_fetched
    }

    /// Takes over what outlasts a list.
    pub(super) fn succeed(&mut self, earlier: &Self) {
        let listed: HashSet<_> = self.keys().collect();
        let reason = format!("its server stopped listing it at {:.0}", jiff::Timestamp::now());
        let gone =
            earlier.entries.iter().filter(|entry| !listed.contains(entry.key.as_str())).map(|entry| Absent {
                key: entry.key.clone(),
                definition: entry.sent.clone(),
                state: ToolState::Removed,
                reason: reason.clone(),
            });
        let still_gone =
            earlier.dropped.iter().filter(|absent| !listed.contains(absent.key.as_str())).cloned();
        self.dropped = gone.chain(still_gone).take(MAX_DROPPED).collect();
        self.served_to = earlier.served_to.clone();
    }

    /// The server's own names for all that it listed.
    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.checked.iter().map(|checked| checked.as_ref().map_or_else(|it| &*it.key, |it| &*it.key))
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        (self.is_fetched, &self.pins) == (other.is_fetched, &other.pins)
            && self.definitions().eq(other.definitions())
            && (&self.absent, &self.warnings) == (&other.absent, &other.warnings)
    }

    /// How the offered entries differ from those of an `earlier` list.
    pub fn changes_since(&self, earlier: &Self) -> Changes {
        let mut before: HashMap<_, _> =
            earlier.entries.iter().map(|entry| (&entry.key, &entry.sent)).collect();
        let mut changes = Changes::default();
        for entry in &self.entries {
            match before.remove(&entry.key) {
                None => changes.added.push(entry.key.clone()),
                Some(sent) if *sent != entry.sent => changes.changed.push(entry.key.clone()),
                Some(_) => {}
            }
        }
        let gone = earlier.entries.iter().filter(|entry| before.contains_key(&entry.key));
        changes.removed = gone.map(|entry| entry.key.clone()).collect();
        changes
    }
}
