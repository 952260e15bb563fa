//! Arguments that a server's parser refuses.

use crate::{
    config::spelling::{nearest, squash},
    discovery::diagnose::{
        mentions,
        setup::{
            case::Case,
            command_line::Launcher,
            facts::{Kind, find_all},
            usage::{flags_in, go_flags, serving, subcommands},
            verdict::{Verdict, only, owned, quoted},
        },
    },
    report::{Cause, Edit, Field, Finding, lines::Role, redact::words_of},
};

/// Arguments that other launchers and servers need, and that restrict nothing. Only these are ever removed.
const HARMLESS: &[&str] = &["-y", "--yes", "--stdio", "stdio", "--"];
/// Flags that so many servers have that they are tried when a parser lists none.
const COMMON_FLAGS: &[&str] =
    &["--stdio", "--transport", "--read-only", "--readonly", "--config", "--api-key", "--port", "--host"];

/// Last words of a flag that say how its value is given, and not what it is about.
const FORMS: &[&str] =
    &["id", "ref", "name", "url", "uri", "path", "dir", "directory", "file", "key", "token"];

/// A flag that the server ignores, and that is a slip away from one that it asks for.
pub fn misspelt(case: &Case) -> Option<Verdict> {
    let asked: Vec<String> = case
        .lines
        .iter()
        .filter(|line| line.role >= Role::Complaint)
        .flat_map(|line| flags_in(&line.text))
        .collect();
    let known = flags_in(&case.text);
    // The advice after an error names flags that may be optional, so there only `--a-b` for `--aB` counts.
    let advice = case.lines.iter().skip(case.deciding? + 1).filter(|line| line.role > Role::Usage);
    let advised: Vec<String> = advice.flat_map(|line| flags_in(&line.text)).collect();
    case.flags().filter(|(_, flag)| !known.iter().any(|known| known == flag)).find_map(|(at, flag)| {
        let alike = advised.iter().filter(|advised| squash(advised) == squash(flag));
        let asked = asked.iter().chain(alike).filter(|asked| !case.words.contains(asked));
        let meant = nearest(flag, asked.map(String::as_str).filter(|asked| !are_opposites(flag, asked)))?;
        let verdict = respelt(|hint| Verdict::new(Finding::ArgumentUnknown, hint), at, flag, meant);
        Some(verdict.headed(format!("the entry has {flag}, and the server asks for {meant}")))
    })
}

/// `-transport` for `--transport`.
pub fn one_dash(case: &Case) -> Option<Verdict> {
    let is_long = |flag: &str| {
        let long = format!("-{flag}");
        COMMON_FLAGS.contains(&long.as_str()) || case.text.contains(&long) || case.readme().contains(&long)
    };
    let is_refused = case.states(&[Kind::UnknownFlag, Kind::UnknownWord, Kind::MissingArgument]);
    let (at, flag) = case
        .flags()
        .find(|(_, flag)| is_refused && !flag.starts_with("--") && flag.len() > 3 && is_long(flag))?;
    let verdict = respelt(|hint| Verdict::new(Finding::ArgumentUnknown, hint), at, flag, &format!("-{flag}"));
    Some(verdict.headed(format!("{flag} has one dash, and needs two")))
}

/// A server's flag before the package. npx takes it for a setting of its own, without a word.
pub fn taken_by_npx(case: &Case) -> Option<Verdict> {
    const OF_NPX: &[&str] = &[
        "--yes",
        "--no",
        "--package",
        "--call",
        "--quiet",
        "--silent",
        "--registry",
        "--cache",
        "--prefix",
        "--prefer",
        "--offline",
        "--loglevel",
        "--node-options",
        "--ignore",
        "--legacy",
        "--workspace",
        "--force",
    ];
    let has_gone_astray = matches!(case.failure.cause, Cause::NotMcp | Cause::WrongTransport)
        || case.states(&[Kind::UnknownPackage, Kind::NotCached, Kind::UnknownExecutable]);
    let is_foreign = |&(at, flag): &(usize, &str)| {
        case.command_line.options().contains(&at)
            && flag.len() > 2
            && flag.starts_with("--")
            && !OF_NPX.iter().any(|own| flag.starts_with(own))
    };
    let (at, flag) = case.flags().find(is_foreign).filter(|_| case.program() == "npx" && has_gone_astray)?;
    let (package, name) = case.args().find(|&(other, word)| {
        other > at && !word.starts_with('-') && (word.starts_with('@') || word.contains("mcp"))
    })?;
    let verdict = Verdict::new(Finding::ArgumentUnknown, format!("move {flag} after {name} in \"args\""));
    Some(
        verdict
            .headed(format!("{flag} stands before the package, so npx takes it for its own"))
            .trying([Edit::Move(package..package + 1, at)]),
    )
}

/// `--stdio` or `--transport stdio`, for a server that takes the bare word.
pub fn dashed_subcommand(case: &Case) -> Option<Verdict> {
    let listed = subcommands(&case.text);
    let usage: String = case
        .lines
        .iter()
        .filter(|line| line.role == Role::Usage)
        .map(|line| format!("{} ", line.text))
        .collect();
    let unknown = |&(at, flag): &(usize, &str)| {
        case.command_line.args.contains(&at) && !flags_in(&usage).iter().any(|known| known == flag)
    };
    case.flags().filter(unknown).find_map(|(at, flag)| {
        let is_listed = |word: &&str| listed.iter().any(|name| name == word);
        let (word, edit) = match Some(flag.trim_start_matches('-')).filter(is_listed) {
            Some(word) => (word, Edit::Set(Field::Word(at), word.into())),
            None if flag != "--transport" => return None,
            None if case.words[at] != flag => (
                case.words[at].split('=').nth(1).filter(is_listed)?,
                Edit::Replace(Field::Word(at), "--transport=".into(), String::new()),
            ),
            None => (case.words.get(at + 1).map(String::as_str).filter(is_listed)?, Edit::Remove(at..at + 1)),
        };
        let verdict = Verdict::new(
            Finding::ArgumentUnknown,
            format!("write the subcommand {word:?} in \"args\", without {flag}"),
        );
        Some(
            verdict.headed(format!("it takes {word} as a subcommand, and has no flag {flag}")).trying([edit]),
        )
    })
}

/// A flag of the entry that the server does not take with the others, or takes no more.
pub fn disallowed(case: &Case) -> Option<Verdict> {
    const SIGNS: &[&str] = &[
        "not allowed",
        "cannot be used",
        "can't be used",
        "conflict",
        "mutually exclusive",
        "only valid",
        "only supported",
        "only be used",
        "no longer",
        "removed",
        "not supported",
    ];
    let line = case.deciding.filter(|&at| mentions(&case.lines[at].text, SIGNS))?;
    let (at, flag) = flags_in(&case.lines[line].text)
        .iter()
        .find_map(|named| case.flags().find(|(_, flag)| flag == named))?;
    // Where a server listens means nothing on stdio. Any other flag may be a restriction.
    let removal = ["--port", "--host"]
        .contains(&flag)
        .then(|| vec![Edit::Remove(at..at + if case.words[at] == flag { 2 } else { 1 })]);
    let hint = format!("remove {flag} from \"args\", or change what the message says it conflicts with");
    Some(Verdict::new(Finding::ArgumentInvalid, hint).on_line(Some(line)).trying_each(removal))
}

/// A flag that the launcher's or the server's parser does not know.
pub fn unknown(case: &Case) -> Option<Verdict> {
    let fact = case.fact(Kind::UnknownFlag)?;
    let is_it = |flag: &str| {
        squash(flag) == squash(&fact.subject) || fact.subject.len() == 2 && flag.starts_with(&fact.subject)
    };
    let (at, flag) = case.flags().find(|(_, flag)| is_it(flag))?;
    let verdict = |hint: String| Verdict::of(fact, Finding::ArgumentUnknown, hint);
    let chooses_stdio =
        case.words.get(at + 1).is_some_and(|value| value == "stdio") || case.words[at].ends_with("=stdio");
    let end = if chooses_stdio && !case.words[at].contains('=') { at + 2 } else { at + 1 };

    if case.words[at].contains('=')
        && case.complaint_about(&case.words[at]).is_some()
        && case.text.matches(flag).count() > 1
    {
        let apart = [Edit::Replace(Field::Word(at), "=".into(), " ".into()), Edit::Split(at)];
        return Some(verdict(format!("give {flag} and its value as two items of \"args\"")).trying(apart));
    }
    let is_harmless = HARMLESS.contains(&flag) || chooses_stdio;
    let removal = is_harmless.then(|| vec![Edit::Remove(at..end)]);
    Some(match (meant_by(case, at, flag, &fact.subject), case.command_line.target) {
        (Some(meant), _) if !HARMLESS.contains(&flag) => {
            respelt(verdict, at, flag, &meant).trying_each(removal)
        }
        _ if is_harmless => {
            verdict(format!("remove {} from \"args\"", quoted(&case.words[at..end]))).trying_each(removal)
        }
        (_, Some(target)) if at < target => misplaced(case, at, verdict),
        _ if is_the_launchers(case, flag) => {
            let moved = at..if case.words[at].contains('=') { at + 1 } else { at + 2 };
            verdict(format!(
                "{flag} is an option of {}: move it before the package in \"args\"",
                case.program()
            ))
            .trying([Edit::Move(moved, case.command_line.options_start)])
        }
        _ => verdict(format!(
            "correct or remove {flag} in \"args\"; the server's --help lists the flags that it has"
        )),
    })
}

/// The flag that `flag`, which stands at `at`, may be a slip for. The parser has spelled it `refused`.
fn meant_by(case: &Case, at: usize, flag: &str, refused: &str) -> Option<String> {
    let others = |mut flags: Vec<String>| {
        flags.retain(|other| other != flag && !are_opposites(flag, other));
        flags
    };
    let mut known = [flags_in(&case.text), go_flags(&case.text)].concat();
    known.sort();
    known.dedup();
    known.retain(|known| ![flag, refused, "--help"].contains(&known.as_str()));
    // A parser may list no flags, and the start of a long usage text is not kept.
    let mut documented =
        if case.command_line.args.contains(&at) { flags_in(case.readme()) } else { Vec::new() };
    documented.retain(|other| other != flag);
    let sources = [known, documented.clone(), owned(COMMON_FLAGS)];
    let (known, documented) =
        (others(sources.into_iter().find(|flags| !flags.is_empty())?), others(documented));
    let known = || known.iter().map(String::as_str);
    let suggested = find_all(
        r"(?:did you mean|similar \w+ exists:|possible options:)(?: one of)? (--?[\w-]+)",
        &case.text,
    );
    let extends = |known: &&str| flag.len() > 4 && (known.starts_with(flag) || known.ends_with(&flag[1..]));
    // `--project-id` and `--project-ref` are about one thing. `--disable-write` and `--disable-api` are not.
    let topic = |flag: &str| {
        let mut words = words_of(flag);
        words.pop_if(|last| FORMS.contains(&last.as_str()));
        words
    };
    nearest(flag, known())
        .or(suggested.iter().map(String::as_str).find(|suggested| !are_opposites(flag, suggested)))
        .or_else(|| nearest(flag, documented.iter().map(String::as_str)))
        .or_else(|| only(known().filter(extends)))
        .or_else(|| only(known().filter(|known| !topic(flag).is_empty() && topic(known) == topic(flag))))
        .map(str::to_owned)
}

/// `--no-write` and `--write`, or `--insecure` and `--secure`, which are near in spelling alone.
fn are_opposites(one: &str, other: &str) -> bool {
    let negates = |one: &str, other: &str| {
        ["no", "non", "un", "in", "dis"]
            .iter()
            .any(|prefix| squash(one) == format!("{prefix}{}", squash(other)))
    };
    negates(one, other) || negates(other, one)
}

/// `--cache true`, for a flag that takes no value.
pub fn switch_with_value(case: &Case) -> Option<Verdict> {
    let (at, flag, fact) = case.flags().find_map(|(at, flag)| {
        let (value, kind) = match case.words[at].split_once('=') {
            Some((_, value)) => (value, Kind::SwitchWithValue),
            None => (case.words.get(at + 1)?.as_str(), Kind::UnknownWord),
        };
        let fact = case.fact(kind).filter(|fact| [flag, value].contains(&fact.subject.as_str()))?;
        value.eq_ignore_ascii_case("true").then_some((at, flag, fact))
    })?;
    let edit = if case.words[at] == flag {
        Edit::Remove(at + 1..at + 2)
    } else {
        Edit::Set(Field::Word(at), flag.into())
    };
    let hint = format!("remove true after {flag} in \"args\": the flag takes no value");
    Some(Verdict::of(fact, Finding::ArgumentInvalid, hint).trying([edit]))
}

/// A server's flag that stands before the package, where the launcher reads it.
fn misplaced(case: &Case, at: usize, verdict: impl Fn(String) -> Verdict) -> Verdict {
    let hint = format!(
        "{} reads {} as its own: move it after the package in \"args\", or correct it",
        case.program(),
        case.words[at]
    );
    // What follows the flag is either its value or the package. Only a server's name is fetched on a guess.
    let is_a_server =
        |word: &String| !word.starts_with('-') && (word.contains("mcp") || word.contains("server"));
    let packages = [at + 1, at + 2].into_iter().filter(|&it| case.words.get(it).is_some_and(is_a_server));
    verdict(hint).trying_each(packages.map(|package| vec![Edit::Move(package..package + 1, at)]))
}

fn is_the_launchers(case: &Case, flag: &str) -> bool {
    match case.launcher() {
        Launcher::Uvx | Launcher::UvRun => {
            ["--with", "--python", "--from", "--directory", "--env-file"].contains(&flag)
        }
        Launcher::Docker => ["-e", "--env", "-v", "--volume", "--network", "--mount"].contains(&flag),
        _ => false,
    }
}

/// A subcommand or a bare argument that the parser does not know.
pub fn unknown_word(case: &Case) -> Option<Verdict> {
    let fact = case.fact(Kind::UnknownWord).or(case.fact(Kind::UnknownFlag))?;
    let mut bare = case.args().filter(|(_, word)| !word.starts_with('-'));
    let (at, word) = bare.rfind(|&(at, word)| {
        word == fact.subject || fact.subject.is_empty() && Some(at) != case.command_line.target
    })?;
    let verdict = |hint: String| Verdict::of(fact, Finding::ArgumentUnknown, hint);
    if case.program() == "uv" && case.launcher() == Launcher::None {
        let subcommand: &[&str] = if word.ends_with(".py") || at > 1 { &["run"] } else { &["tool", "run"] };
        return Some(
            verdict(format!("put {} before {word} in \"args\"", quoted(subcommand)))
                .trying([Edit::Insert(at, owned(subcommand))]),
        );
    }
    let mut known = find_all(r"(?:did you mean(?: this\?)?|similar subcommand exists:) ([\w-]+)", &case.text);
    known.extend(subcommands(&case.text));
    let meant = nearest(word, known.iter().map(String::as_str));
    let removal = HARMLESS.contains(&word).then(|| vec![Edit::Remove(at..at + 1)]);
    let flags = flags_in(&case.text);
    if let Some(flag) = flags.iter().find(|flag| flag.trim_start_matches('-') == word) {
        return Some(respelt(verdict, at, word, flag));
    }
    let serves = serving(&known).into_iter().next().filter(|_| case.command_line.args.start == at);
    if let Some(meant) = meant.or(serves.as_deref()) {
        return Some(respelt(verdict, at, word, meant).trying_each(removal));
    } else if removal.is_some() {
        return Some(verdict(format!("remove {word:?} from \"args\"")).trying_each(removal));
    }
    // A value that lacks its flag: the usage text may have just one flag for such a value.
    let topics: &[&str] = match word.contains("://") {
        true => &["url", "uri", "dsn", "connection"],
        false => &["path", "dir", "file", "repo", "root"],
    };
    let fits = |flag: &&String| word.contains(['/', '.']) && topics.iter().any(|topic| flag.contains(topic));
    Some(match only(flags.iter().filter(fits)) {
        Some(flag) => {
            verdict(format!("put {flag:?} before it in \"args\"")).trying([Edit::Insert(at, owned(&[flag]))])
        }
        None => verdict(format!(
            "remove {word} from \"args\", or put before it the flag that it belongs to; the server's --help lists them"
        )),
    })
}

/// `verdict`, with the hint and the edit that put `meant` in place of `word`, which stands at `at`.
fn respelt(verdict: impl Fn(String) -> Verdict, at: usize, word: &str, meant: &str) -> Verdict {
    let edit = Edit::Replace(Field::Word(at), word.into(), meant.into());
    verdict(format!("write {meant} in place of {word} in \"args\"")).trying([edit])
}
