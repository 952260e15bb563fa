//! Variables that a server says it lacks, and why it does not have them.

use std::env;

use super::container;
use crate::{
    config::spelling::{nearest, squash},
    discovery::diagnose::setup::{
        case::Case,
        command_line::Launcher,
        verdict::{Verdict, listed},
        wanted::{KINDS, Wanted, names_in, says_lack, wanted},
    },
    report::{
        Cause, Edit, Field, Finding, Remedy,
        lines::Role,
        redact::{names_a_secret, words_of},
    },
};

/// Words that many names of variables have, and that say nothing of what one is for.
const FILLERS: &[&str] = &["api", "mcp", "server", "access", "personal", "auth", "base", "env"];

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
    let others = if begun.is_none() { &choices[1..] } else { &[] };
    let verdict = kept_back(case, &anywhere)
        .or_else(|| misnamed(case, &anywhere, &all, least))
        .unwrap_or_else(|| unset(case, &missing, others));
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

/// Variables that have no value anywhere. Each of `others` is a set that would do in their place.
fn unset(case: &Case, missing: &[String], others: &[Vec<String>]) -> Verdict {
    let others: String = others.iter().take(2).map(|choice| format!(", or {}", listed(choice))).collect();
    let mut hint = match missing.iter().all(|name| case.launch.own_env.contains(name)) {
        true => format!("give {} a value in this server's \"env\", where it is empty", listed(missing)),
        false => format!("set {}{others} in this server's \"env\"", listed(missing)),
    };
    let passes = container::passing(case, missing);
    if passes.is_some() {
        hint += ", and pass each with \"-e\" before the image";
    }
    let is_credential = missing.iter().any(|name| names_a_secret(name));
    let finding = if is_credential { Finding::CredentialMissing } else { Finding::VariableMissing };
    let ask = |name: &String| Edit::Ask { field: Field::Variable(name.clone()), secret: may_be_secret(name) };
    Verdict::new(finding, hint).trying(missing.iter().map(ask).chain(passes).collect::<Remedy>())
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
            let hint = "move each \"-e\" and its variable before the image in \"args\"";
            return Some(Verdict::new(Finding::VariableNotPassed, hint).headed(why).trying([moved]));
        }
        if let Some(names) = those(&has_value) {
            return Some(container::not_passed(case, &names));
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

/// A variable of the entry that the server's README does not know, and that resembles one that it does.
pub fn undocumented(case: &Case) -> Option<Verdict> {
    if case.launch.own_env.is_empty() || case.failure.cause == Cause::Timeout {
        return None;
    }
    let documented = names_in(case.readme());
    let absent: Vec<&String> = documented.iter().filter(|name| !is_given(case, name)).collect();
    misnamed(case, &absent, &documented.iter().collect::<Vec<_>>(), 3)
}
