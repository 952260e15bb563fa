//! Joining what the client has passed to a wrapper with what its entry says.

use std::ffi::OsStr;

use crate::config::{Launch, Remote, secrets};

/// `given`, with what the entry sets and the client did not pass on, and with the edits from `before` to `now`.
pub fn launch_with_edits(
    mut given: Launch,
    before: &Launch,
    now: &Launch,
    in_env: &[String],
    is_restart: bool,
) -> Launch {
    let words = |launch: &Launch| [std::slice::from_ref(&launch.command), &launch.args].concat();
    if is_restart {
        // A word that has not been edited stays as the client filled it in.
        let filled: Vec<_> = words(before).into_iter().zip(words(&given)).collect();
        let is_aligned = before.args.len() == given.args.len();
        let fill = |word: &String| {
            filled
                .iter()
                .find(|(before, _)| is_aligned && before == word)
                .map_or(word, |(_, given)| given)
                .clone()
        };
        (given.command, given.args) = (fill(&now.command), now.args.iter().map(fill).collect());
    }
    if before.cwd != now.cwd {
        given.cwd.clone_from(&now.cwd);
    }
    for gone in before.own_env.iter().filter(|name| !now.own_env.contains(name)) {
        given.env.remove(OsStr::new(gone));
    }
    for name in &now.own_env {
        let key = OsStr::new(name);
        let is_clients =
            in_env.contains(name) && before.env.get(key) == now.env.get(key) && before.own_env.contains(name);
        if let Some(value) = now.env.get(key).filter(|_| !is_clients || !given.env.contains_key(key)) {
            given.env.insert(key.to_owned(), value.clone());
        }
    }
    given.own_env = now
        .own_env
        .iter()
        .chain(in_env)
        .filter(|it| given.env.contains_key(OsStr::new(it)))
        .cloned()
        .collect();
    given.own_env.sort();
    given.own_env.dedup();
    for name in &given.own_env {
        secrets::note_own(name, &given.env[OsStr::new(name)].to_string_lossy());
    }
    given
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
