//! Changes to a server's entry that may mend it.
//!
//! An edit names places in the entry and never repeats what stands there, so it applies to the entry as
//! written, with its variables unexpanded, and holds no secret.

use std::ops::Range;

/// Edits that are made together, in order. Each counts words as the one before has left them.
pub type Remedy = Vec<Edit>;

/// A value in an entry.
#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    /// A word of the server's own command line, behind any `rollcall wrap`. Word 0 is the command.
    Word(usize),
    /// A variable in `env`.
    Variable(String),
    /// A header.
    Header(String),
    /// The URL.
    Url,
    /// The working directory.
    Cwd,
}

/// One change to an entry. Words are counted as in [`Field::Word`].
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// Gives the field this value, and adds the field if the entry lacks it.
    Set(Field, String),
    /// Replaces the first occurrence of the first text with the second. An empty text is found at the start.
    Replace(Field, String, String),
    /// Asks the user for the field's value.
    Ask {
        /// Where the answer goes.
        field: Field,
        /// The answer is not echoed, and is kept out of a project's files.
        secret: bool,
    },
    /// Gives a variable in `env` the second name.
    RenameVariable(String, String),
    /// Makes the client pass on this variable of its own environment.
    PassVariable(String),
    /// Puts a folder first on `PATH` in `env`, before the entry's own `PATH` or else the inherited one.
    PrependPath(String),
    /// Puts words before the one at this index, or at the end if the index is their number.
    Insert(usize, Vec<String>),
    /// Removes words. If the command is among them, the first word that is left becomes the command.
    Remove(Range<usize>),
    /// Moves words back, to stand before the word at this index.
    Move(Range<usize>, usize),
    /// Takes a word that reads `NAME=VALUE` off the command line, and sets that variable in `env`.
    IntoVariable(usize),
    /// Splits a word as a shell would, which also takes off its quotes.
    Split(usize),
    /// Makes words into one, with a space between them.
    Join(Range<usize>),
    /// Makes words into one line for a shell, with quotes where it needs them.
    JoinForShell(Range<usize>),
}

impl Edit {
    /// The command line after this edit, which is unchanged if the edit is to another field.
    /// None if the edit does not fit these words.
    pub fn apply_to_words(&self, words: &[String]) -> Option<Vec<String>> {
        let (range, new) = match self {
            Self::Set(Field::Word(at), value) => (*at..at + 1, vec![value.clone()]),
            Self::Replace(Field::Word(at), from, to) => {
                let word = words.get(*at).filter(|word| word.contains(from))?;
                (*at..at + 1, vec![word.replacen(from, to, 1)])
            }
            Self::Insert(at, new) => (*at..*at, new.clone()),
            Self::Remove(range) => (range.clone(), Vec::new()),
            Self::Move(range, to) => {
                (*to..range.end, [words.get(range.clone())?, words.get(*to..range.start)?].concat())
            }
            Self::IntoVariable(at) => (*at..at + 1, Vec::new()),
            Self::Split(at) => (*at..at + 1, split_words(words.get(*at)?)?),
            Self::Join(range) => (range.clone(), vec![words.get(range.clone())?.join(" ")]),
            Self::JoinForShell(range) => {
                let quoted: Vec<_> = words.get(range.clone())?.iter().map(|word| for_shell(word)).collect();
                (range.clone(), vec![quoted.join(" ")])
            }
            _ => return Some(words.to_vec()),
        };
        let edited = [words.get(..range.start)?, &new, words.get(range.end..)?].concat();
        (!edited.is_empty()).then_some(edited)
    }
}

/// `line` split as a shell would, but for backslashes: in an entry they belong to Windows paths.
pub(crate) fn split_words(line: &str) -> Option<Vec<String>> {
    let has_escapes = line.contains("\\ ") || line.contains("\\\"");
    shell_words::split(&if has_escapes { line.to_owned() } else { line.replace('\\', r"\\") }).ok()
}

/// Operators and variables stay bare, since whoever split the line meant them for the shell.
fn for_shell(word: &str) -> String {
    let needs_quotes = word.is_empty() || word.contains([' ', '\'', '"', '(', ')', '#', '\\', '?']);
    let is_operator = word.chars().all(|c| "&|;<>12".contains(c));
    let hides_operator = word.contains(['&', '|', ';', '<', '>']) && !is_operator;
    if needs_quotes || hides_operator { shell_words::quote(word).into_owned() } else { word.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(edit: &Edit, words: &[&str]) -> Option<String> {
        let words: Vec<_> = words.iter().map(|&word| word.to_owned()).collect();
        Some(edit.apply_to_words(&words)?.join("|"))
    }

    #[test]
    fn edits_leave_variables_as_they_are_written() {
        let words = ["run", "--key ${KEY}", "a b", "--levl=${LEVEL}"];
        let respell = Edit::Replace(Field::Word(3), "--levl".into(), "--level".into());
        assert_eq!(edited(&Edit::Split(1), &words).unwrap(), "run|--key|${KEY}|a b|--levl=${LEVEL}");
        assert_eq!(edited(&respell, &words).unwrap(), "run|--key ${KEY}|a b|--level=${LEVEL}");
        assert_eq!(
            edited(&Edit::JoinForShell(2..4), &words).unwrap(),
            "run|--key ${KEY}|'a b' --levl=${LEVEL}"
        );
    }

    #[test]
    fn an_edit_that_does_not_fit_gives_nothing() {
        let absent = Edit::Replace(Field::Word(0), "x".into(), "y".into());
        for edit in
            [absent, Edit::Split(4), Edit::Insert(2, Vec::new()), Edit::Remove(0..1), Edit::Join(0..3)]
        {
            assert_eq!(edited(&edit, &["run"]), None, "{edit:?}");
        }
    }
}
