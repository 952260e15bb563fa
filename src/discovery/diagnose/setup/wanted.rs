//! Reads from a server's output which variables it asks for.

use super::case::Case;
use crate::{
    discovery::diagnose::mentions,
    report::{
        lines::{Line, Role},
        redact::{is_placeholder, words_of},
    },
};

/// How programs say that they were not given something.
const LACKS: &[&str] = &[
    "require",
    "not set",
    "n't set",
    "unset",
    "missing",
    "must be set",
    "must be defined",
    "must be specified",
    "must set",
    "please set",
    "set the ",
    "set your ",
    "provide",
    "undefined",
    "not defined",
    "keyerror",
    "not found",
    "not configured",
    "not specified",
    "is empty",
    "be empty",
    "need",
    "could not find",
    "couldn't find",
];
/// Last words that mean the same.
pub const KINDS: &[&[&str]] = &[
    &["key", "token", "secret", "pat", "apikey", "apitoken"],
    &["url", "uri", "host", "endpoint", "dsn", "string", "address"],
    &["password", "pass", "pwd", "passwd"],
    &["user", "username", "email", "login"],
];
/// How far a list of variables may run after the line that opens it.
const LIST_LINES: usize = 12;

/// The variables that a server asks for.
pub struct Wanted {
    /// Each is a set that would do.
    pub choices: Vec<Vec<String>>,
    pub line: usize,
}

pub fn says_lack(line: &Line) -> bool {
    let text = line.text.to_ascii_lowercase();
    let says_none = text.starts_with("no ")
        || text.starts_with("set ")
        || mentions(&text, &[": no ", ". set ", ": set "]);
    (says_none || mentions(&text, LACKS)) && !text.contains("optional")
}

pub fn wanted(case: &Case) -> Option<Wanted> {
    let strongest = case.lines[case.deciding?].role;
    let least = if strongest >= Role::Vague { Role::Vague } else { Role::Chatter };
    let is_about_defaults = |line: &Line| {
        line.role < Role::Vague && mentions(&line.text, &["default", "falling back", "deprecat"])
    };
    let is_lack = |line: &Line| line.role >= least && says_lack(line) && !is_about_defaults(line);
    let mut wanted: Option<Wanted> = None;
    let lacks = case.lines.iter().enumerate().filter(|(_, line)| is_lack(line));
    for (at, line) in lacks.clone() {
        let mut choices = choices_in(&line.text);
        if choices.is_empty() {
            choices = choices_after(&case.lines, at);
        }
        match &mut wanted {
            _ if choices.is_empty() => {}
            None => wanted = Some(Wanted { choices, line: at }),
            Some(Wanted { choices: all, line }) if *all == choices => *line = at,
            // Each further line that names one set adds to what is wanted.
            Some(Wanted { choices: all, .. }) if choices.len() == 1 && all.len() == 1 => {
                choices[0].retain(|name| !all[0].contains(name));
                all[0].append(&mut choices[0]);
            }
            Some(_) => {}
        }
    }
    wanted.or_else(|| from_a_schema(case)).or_else(|| {
        let (line, said) = lacks.clone().next_back()?;
        let is_about_arguments = mentions(&said.text, &["argument", "option", " --", "module", "file"]);
        let name = described(&said.text, &case.text)
            .or_else(|| described(&said.text, case.readme()).filter(|_| !is_about_arguments))?;
        Some(Wanted { choices: vec![vec![name]], line })
    })
}

/// The variable in `documentation` that a sentence such as "No access token was provided" is about.
fn described(sentence: &str, documentation: &str) -> Option<String> {
    let said = words_of(sentence);
    let is_of_a_kind = |word: &String| KINDS.iter().any(|kind| kind.contains(&word.as_str()));
    let is_of_that_kind =
        |name: &String| words_of(name).last().is_some_and(|last| said.contains(last) && is_of_a_kind(last));
    let shared = |name: &String| words_of(name).iter().filter(|word| said.contains(word)).count();
    let names = names_in(documentation).into_iter().filter(is_of_that_kind);
    names.rev().max_by_key(|name| (shared(name), documentation.matches(name.as_str()).count()))
}

/// The names in the list or the advice that follows a line which has none.
fn choices_after(lines: &[Line], at: usize) -> Vec<Vec<String>> {
    let rest = lines[at + 1..]
        .iter()
        .take(LIST_LINES)
        .take_while(|line| line.role > Role::Usage && !mentions(&line.text, &["optional"]));
    let mut named =
        rest.map(|line| (line, choices_in(&line.text))).filter(|(_, choices)| !choices.is_empty());
    let Some((_, mut choices)) = named.next() else { return Vec::new() };
    let offers_a_choice = mentions(&lines[at].text, &["one of", "either"]);
    for (line, more) in named.take_while(|(line, more)| {
        line.text
            .trim_start_matches(|c: char| !c.is_alphabetic())
            .trim_start_matches("export ")
            .starts_with(&more[0][0])
    }) {
        let more: Vec<String> =
            more.into_iter().take(1).flatten().filter(|name| !choices.concat().contains(name)).collect();
        match choices.last_mut() {
            Some(last) if !offers_a_choice && !mentions(&line.text, &["default"]) => last.extend(more),
            _ if offers_a_choice && !more.is_empty() => choices.push(more),
            _ => {}
        }
    }
    choices
}

/// The fields that pydantic or zod found missing in a server's settings.
fn from_a_schema(case: &Case) -> Option<Wanted> {
    let line = case
        .lines
        .iter()
        .rposition(|line| mentions(&line.text, &["validation error", "zoderror", "invalid_type"]))?;
    let rest = &case.lines[line..];
    let is_pydantic = case.lines[line].text.contains("validation error");
    let fields = rest
        .windows(2)
        .filter(|pair| mentions(&pair[1].text, &["field required"]) && !pair[0].text.contains([' ', '.']));
    let mut names: Vec<String> = fields.map(|pair| pair[0].text.to_ascii_uppercase()).collect();
    if !is_pydantic {
        let texts = case.lines.iter().map(|line| line.text.as_str());
        names = names_in(&texts.filter(|text| text.contains(['[', '"', '\''])).collect::<Vec<_>>().join(" "));
    }
    (!names.is_empty()).then(|| Wanted { choices: vec![names], line })
}

/// "A and B, or C" as `[[A, B], [C]]`.
fn choices_in(text: &str) -> Vec<Vec<String>> {
    // Variables that are only set for a condition, as in "A is required when B is set", are not wanted.
    let text = [" when ", " if ", " unless "].iter().fold(text, |text, word| {
        text.split_once(word).filter(|(head, _)| !names_in(head).is_empty()).map_or(text, |(head, _)| head)
    });
    let parts = text.split(" or ").flat_map(|part| part.split(" OR ")).flat_map(|part| part.split("(or "));
    let mut choices: Vec<Vec<String>> = parts.map(names_in).filter(|names| !names.is_empty()).collect();
    if choices.len() > 1 && !text.contains(" and ") && !text.contains('+') || mentions(text, &["one of"]) {
        choices = choices.concat().into_iter().map(|name| vec![name]).collect();
    }
    choices
}

/// The names of variables in `text`, each once.
pub fn names_in(text: &str) -> Vec<String> {
    let takes_one_word = mentions(text, &["env", "keyerror"]) && text.len() < 200;
    let is_variable = |word: &&str| {
        let first = word.split('_').next().unwrap_or(word);
        let is_upper =
            first.starts_with(|c: char| c.is_ascii_uppercase()) && !first.contains(char::is_lowercase);
        let is_error_code = ["ERR_", "EAI_", "UND_", "SQLITE_CANT", "ERROR_", "INVALID_", "MISSING_"]
            .iter()
            .any(|start| word.starts_with(start))
            || ["_FOUND", "_ERROR", "_FAILED", "_REQUIRED", "_MISSING", "_"]
                .iter()
                .any(|end| word.ends_with(end));
        let is_one_word = takes_one_word
            && word.len() > 3
            && ![
                "ERROR", "FATAL", "WARN", "WARNING", "INFO", "JSON", "HTTP", "HTTPS", "ENOENT", "README",
                "NOTE",
            ]
            .contains(word)
            && [" env", "' env", "\" env", "` env", " is ", "'", " must"]
                .iter()
                .any(|after| text.contains(&format!("{word}{after}")));
        is_upper && (word.contains('_') || is_one_word) && !is_error_code && !is_placeholder(word)
    };
    let mut names: Vec<String> = Vec::new();
    for name in text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(is_variable) {
        if !names.iter().any(|known| known == name) {
            names.push(name.to_owned());
        }
    }
    names
}
