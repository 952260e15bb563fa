//! The table of rules. To teach rollcall another mistake, add a row, and a case to `tests/faults`.

mod arguments;
mod command;
mod container;
mod flags;
mod network;
mod node;
mod packages;
mod paths;
mod python;
mod transport;
mod values;
mod variables;
mod words;

use std::ops::Range;

use self::Rule::{Reasons, States};
pub use self::{command::off_path, transport::asks_for_http};
use super::{case::Case, facts::Kind, verdict::Verdict};
use crate::report::{Cause, Finding, Stage, lines::Role};

/// An error's lines before the deciding one, such as npm's code, belong to it.
const SAME_ERROR_LINES: usize = 3;

enum Rule {
    /// The fact alone shows the finding. `{}` in the hint stands for the fact's subject.
    States(Kind, Finding, &'static str),
    /// The finding takes a look at the entry or the machine.
    Reasons(fn(&Case) -> Option<Verdict>),
}

/// Mistakes in the entry that keep any server from starting, whatever it writes.
const OF_THE_ENTRY: &[Rule] = &[
    Reasons(paths::working_directory),
    Reasons(words::whole_line_as_command),
    Reasons(words::windows_shell),
    Reasons(words::unix_shell),
    Reasons(command::store_alias),
    Reasons(words::shell_line_split),
    Reasons(words::needs_a_shell),
    Reasons(words::launcher_repeated),
    Reasons(command::installer),
    Reasons(words::typographic),
    Reasons(words::joined_for_the_launcher),
    Reasons(flags::taken_by_npx),
    Reasons(paths::split_at_a_space),
    Reasons(words::nothing_to_launch),
    Reasons(command::wrong_runtime),
    Reasons(paths::of_the_launcher),
];

/// What the output shows, from the launcher's troubles to the server's. The first verdict about the error
/// that ended the process wins, or else the first about any.
#[rustfmt::skip]
const OF_THE_OUTPUT: &[Rule] = &[
    States(Kind::DiskFull, Finding::ResourceExhausted, "free some space on the disk"),
    States(Kind::OutOfMemory, Finding::ResourceExhausted, "give it more memory"),
    States(Kind::DaemonForbidden, Finding::DockerForbidden,
        "join the group that owns Docker's socket (`sudo usermod -aG docker $USER`), then log in again"),
    States(Kind::DaemonDown, Finding::DockerStopped, "start Docker; if it is running, check DOCKER_HOST and `docker context ls`"),
    States(Kind::NoContainer, Finding::BackendUnreachable, "start the container {}, or correct its name in \"args\""),
    States(Kind::NoImageForPlatform, Finding::OtherSystem,
        "put \"--platform\", \"linux/amd64\" after \"run\" in \"args\", or use an image for this processor"),
    Reasons(container::name_taken),
    Reasons(container::wants_a_terminal),
    Reasons(container::image),
    Reasons(network::untrusted_certificate),
    Reasons(packages::registry_login),
    Reasons(packages::damaged_cache),
    States(Kind::NoNpmFolder, Finding::PathMissing, "create the folder {}, which npx expects and Node.js does not make"),
    Reasons(python::version),
    Reasons(packages::unknown),
    Reasons(packages::unknown_executable),
    Reasons(node::too_old),
    Reasons(node::native_module),
    Reasons(node::missing_module),
    Reasons(python::incompatible_dependency),
    Reasons(python::wanted_package),
    Reasons(python::missing_module),
    Reasons(python::code_page),
    Reasons(command::missing),
    States(Kind::NoDeveloperTools, Finding::RuntimeMissing,
        "the command is Apple's stand-in for a program that is not installed: run `xcode-select --install`, or name another by its full path"),
    States(Kind::NoWsl, Finding::RuntimeMissing,
        "the command runs in WSL, which lacks that Linux: run `wsl --install`, or use a command for Windows"),
    States(Kind::NoSharedLibrary, Finding::DependencyMissing, "install the system package that has {}"),
    States(Kind::NeedsOtherRuntime, Finding::RuntimeTooOld, "install a newer {} and put it first on PATH, or use an older build of the server"),
    States(Kind::NoExport, Finding::DependencyIncompatible,
        "the server does not fit the version of a package that was installed for it: name its newest version, or an older one that worked"),
    Reasons(transport::serves_http),
    Reasons(words::joined),
    Reasons(words::quoted_value),
    Reasons(words::variable_as_argument),
    Reasons(flags::switch_with_value),
    Reasons(flags::one_dash),
    Reasons(flags::misspelt),
    Reasons(flags::dashed_subcommand),
    Reasons(flags::unknown),
    Reasons(flags::unknown_word),
    Reasons(flags::disallowed),
    Reasons(values::broken_json),
    Reasons(paths::named_in_the_output),
    Reasons(variables::lacking),
    Reasons(arguments::missing),
    Reasons(network::unreachable),
    States(Kind::WantsLogin, Finding::LoginRequired, "run `{}` once in a terminal"),
    Reasons(values::refused_login),
    Reasons(network::no_endpoint),
    Reasons(paths::forbidden),
    Reasons(values::refused),
    Reasons(values::misspelt),
    Reasons(arguments::missing_subcommand),
    Reasons(paths::sought_by_the_server),
    Reasons(variables::lacking_unnamed),
    Reasons(packages::failed_build),
    States(Kind::Conflict, Finding::DependencyIncompatible, "loosen or remove the versions that \"args\" asks for; they exclude each other"),
];

/// Oddities of the entry that are blamed only when the output shows nothing.
const LAST_RESORTS: &[Rule] = &[
    Reasons(container::without_input),
    Reasons(values::placeholder),
    Reasons(container::variables_not_passed),
    Reasons(words::joined_anywhere),
    Reasons(paths::any_missing),
    Reasons(variables::undocumented),
    Reasons(node::older_than_declared),
    Reasons(arguments::only_usage),
];

impl Rule {
    fn apply(&self, case: &Case) -> Option<Verdict> {
        match *self {
            States(kind, finding, hint) => {
                case.fact(kind).map(|fact| Verdict::of(fact, finding, hint.replace("{}", &fact.subject)))
            }
            Reasons(rule) => rule(case),
        }
    }
}

pub fn judge(case: &Case) -> Option<Verdict> {
    let is_opening = case.failure.stage <= Stage::Handshake;
    let first = |rules: &[Rule]| rules.iter().filter(|_| is_opening).find_map(|rule| rule.apply(case));
    let last_resort = || first(LAST_RESORTS).filter(|_| case.failure.cause != Cause::CommandNotFound);
    first(OF_THE_ENTRY).or_else(|| of_the_output(case, is_opening)).or_else(last_resort)
}

fn of_the_output(case: &Case, is_opening: bool) -> Option<Verdict> {
    let statements_in = |lines: Range<usize>| {
        case.lines.get(lines).into_iter().flatten().filter(|line| line.role > Role::Chatter).count()
    };
    let mut earlier = None;
    for verdict in OF_THE_OUTPUT.iter().filter_map(|rule| rule.apply(case)) {
        match verdict.line.zip(case.deciding) {
            Some((line, deciding)) if statements_in(line..deciding) > SAME_ERROR_LINES => {
                earlier = earlier.or(Some(verdict))
            }
            _ => return Some(verdict),
        }
    }
    // A server that has served has outlived its earlier errors.
    earlier.filter(|_| is_opening)
}

/// The rules for a server that has opened. Of one that offers something, only plain mistakes are reported.
pub fn judge_settings(case: &Case) -> Option<Verdict> {
    let is_useless = case.failure.cause != Cause::ConfigInvalid;
    let lacking =
        variables::lacking(case).filter(|verdict| is_useless || verdict.finding == Finding::VariableMisnamed);
    let plain = values::placeholder(case)
        .or(lacking)
        .or_else(|| values::broken_json(case))
        .or_else(|| container::variables_not_passed(case));
    plain.or_else(|| match case.failure.cause {
        Cause::AuthRejected => Some(values::blame_credentials(case)),
        Cause::NothingOffered => variables::lacking_unnamed(case),
        _ => None,
    })
}
