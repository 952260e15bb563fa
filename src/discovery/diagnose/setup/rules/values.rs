//! Values that the entry gives and the server refuses.

use crate::{
    config::spelling::nearest,
    discovery::diagnose::{
        mentions,
        setup::{
            case::{Case, Value},
            command_line::Launcher,
            facts::Kind,
            verdict::Verdict,
        },
    },
    report::{
        Edit, Field, Finding, Remedy,
        lines::{self, Role},
        redact::{is_placeholder, looks_secret, names_a_secret, words_of},
    },
};

/// How programs say that a value is wrong.
const REFUSALS: &[&str] = &[
    "invalid",
    "not a ",
    "not valid",
    "unknown",
    "unsupported",
    "unrecognized",
    "must ",
    "not one of",
    "not exist",
    "not found",
    "could not",
    "cannot",
    "expected",
    "malformed",
    "should ",
    "no such",
    "not supported",
    "failed to parse",
    "no time zone",
    "error parsing",
    "not allowed",
];

/// A value that is still the documentation's example.
pub fn placeholder(case: &Case) -> Option<Verdict> {
    let is_example = |value: &Value| {
        // A placeholder may be part of a URL, a header or a path.
        let mut parts =
            value.text.split(['/', ':', '@', '=', '?', '&']).filter(|_| !value.text.contains(['"', '\n']));
        let is_part = |part: &str| {
            part.trim().starts_with('<')
                || part.contains("YOUR_")
                || part.starts_with("your-") && value.text.contains("://")
        };
        ["/path/to/", "/Users/username/"].iter().any(|start| value.text.starts_with(start))
            || is_placeholder(value.text)
            || parts.any(|part| is_part(part) && is_placeholder(part))
    };
    let examples: Vec<Value> = case
        .values()
        .filter(|value| case.launcher() != Launcher::Shell || matches!(value.field, Field::Variable(_)))
        .filter(is_example)
        .collect();
    let first = examples.first()?;
    let named: Vec<&str> = examples.iter().map(|value| value.name.unwrap_or(value.text)).collect();
    let why = match (&named[..], first.name) {
        ([name], Some(_)) => format!("{name} is still the placeholder {}", first.text),
        _ => format!("a placeholder still stands for {}", named.join(" and ")),
    };
    let places: Vec<String> = examples.iter().map(Value::place).collect();
    let hint = format!("replace {} with your own real value", places.join(" and "));
    // From the last, since asking may add a word.
    let asks: Remedy = examples.iter().rev().flat_map(ask).collect();
    Some(Verdict::new(Finding::Placeholder, hint).headed(why).trying(asks))
}

/// The server's backend refuses its credentials.
pub fn refused_login(case: &Case) -> Option<Verdict> {
    let fact = case.fact(Kind::LoginRefused).filter(|fact| case.lines[fact.line].role >= Role::Warning)?;
    Some(
        placeholder(case)
            .or_else(|| unexpanded(case))
            .unwrap_or_else(|| blame_credentials(case))
            .on_line(Some(fact.line)),
    )
}

/// The credentials of the entry, of which the server's backend has refused one.
pub fn blame_credentials(case: &Case) -> Verdict {
    let is_credential = |value: &Value| {
        value.name.is_some_and(names_a_secret)
            || value.text.contains([':', '=']) && looks_secret("", value.text)
    };
    let mut credentials: Vec<Value> = case.values().filter(is_credential).collect();
    if credentials.iter().any(|value| value.name.is_some_and(|name| case.complaint_about(name).is_some())) {
        credentials.retain(|value| value.name.is_some_and(|name| case.complaint_about(name).is_some()));
    }
    if credentials.is_empty() {
        return Verdict::new(
            Finding::LoginRequired,
            "the entry gives it no credentials: add them as its documentation says, or run its own login command",
        );
    }
    let places: Vec<String> = credentials.iter().map(Value::place).collect();
    let hint = format!(
        "check {}: the credential is wrong, has expired, or is for another account; replace it with a valid one",
        places.join(" and ")
    );
    Verdict::new(Finding::CredentialRejected, hint).trying_each(credentials.iter().map(ask))
}

/// A value that is the spelling of a variable, which nothing filled in.
fn unexpanded(case: &Case) -> Option<Verdict> {
    let is_spelling = |text: &str| {
        let name = text.trim_matches(['$', '%', '{', '}']);
        name.len() < text.len()
            && text.starts_with(['$', '%'])
            && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    };
    let value = case.values().find(|value| is_spelling(value.text) && case.launcher() != Launcher::Shell)?;
    let (name, spelling) = (value.text.trim_matches(['$', '%', '{', '}']), value.text);
    let hint = format!(
        "write ${{{name}}} if the client fills that in, or else the value itself, as {}",
        value.place()
    );
    let braced = value.replacing(spelling, &format!("${{{name}}}"));
    Some(
        Verdict::new(Finding::ArgumentUnexpanded, hint)
            .headed(format!("{spelling} reaches the server as it is written"))
            .trying([braced]),
    )
}

/// The deciding line refuses a value, and names it or its flag or variable.
pub fn refused(case: &Case) -> Option<Verdict> {
    let line = case.deciding.filter(|&at| case.lines[at].role >= Role::Vague)?;
    // Yargs and pydantic give the details on the lines that follow.
    let said = lines::sentence(&case.lines, line);
    let is_near = |text: &str| {
        case.complaint_about(text).is_some_and(|at| at >= line) || text.len() > 3 && said.contains(text)
    };
    let said_words = words_of(&said);
    let is_described = |name: &str| {
        let words = words_of(name);
        // A variable's first word is its product's name.
        let own = &words[usize::from(!name.starts_with('-') && words.len() > 1)..];
        name.len() > 4 && !own.is_empty() && said_words.windows(own.len()).any(|run| run == own)
    };
    // Docker's own options hold the server's variables.
    let start = if case.launcher() == Launcher::Docker { 0 } else { case.command_line.args.start };
    let is_the_launchers = |value: &Value| matches!(value.field, Field::Word(at) if at < start);
    let values = || case.values().filter(|value| !is_the_launchers(value) && !case.is_target(value));
    let lacks_scheme = |value: &Value| {
        let is_address = value.name.is_some_and(|name| {
            words_of(name).iter().any(|word| ["url", "uri", "endpoint"].contains(&word.as_str()))
        });
        !value.text.contains("://")
            && (is_address
                || value.name.is_none() && value.text.contains(['.', ':']) && !value.text.starts_with('/'))
    };
    let has_bad_url = case.fact(Kind::InvalidUrl).is_some();
    let value = values()
        .find(|value| has_bad_url && lacks_scheme(value))
        .or_else(|| values().find(|value| value.name.is_some_and(is_near)))
        .or_else(|| values().find(|value| value.text.len() > 2 && is_near(value.text)))
        .or_else(|| values().find(|value| value.name.is_some_and(is_described)))
        .filter(|_| has_bad_url || mentions(&said, REFUSALS))?;
    if let Some(verdict) = placeholder(case).or_else(|| unexpanded(case)) {
        return Some(verdict.on_line(Some(line)));
    }

    let verdict = |hint: String| Verdict::new(finding_for(&value), hint).on_line(Some(line));
    let (place, text) = (value.place(), value.text);
    if has_bad_url && lacks_scheme(&value) {
        let is_local = ["localhost", "127."].iter().any(|host| text.starts_with(host));
        let of_service =
            ["redis", "postgresql", "postgres", "mongodb", "mysql", "neo4j"].into_iter().find(|scheme| {
                mentions(&said, &[scheme])
                    || value.name.is_none() && case.target().is_some_and(|target| target.contains(scheme))
            });
        let scheme = format!("{}://", of_service.unwrap_or(if is_local { "http" } else { "https" }));
        // The value is not repeated, since the secrets in a URL are not recognised without its scheme.
        let place = if value.name.is_some() { &place } else { "the address in \"args\"" };
        let verdict =
            verdict(format!("write {place} as a whole URL that begins with its scheme, such as {scheme}"));

        let why = format!("the URL in {} has no scheme", value.name.unwrap_or("\"args\""));
        return Some(verdict.headed(why).trying([value.replacing("", &scheme)]));
    }
    let listed = case.fact(Kind::Choices).map(|fact| fact.subject.as_str()).unwrap_or_default();
    let choices: Vec<&str> = listed
        .split([',', ' ', '|'])
        .map(|choice| choice.trim_matches(['.', '(', ')', '[', ']']))
        .filter(|choice| !["", "or", text].contains(choice))
        .collect();
    // Of a list, the item that the server names.
    let text = text.split(',').find(|item| !choices.contains(item) && said.contains(item)).unwrap_or(text);
    let meant = nearest(text, choices.iter().copied().filter(|choice| *choice != text))
        .or(choices.iter().copied().find(|choice| *choice == "stdio"))
        .or_else(|| as_boolean(text).filter(|_| mentions(&said, &["bool"])));
    Some(match meant {
        Some(meant) => verdict(format!("write {meant} in place of {text} as {place}"))
            .trying([value.replacing(text, meant)]),
        None if listed.contains(',') => verdict(format!("make {place} one of {}", choices.join(", "))),
        None if value.name.is_some_and(names_a_secret) => {
            verdict(format!("replace {place} with a valid one")).trying(ask(&value))
        }
        None if value.name.is_some() && matches!(value.field, Field::Word(_)) => {
            verdict(format!("correct {place}, which is {text}, as the message says"))
        }
        None => verdict(format!("correct {place}, as the message says")),
    })
}

/// A value that is meant as JSON, and is none.
pub fn broken_json(case: &Case) -> Option<Verdict> {
    let is_broken = |value: &Value| {
        value.text.starts_with(['{', '[']) && serde_json::from_str::<serde_json::Value>(value.text).is_err()
    };
    let value = case.values().find(is_broken)?;
    let line =
        case.fact(Kind::InvalidJson).map(|fact| fact.line).or_else(|| case.complaint_about(value.name?))?;
    let hint = format!("make {} valid JSON, with its double quotes escaped as \\\"", value.place());
    Some(
        Verdict::new(finding_for(&value), hint)
            .on_line(Some(line))
            .headed(format!("{} is not valid JSON", value.name.unwrap_or("an argument"))),
    )
}

/// A value, or an item of a list, that is a slip away from one that the error has in quotes.
pub fn misspelt(case: &Case) -> Option<Verdict> {
    case.deciding
        .filter(|&at| case.lines[at].role >= Role::Vague && mentions(&case.text, &["invalid", "unknown"]))?;
    let is_name = |word: &&str| {
        word.len() > 3 && word.chars().all(|c| c.is_ascii_alphabetic() || matches!(c, '-' | '_'))
    };
    let offered: Vec<&str> = case.text.split(['"', '\'', ' ', ',', '\n', '|']).filter(is_name).collect();
    let is_quoted =
        |word: &&str| ['"', '\''].iter().any(|quote| case.text.contains(&format!("{quote}{word}{quote}")));
    let choices: Vec<&str> = offered.iter().copied().filter(is_quoted).collect();
    case.values().filter(|value| value.name.is_some_and(|name| !names_a_secret(name))).find_map(|value| {
        let items = value.text.split(',').filter(is_name).filter(|item| !offered.contains(item));
        let (item, meant) =
            items.filter_map(|item| Some((item, nearest(item, choices.iter().copied())?))).next()?;
        let verdict = Verdict::new(
            finding_for(&value),
            format!("write {meant} in place of {item} in {}", value.place()),
        );
        Some(verdict.headed(format!("it does not know {item}")).trying([value.replacing(item, meant)]))
    })
}

fn as_boolean(text: &str) -> Option<&'static str> {
    match text.to_ascii_lowercase().as_str() {
        "yes" | "y" | "on" | "enabled" => Some("true"),
        "no" | "n" | "off" | "disabled" => Some("false"),
        _ => None,
    }
}

fn finding_for(value: &Value) -> Finding {
    if matches!(value.field, Field::Variable(_)) {
        Finding::VariableInvalid
    } else {
        Finding::ArgumentInvalid
    }
}

/// Asks for `value` anew. One that shares its word with its flag is given a word of its own first.
fn ask(value: &Value) -> Remedy {
    let secret = value.name.is_none_or(names_a_secret) || value.text.contains("://");
    let ask = |field| Edit::Ask { field, secret };
    let (&Field::Word(at), Some(name), true) = (&value.field, value.name, value.is_joined) else {
        return vec![ask(value.field.clone())];
    };
    let alone = Edit::Set(Field::Word(at), name.into());
    match name.starts_with('-') {
        true => vec![alone, Edit::Insert(at + 1, vec![String::new()]), ask(Field::Word(at + 1))],
        false => vec![alone, ask(Field::Variable(name.into()))],
    }
}
