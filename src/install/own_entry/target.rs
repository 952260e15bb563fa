//! Joining what the client has passed to a wrapper with what its entry says.

use std::collections::BTreeMap;

use crate::{
    config::{Host, Launch, Remote, edit::EntryEditor, secrets},
    os::host::env_name,
};

/// An entry's command line behind its wrapper, and its `env`, with no variable filled in.
pub struct Unfilled {
    words: Vec<String>,
    env: Vec<(String, String)>,
}

/// Whether a client may have changed `text` before it passed it on.
pub fn may_be_filled_in(text: &str) -> bool {
    text.contains(['$', '{', '~'])
}

impl Unfilled {
    pub fn of(entry: &EntryEditor) -> Self {
        let mut words = entry.words().unwrap_or_default();
        words.drain(..EntryEditor::inner_start(&words));
        Self { words, env: entry.pairs(&entry.env_keys()) }
    }

    /// The variables that name a secret to fetch, and that the client took for one of its own and emptied.
    pub fn garbled(&self, host: &Host) -> Vec<&str> {
        let fetches = |value: &str| value.contains("${file:") || value.contains("${command:");
        let is_garbled = |(name, value): &&(String, String)| {
            fetches(value) && !host.var(name).is_some_and(|it| fetches(&it))
        };
        self.env.iter().filter(is_garbled).map(|(name, _)| name.as_str()).collect()
    }

    fn value(&self, name: &str) -> Option<&str> {
        self.env.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// `given`, with the variables of this entry that the client did not pass on. `read` is the entry, resolved.
    pub fn at_start(&self, given: Launch, read: &Launch, host: &Host) -> Launch {
        let garbled = self.garbled(host);
        self.with_variables(given, read, |name| self.value(name).is_some() && !garbled.contains(&name))
    }

    /// This entry as it is `read`, but with what the client had filled into the entry `before` and is still there.
    pub fn after_edit(&self, mut given: Launch, read: &Launch, before: &Self, host: &Host) -> Launch {
        let words = |launch: &Launch| [std::slice::from_ref(&launch.command), &launch.args].concat();
        let (given_words, mut new) = (words(&given), words(read));
        for (word, written) in new.iter_mut().zip(&self.words).filter(|(_, it)| may_be_filled_in(it)) {
            let place = before.words.iter().position(|it| it == written);
            if let Some(place) = place.filter(|_| before.words.len() == given_words.len()) {
                word.clone_from(&given_words[place]);
            }
        }
        given.args = new.split_off(1);
        given.command = new.concat();
        for (gone, _) in before.env.iter().filter(|(name, _)| self.value(name).is_none()) {
            given.env.remove(&env_name(gone));
        }
        let garbled = self.garbled(host);
        self.with_variables(given, read, |name| {
            let is_filled = self.value(name).is_some_and(may_be_filled_in) && !garbled.contains(&name);
            is_filled && self.value(name) == before.value(name)
        })
    }

    /// Sets the entry's variables as they are `read`, but for those that `given` has and that are the client's.
    fn with_variables(&self, mut given: Launch, read: &Launch, is_clients: impl Fn(&str) -> bool) -> Launch {
        for name in &read.own_env {
            let key = env_name(name);
            if let Some(value) =
                read.env.get(&key).filter(|_| !is_clients(name) || !given.env.contains_key(&key))
            {
                given.env.insert(key, value.clone());
            }
        }
        let own = read.own_env.iter().chain(self.env.iter().map(|(name, _)| name));
        let own: BTreeMap<_, _> =
            own.filter_map(|name| Some((name, given.env.get(&env_name(name))?))).collect();
        for (name, value) in &own {
            secrets::note_own(name, &value.to_string_lossy());
        }
        given.own_env = own.into_keys().cloned().collect();
        given
    }
}

/// `now`, with what has not been edited since `before` as the client filled it in.
pub fn remote_with_edits(given: Remote, before: &Remote, now: &Remote) -> Remote {
    let mut remote = now.clone();
    if before.url == now.url {
        remote.url = given.url;
    }
    for (name, value) in &given.headers {
        if before.headers.get(name) == now.headers.get(name) {
            remote.headers.insert(name, value.clone());
        }
    }
    remote
}
