//! Arguments and subcommands that a server asks for, and that the entry lacks.

use crate::{
    discovery::diagnose::setup::{
        case::Case,
        facts::{Kind, find_all},
        usage::{flags_in, positionals, serving, subcommands},
        verdict::{Verdict, owned, quoted},
    },
    report::{Cause, Edit, Field, Finding, lines::Role, redact::names_a_secret},
};

/// An argument, or a flag's value, that the server asks for.
pub fn missing(case: &Case) -> Option<Verdict> {
    if let Some(fact) = case.fact(Kind::FlagWithoutValue) {
        return Some(Verdict::of(
            fact,
            Finding::ArgumentMissing,
            format!("put a value after {} in \"args\"", fact.subject),
        ));
    }
    let fact = case.fact(Kind::MissingArgument);
    if lacks_a_subcommand(case) {
        return None;
    }
    let line =
        fact.map(|fact| fact.line).or(case.deciding.filter(|&at| case.lines[at].role >= Role::Complaint))?;
    let said = &case.lines[line].text;
    let asks = fact.is_some()
        || !find_all(r"(require|missing|provide|specify|must be (?:set|given)|needs?\b|expected)", said)
            .is_empty();
    let mut flags = flags_in(said);
    flags.retain(|flag| flag != "--help");
    let bare = fact.map(|fact| fact.subject.clone()).filter(|subject| !subject.is_empty());
    if !asks || flags.iter().any(|flag| case.flags().any(|(_, own)| own == flag)) {
        return None;
    }
    // Yargs and cobra name a flag without its dashes.
    flags.extend(
        bare.iter()
            .flat_map(|names| names.split(", "))
            .map(|name| format!("--{name}"))
            .filter(|flag| case.text.contains(flag.as_str())),
    );
    let end = case.words.len();
    if let [flag] = &flags[..] {
        let shown_with = |value: &str| case.text.contains(&format!("{flag}{value}"));
        let add = |words: &[&str]| {
            Verdict::new(Finding::ArgumentMissing, format!("add {} to \"args\"", quoted(words)))
                .on_line(Some(line))
        };
        if flag.contains("transport") {
            return Some(add(&[flag, "stdio"]).trying([Edit::Insert(end, owned(&[flag, "stdio"]))]));
        }
        // A switch may lift a restriction, which is the user's to decide.
        if fact.is_none()
            && !names_a_secret(flag)
            && shown_with(" flag")
            && !shown_with(" <")
            && !shown_with("=")
            || flag == "--stdio"
        {
            return Some(
                add(&[flag])
                    .trying_each((flag == "--stdio").then(|| vec![Edit::Insert(end, owned(&[flag]))])),
            );
        }
    }
    let (hint, new, secret) = if let Some(first) = flags.first() {
        let named = flags.join(if said.contains(" or ") { " or " } else { " and " });
        (format!("add {named} to \"args\", with its value"), owned(&[first, ""]), names_a_secret(first))
    } else {
        let described = find_all(r"(?:provide|specify|pass|missing) ([\w\s]{3,40}?) (?:as (?:an? |the )?)?(?:command.line |first |positional )?argument", said).pop();
        let what = bare
            .or(described)
            .or_else(|| positionals(&case.text).filter(|_| fact.is_some() || said.contains("argument")))?;
        let secret = names_a_secret(&what) || what.to_ascii_lowercase().contains("url");
        (format!("add {what} to \"args\""), owned(&[""]), secret)
    };
    let finding =
        if secret && !flags.is_empty() { Finding::CredentialMissing } else { Finding::ArgumentMissing };
    let ask = Edit::Ask { field: Field::Word(end + new.len() - 1), secret };
    Some(Verdict::new(finding, hint).on_line(Some(line)).trying([Edit::Insert(end, new), ask]))
}

/// A program with subcommands that was given none.
pub fn missing_subcommand(case: &Case) -> Option<Verdict> {
    let listed = subcommands(&case.text);
    if !lacks_a_subcommand(case) {
        return None;
    }
    let serving = serving(&[listed, find_all(r"did you mean ([\w-]+)", &case.text)].concat());
    let hint = match serving.first() {
        Some(name) => format!("add the subcommand {name:?} to \"args\""),
        None => "add the subcommand that starts the server to \"args\"; its --help lists them".into(),
    };
    let start = case.command_line.args.start;
    let places = [start].into_iter().chain(Some(case.words.len()).filter(|&end| end > start));
    let remedies = serving
        .iter()
        .take(1)
        .flat_map(|name| places.clone().map(|at| vec![Edit::Insert(at, owned(&[name]))]));
    Some(
        Verdict::new(Finding::ArgumentMissing, hint)
            .headed("it needs a subcommand, and was given none")
            .trying_each(remedies),
    )
}

fn lacks_a_subcommand(case: &Case) -> bool {
    let listed = subcommands(&case.text);
    let has_one =
        case.words_in(case.command_line.args.clone()).any(|(_, word)| listed.iter().any(|name| name == word));
    let shows_only_usage = case.deciding.is_some_and(|at| case.lines[at].role <= Role::Vague);
    let wants_a_word = case
        .fact(Kind::MissingArgument)
        .is_some_and(|fact| !case.text.contains(&format!("--{}", fact.subject.trim_start_matches('-'))));
    !has_one
        && (case.fact(Kind::MissingSubcommand).is_some()
            || !listed.is_empty() && (shows_only_usage || wants_a_word))
}

/// A process that printed its usage text, and no reason.
pub fn only_usage(case: &Case) -> Option<Verdict> {
    case.deciding
        .filter(|&at| case.lines[at].role == Role::Usage && case.failure.cause == Cause::ProcessExited)?;
    let hint = match positionals(&case.text) {
        Some(wanted) if case.command_line.args.is_empty() => {
            format!("add {wanted} to \"args\", as its usage text says")
        }
        _ => "correct \"args\" as its usage text says; --verbose shows all of that".into(),
    };
    Some(Verdict::new(Finding::ArgumentMissing, hint))
}
