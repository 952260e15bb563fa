//! `--shared` in an entry, and the servers that keep a process for each window all the same.

use super::{entries::Place, memory::Memory};
use crate::{
    agents::Dialect,
    config::{Sharing, edit::EntryEditor, invocation::Invocation},
};

const FLAG: &str = "--shared";
const KEY: &str = "sharing";
const PER_SESSION: &str = "per-session";

/// What a server holds for one conversation, by the starts of the words that give it away.
const STATEFUL: [(&str, &str); 4] = [
    ("a browser", "browser playwright puppeteer selenium stagehand webdriver appium chrom devtools firefox"),
    ("a chain of thoughts", "sequential"),
    ("a terminal or an interpreter", "terminal tmux iterm commander jupyter debugger gdb lldb"),
    ("the project that is being worked on", "serena"),
];

/// What the server `name`, launched as `words`, plainly keeps for one conversation.
fn conversation_state(name: &str, words: &[String]) -> Option<&'static str> {
    // Its other arguments, such as the folders that it serves, say nothing of what it is.
    let names_a_server = |word: &&str| word.contains("mcp") || word.contains("server-");
    let program = words.first().and_then(|command| command.rsplit(['/', '\\']).next());
    let telling = words.iter().map(String::as_str).filter(names_a_server).chain(program).chain([name]);
    let telling = telling.collect::<Vec<_>>().join(" ").to_lowercase();
    let has_word =
        |start| telling.split(|it: char| !it.is_alphanumeric()).any(|word| word.starts_with(start));
    STATEFUL.into_iter().find(|(_, starts)| starts.split(' ').any(has_word)).map(|(state, _)| state)
}

/// Whose process a `wrap --shared` uses, if its entry has `sharing`. The key may be missing where the client
/// takes none, or the entry was not found, so the command decides then as it does for `install`.
pub fn under_wrapper(sharing: Sharing, name: &str, words: &[String]) -> Sharing {
    match sharing {
        Sharing::PerSession => sharing,
        Sharing::PerUser if conversation_state(name, words).is_some() => Sharing::PerSession,
        _ => Sharing::AcrossWrappers,
    }
}

/// Adds `--shared` to the wrapper of a launched server, which becomes `program`, since an older one lacks the
/// flag. Gives what the server keeps for one conversation, if that is news.
pub(super) fn share(
    place: &Place,
    entry: &mut EntryEditor,
    memory: &mut Memory,
    program: &str,
    dialect: &Dialect,
) -> Result<Option<&'static str>, String> {
    let mut words = entry.words()?;
    let (dashes, state) = match words.split_first().and_then(|(command, args)| Invocation::of(command, args))
    {
        Some(Invocation::WrapsCommand { flags, args, .. }) if !flags.iter().any(|flag| flag == FLAG) => {
            let start = words.len() - args.len() - 1;
            (start - 1, conversation_state(&place.name, &words[start..]))
        }
        _ => return Ok(None),
    };
    words.insert(dashes, FLAG.into());
    words[0] = program.into();
    entry.set_words(&words)?;

    let state = state.filter(|_| entry.get(KEY).is_none());
    if state.is_some() && !dialect.checks_keys {
        let command = entry.first_of(&["command", "cmd"]).unwrap_or_default();
        entry.add_after(&entry.at(command), KEY, &PER_SESSION.into())?;
        memory.kept_apart.insert(place.label());
    }
    Ok(state)
}

/// Takes out the key that [`share`] wrote, unless it has been edited.
pub(super) fn undo(place: &Place, entry: &mut EntryEditor, memory: &mut Memory) -> Result<(), String> {
    if memory.kept_apart.remove(&place.label()) && entry.text(KEY) == Some(PER_SESSION) {
        entry.document.remove(&entry.at(KEY))?;
    }
    Ok(())
}
