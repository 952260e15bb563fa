//! Variables that a server says it lacks, and why it does not have them.

use std::env;

use crate::{
    config::spelling::{nearest, squash},
    discovery::diagnose::{
        mentions,
        setup::{
            case::Case,
            command_line::Launcher,
            verdict::{Verdict, owned},
        },
    },
    report::{
        Cause, Edit, Field, Finding, Remedy,
        lines::{Line, Role},
        redact::{is_placeholder, names_a_secret, words_of},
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
/// Words that many names of variables have, and that say nothing of what one is for.
const FILLERS: &[&str] = &["api", "mcp", "server", "access", "personal", "auth", "base", "env"];
/// Last words that mean the same.
const KINDS: &[&[&str]] = &[
    &["key", "token", "secret", "pat", "apikey", "apitoken"],
    &["url", "uri", "host", "endpoint", "dsn", "string", "address"],
    &["password", "pass", "pwd", "passwd"],
    &["user", "username", "email", "login"],
];
/// How far a list of variables may run after the line that opens it.
const LIST_LINES: usize = 12;

/// The variables that a server asks for.
struct Wanted {
    /// Each is a set that would do.
    choices: Vec<Vec<String>>,
    line: usize,
}

/// The server names variables that it was not given.
pub fn lacking(case: &Case) -> Option<Verdict> {
    let Wanted { choices, line } = wanted(case)?;
    let absent = |choice: &Vec<String>| {
        choice.iter().filter(|name| !is_given(case, name)).cloned().collect::<Vec<_>>()
    };
    let all: Vec<&String> = choices.iter().flatten().collect();
    // A set that is complete shows that the complaint is about a value.
    if choices.iter().any(|choice| absent(choice).is_empty()) {
        return None;
    }
    let begun = choices.iter().find(|choice| absent(choice).len() < choice.len());
    let missing = absent(begun.unwrap_or(&choices[0]));
    let anywhere: Vec<&String> = all.iter().copied().filter(|name| !is_given(case, name)).collect();
    // A server that offers something works, so nothing less than a slip of the hand is held against its entry.
    let least = if case.failure.cause == Cause::ConfigInvalid { SLIP } else { 1 };
    let verdict =
        kept_back(case, &anywhere).or_else(|| misnamed(case, &anywhere, &all, least)).unwrap_or_else(|| {
            let others = choices
                .iter()
                .filter(|_| begun.is_none())
                .skip(1)
                .take(2)
                .map(|choice| format!(", or {}", listed(choice)));
            let is_empty = missing.iter().all(|name| case.launch.own_env.contains(name));
            let hint = match is_empty {
                true => {
                    format!("give {} a value in this server's \"env\", where it is empty", listed(&missing))
                }
                false => {
                    format!("set {}{} in this server's \"env\"", listed(&missing), others.collect::<String>())
                }
            };
            let finding = if missing.iter().any(|name| names_a_secret(name)) {
                Finding::CredentialMissing
            } else {
                Finding::VariableMissing
            };
            let asks = missing
                .iter()
                .map(|name| Edit::Ask { field: Field::Variable(name.clone()), secret: may_be_secret(name) });
            let passes =
                (case.launcher() == Launcher::Docker).then(|| pass_to_container(case, &missing)).flatten();
            let hint = if passes.is_some() {
                format!("{hint}, and pass each with \"-e\" before the image")
            } else {
                hint
            };
            Verdict::new(finding, hint).trying(asks.chain(passes).collect::<Remedy>())
        });
    let quoted =
        if case.failure.cause == Cause::RpcError { &case.failure.message } else { &case.lines[line].text };
    let is_said = missing.iter().all(|name| quoted.contains(name));
    let verdict = if is_said || verdict.leads {
        verdict
    } else {
        verdict.headed(format!("it lacks {}", listed(&missing)))
    };
    Some(verdict.on_line(Some(line)))
}

/// The server says that it lacks a credential, and names no variable for it.
pub fn lacking_unnamed(case: &Case) -> Option<Verdict> {
    let least = if case.failure.cause == Cause::NothingOffered { Role::Warning } else { Role::Complaint };
    let line = case.deciding.filter(|&at| case.lines[at].role >= least && says_lack(&case.lines[at]))?;
    let said = case.lines[line].text.to_ascii_lowercase();
    let what = ["api key", "api token", "access token", "credentials", "token", "password"]
        .into_iter()
        .find(|what| said.contains(what))?;
    let hint = format!("give the server its {what}, in \"env\" or \"args\" as its documentation says");
    Some(Verdict::new(Finding::CredentialMissing, hint).on_line(Some(line)))
}

/// A variable that has a value, which does not reach the server.
fn kept_back(case: &Case, names: &[&String]) -> Option<Verdict> {
    let those = |is: &dyn Fn(&String) -> bool| {
        Some(names.iter().filter(|name| is(name)).map(|&name| name.clone()).collect::<Vec<_>>())
            .filter(|names| !names.is_empty())
    };
    let has_value = |name: &String| case.machine.variable(name).is_some_and(|value| !value.is_empty());
    let verdict = |hint: String, why: String| Verdict::new(Finding::VariableNotPassed, hint).headed(why);
    if case.launcher() == Launcher::Docker {
        let misplaced = |name: &String| {
            case.words_in(case.command_line.args.clone())
                .any(|(_, word)| word.split('=').next() == Some(name))
        };
        if let Some((names, image)) = those(&misplaced).zip(case.command_line.target) {
            let pairs = case.words[image + 1..]
                .chunks(2)
                .take_while(|pair| pair.len() == 2 && matches!(pair[0].as_str(), "-e" | "--env"));
            let moved = Edit::Move(image + 1..image + 1 + 2 * pairs.count(), image);
            let why = format!("-e {} stands after the image, where Docker does not read it", listed(&names));
            return Some(
                verdict("move each \"-e\" and its variable before the image in \"args\"".into(), why)
                    .trying([moved]),
            );
        }
        if let Some(names) = those(&has_value) {
            let flags: Vec<_> = names.iter().map(|name| format!("\"-e\", \"{name}\"")).collect();
            let hint = format!("put {} before the image in \"args\"", flags.join(", "));
            let why =
                format!("{} is set for docker, and not passed to the container with -e", listed(&names));
            return Some(
                verdict(hint, why).trying_each(pass_to_container(case, &names).map(|edit| vec![edit])),
            );
        }
    }
    let is_in_the_shell = |name: &String| {
        env::var_os(name).is_some_and(|value| !value.is_empty()) && case.machine.variable(name).is_none()
    };
    let (names, why) = match those(&|name| case.config.withheld.contains(name)) {
        Some(names) => (names, "is withheld from this server, since only other entries name it"),
        None => {
            (those(&is_in_the_shell)?, "is set in your shell, but this file's client does not pass it on")
        }
    };
    let hint = format!("name {} in this server's \"env\": it {why}", listed(&names));
    let passes: Remedy = names.iter().cloned().map(Edit::PassVariable).collect();
    Some(Verdict::new(Finding::VariableNotPassed, hint).trying(passes))
}

fn pass_to_container(case: &Case, names: &[String]) -> Option<Edit> {
    let unpassed = names.iter().filter(|name| !case.words.contains(name));
    let flags: Vec<String> = unpassed.flat_map(|name| owned(&["-e", name])).collect();
    Some(Edit::Insert(case.command_line.target.filter(|_| !flags.is_empty())?, flags))
}

/// Variables of the entry that the server never mentions, and that resemble those that it lacks.
fn misnamed(case: &Case, missing: &[&String], wanted: &[&String], least: u8) -> Option<Verdict> {
    let mut unused: Vec<&String> = case
        .launch
        .own_env
        .iter()
        .filter(|own| !wanted.contains(own) && case.complaint_about(own).is_none())
        .collect();
    let mut pairs = Vec::new();
    for likeness in (least..=SLIP).rev() {
        for &name in missing {
            let is_paired = pairs.iter().any(|&(_, paired)| paired == name);
            if let Some(at) = unused.iter().position(|own| !is_paired && likeness_of(own, name) == likeness) {
                pairs.push((unused.remove(at), name));
            }
        }
    }
    let (own, meant) = pairs.first()?;
    let renames: Vec<_> = pairs.iter().map(|(own, meant)| format!("{own} to {meant}")).collect();
    let edits = pairs.iter().flat_map(|&(own, meant)| {
        let passed = case
            .args()
            .filter(move |(_, word)| word == own)
            .map(|(at, _)| Edit::Set(Field::Word(at), meant.clone()));
        passed.chain([Edit::RenameVariable(own.clone(), meant.clone())])
    });
    let verdict =
        Verdict::new(Finding::VariableMisnamed, format!("rename {} in \"env\"", renames.join(", and ")));
    Some(
        verdict
            .because(format!("the entry sets {own}, and the server reads {meant}"))
            .trying(edits.collect::<Remedy>()),
    )
}

/// The [`likeness_of`] two spellings of one name.
const SLIP: u8 = 4;

/// How sure it is that `own` was meant as `wanted`, from 0 for not at all.
fn likeness_of(own: &str, wanted: &str) -> u8 {
    let [own_words, wanted_words] = [own, wanted].map(|name| {
        let mut words = words_of(name);
        words.retain(|word| !FILLERS.contains(&word.as_str()));
        words
    });
    let (Some((own_kind, own_topic)), Some((wanted_kind, wanted_topic))) =
        (own_words.split_last(), wanted_words.split_last())
    else {
        return 0;
    };
    let is_same_kind = own_kind == wanted_kind
        || KINDS.iter().any(|kind| kind.contains(&own_kind.as_str()) && kind.contains(&wanted_kind.as_str()));
    let is_akin = |word: &String| {
        wanted_topic.iter().any(|other| other.starts_with(word.as_str()) || word.starts_with(other.as_str()))
    };
    let is_contained =
        own_topic.iter().all(is_akin) || wanted_topic.iter().all(|word| own_topic.contains(word));
    match () {
        () if squash(own) == squash(wanted) || nearest(own, [wanted]).is_some() => SLIP,
        () if is_contained && own_kind == wanted_kind => 3,
        () if is_contained && is_same_kind => 2,
        // An address is no credential, so one under another product's name may still be meant.
        () if is_same_kind
            && (own_topic.iter().any(is_akin)
                || KINDS[1].contains(&own_kind.as_str()) && !own.contains("PROXY")) =>
        {
            1
        }
        () => 0,
    }
}

fn is_given(case: &Case, name: &str) -> bool {
    let has_value = case.machine.variable(name).is_some_and(|value| !value.trim().is_empty());
    if case.launcher() != Launcher::Docker {
        return has_value;
    }
    let mut passed =
        case.words_in(case.command_line.options()).map(|(_, word)| word.trim_start_matches("--env="));
    passed.any(|word| {
        word.strip_prefix(name)
            .is_some_and(|rest| rest.is_empty() && has_value || rest.len() > 1 && rest.starts_with('='))
    })
}

fn may_be_secret(name: &str) -> bool {
    names_a_secret(name)
        || words_of(name).last().is_some_and(|last| KINDS[1].contains(&last.as_str()) && last != "host")
}

fn says_lack(line: &Line) -> bool {
    let text = line.text.to_ascii_lowercase();
    let says_none = text.starts_with("no ")
        || text.contains(": no ")
        || text.starts_with("set ")
        || text.contains(". set ")
        || text.contains(": set ");
    (says_none || mentions(&text, LACKS)) && !text.contains("optional")
}

fn wanted(case: &Case) -> Option<Wanted> {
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

/// A variable of the entry that the server's README does not know, and that resembles one that it does.
pub fn undocumented(case: &Case) -> Option<Verdict> {
    if case.launch.own_env.is_empty() || case.failure.cause == Cause::Timeout {
        return None;
    }
    let documented = names_in(case.readme());
    let absent: Vec<&String> = documented.iter().filter(|name| !is_given(case, name)).collect();
    misnamed(case, &absent, &documented.iter().collect::<Vec<_>>(), 3)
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
        names = names_in(
            &case
                .lines
                .iter()
                .filter(|line| line.text.contains(['[', '"', '\'']))
                .map(|line| line.text.as_str())
                .collect::<Vec<_>>()
                .join(" "),
        );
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
fn names_in(text: &str) -> Vec<String> {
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

/// "A", "A and B", "A, B and C".
fn listed(names: &[String]) -> String {
    match names {
        [rest @ .., last] if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => names.concat(),
    }
}
