//! Mistakes in `docker run`.

use crate::{
    discovery::diagnose::setup::{
        case::Case,
        command_line::Launcher,
        facts::Kind,
        verdict::{Verdict, listed, owned, quoted},
    },
    report::{Cause, Edit, Field, Finding, redact::names_a_secret},
};

/// Where the switch `letter` stands, alone, among others, or as `long`.
fn switch(case: &Case, letter: char, long: &str) -> Option<usize> {
    let has_it = |word: &str| {
        word.starts_with(long)
            || word.len() <= 4 && word.starts_with('-') && !word.starts_with("--") && word.contains(letter)
    };
    case.words_in(case.command_line.options()).find(|(_, word)| has_it(word)).map(|(at, _)| at)
}

fn without_switch(case: &Case, at: usize, letter: char) -> Edit {
    match case.words[at].len() {
        3 | 4 => Edit::Replace(Field::Word(at), letter.into(), String::new()),
        _ => Edit::Remove(at..at + 1),
    }
}

/// A container that is detached, or whose input is closed.
pub fn without_input(case: &Case) -> Option<Verdict> {
    if case.launcher() != Launcher::Docker || case.failure.evidence.exit_code.is_some_and(|code| code >= 125)
    {
        return None;
    }
    if let Some(at) = switch(case, 'd', "--detach") {
        let verdict = Verdict::new(Finding::StdioNotChosen, "remove \"-d\" from \"args\", and keep \"-i\"");
        return Some(
            verdict
                .headed("-d detaches the container from its input and output")
                .trying([without_switch(case, at, 'd')]),
        );
    }
    let verdict = Verdict::new(Finding::StdioNotChosen, "add \"-i\" after \"run\" in \"args\"")
        .headed("without -i the container gets no input");
    switch(case, 'i', "--interactive")
        .is_none()
        .then(|| verdict.trying([Edit::Insert(case.command_line.options_start, owned(&["-i"]))]))
}

pub fn wants_a_terminal(case: &Case) -> Option<Verdict> {
    let verdict = Verdict::of(
        case.fact(Kind::NotATerminal)?,
        Finding::StdioNotChosen,
        "remove \"-t\" from the container's arguments, and keep \"-i\"",
    );
    let at = switch(case, 't', "--tty")
        .or_else(|| case.args().find(|(_, word)| matches!(*word, "-it" | "-ti" | "-t")).map(|(at, _)| at));
    Some(
        verdict
            .because("-t asks for a terminal, and a client gives pipes")
            .trying_each(at.map(|at| vec![without_switch(case, at, 't')])),
    )
}

pub fn name_taken(case: &Case) -> Option<Verdict> {
    let fact = case.fact(Kind::ContainerNameTaken)?;
    let hint = format!(
        "remove \"--name\" and its value from \"args\", so that each client gets a container; or run `docker rm -f {}`",
        fact.subject
    );
    let removal = case
        .option(&["--name"])
        .map(|at| vec![Edit::Remove(at..if case.words[at].contains('=') { at + 1 } else { at + 2 })]);
    Some(Verdict::of(fact, Finding::ContainerNameTaken, hint).trying_each(removal))
}

/// The registry has no such image, or Docker took another word for the image.
pub fn image(case: &Case) -> Option<Verdict> {
    let image = case.target().unwrap_or("the image");
    if let Some(fact) = case.fact(Kind::BadImageName) {
        let verdict = Verdict::of(
            fact,
            Finding::ArgumentInvalid,
            "check the word before it in \"args\": each variable needs its own \"-e\", and an image's name is in lowercase",
        );
        let at = case.command_line.target.filter(|_| {
            image.starts_with(|c: char| c.is_ascii_uppercase()) && !image.contains('/') || image.contains('=')
        });
        let name = image.split('=').next().unwrap_or(image);
        return Some(
            verdict
                .headed(format!("Docker takes {name} for the image"))
                .trying_each(at.map(|at| vec![Edit::Insert(at, owned(&["-e"]))])),
        );
    }
    let hint = format!(
        "check the image's name and tag, {image}; build it if it is your own, and run `docker login` if it is private"
    );
    Some(Verdict::of(case.fact(Kind::UnknownImage)?, Finding::PackageUnknown, hint))
}

/// Credentials in `env` that reach only Docker's own command.
pub fn variables_not_passed(case: &Case) -> Option<Verdict> {
    let is_passed = |name: &str| {
        case.launch.args.iter().chain(&case.config.written.args).any(|word| word.contains(name))
            || case.option(&["--env-file", "--env-host"]).is_some()
    };
    let is_for_the_server =
        |name: &str| names_a_secret(name) && !name.starts_with("DOCKER_") && !name.starts_with("AWS_");
    let mut names = case.launch.own_env.clone();
    names.retain(|name| is_for_the_server(name) && !is_passed(name));
    (case.failure.cause != Cause::Timeout && passing(case, &names).is_some())
        .then(|| not_passed(case, &names))
}

/// The verdict on variables that Docker's own command has, and the container does not.
pub fn not_passed(case: &Case, names: &[String]) -> Verdict {
    let flags = quoted(names.iter().flat_map(|name| ["-e", name]));
    Verdict::new(Finding::VariableNotPassed, format!("put {flags} before the image in \"args\""))
        .headed(format!("{} is set for docker, and not passed to the container with -e", listed(names)))
        .trying_each(passing(case, names).map(|edit| vec![edit]))
}

/// The edit that passes `names` on. None if the entry runs no container, or passes them all.
pub fn passing(case: &Case, names: &[String]) -> Option<Edit> {
    let unpassed = names.iter().filter(|name| !case.words.contains(name));
    let flags: Vec<String> = unpassed.flat_map(|name| owned(&["-e", name])).collect();
    let image = case.command_line.target.filter(|_| case.launcher() == Launcher::Docker && !flags.is_empty());
    Some(Edit::Insert(image?, flags))
}
