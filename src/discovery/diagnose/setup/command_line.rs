//! An entry's words, read as a launcher, its options, what it launches, and that server's arguments.

use std::ops::Range;

/// The kinds of program that entries name as their command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Launcher {
    /// Fetches a package from npm and runs it: `npx`, `bunx`, `pnpm dlx` and their like.
    Npx,
    /// `uvx` and `uv tool run`.
    Uvx,
    /// `uv run`, which runs something in a project's environment.
    UvRun,
    Pipx,
    /// `docker run` and `podman run`.
    Docker,
    Node,
    /// `bun`, `deno` and `tsx`, which also run TypeScript.
    OtherJavaScript,
    Python,
    Shell,
    /// The command is the server itself, or a launcher that is not known.
    None,
}

/// A program, the subcommand that makes it a launcher, and its kind.
const LAUNCHERS: &[(&str, &[&str], Launcher)] = &[
    ("npx", &[], Launcher::Npx),
    ("pnpx", &[], Launcher::Npx),
    ("bunx", &[], Launcher::Npx),
    ("npm", &["exec"], Launcher::Npx),
    ("pnpm", &["dlx"], Launcher::Npx),
    ("yarn", &["dlx"], Launcher::Npx),
    ("bun", &["x"], Launcher::Npx),
    ("uvx", &[], Launcher::Uvx),
    ("uv", &["tool", "run"], Launcher::Uvx),
    ("uv", &["run"], Launcher::UvRun),
    ("pipx", &["run"], Launcher::Pipx),
    ("docker", &["run"], Launcher::Docker),
    ("docker", &["container", "run"], Launcher::Docker),
    ("podman", &["run"], Launcher::Docker),
    ("node", &[], Launcher::Node),
    ("bun", &["run"], Launcher::OtherJavaScript),
    ("bun", &[], Launcher::OtherJavaScript),
    ("deno", &["run"], Launcher::OtherJavaScript),
    ("tsx", &[], Launcher::OtherJavaScript),
    ("python", &[], Launcher::Python),
    ("py", &[], Launcher::Python),
    ("sh", &[], Launcher::Shell),
    ("bash", &[], Launcher::Shell),
    ("zsh", &[], Launcher::Shell),
    ("dash", &[], Launcher::Shell),
];

/// Where the parts of a command line stand. Word 0 is the command.
#[derive(Debug, PartialEq)]
pub struct CommandLine {
    pub launcher: Launcher,
    /// Where a new option for the launcher would go.
    pub options_start: usize,
    /// The package, image, script, module or line of code.
    pub target: Option<usize>,
    /// The server's own arguments.
    pub args: Range<usize>,
    /// The launcher is given nothing to run, neither as its target nor inside an option such as `-mNAME`.
    pub is_bare: bool,
}

impl CommandLine {
    pub fn parse(words: &[String]) -> Self {
        let program = words.first().map(|command| program_name(command)).unwrap_or_default();
        let known = LAUNCHERS.iter().filter(|(name, ..)| *name == program);
        let parsed =
            known.filter_map(|&(_, subcommands, launcher)| Self::of(launcher, subcommands, words)).next();
        parsed.unwrap_or(Self {
            launcher: Launcher::None,
            options_start: 1,
            target: None,
            args: 1..words.len(),
            is_bare: false,
        })
    }

    fn of(launcher: Launcher, subcommands: &[&str], words: &[String]) -> Option<Self> {
        let skip_options = |mut at: usize| {
            while let Some(option) = words.get(at).filter(|word| word.starts_with('-')) {
                at += if launcher.takes_value(option) { 2 } else { 1 };
            }
            at
        };
        let mut options_start = 1;
        for subcommand in subcommands {
            let at = skip_options(options_start);
            words.get(at).filter(|word| word == subcommand)?;
            options_start = at + 1;
        }
        let target = Some(skip_options(options_start)).filter(|&at| at < words.len());
        let is_plain = |word: &String| {
            word.len() <= 2 && word != "-r" || matches!(word.as_str(), "--yes" | "--rm" | "-it")
        };
        let is_bare = target.is_none() && words[options_start..].iter().all(is_plain);
        Some(Self {
            launcher,
            options_start,
            target,
            is_bare,
            args: target.map_or(words.len(), |at| at + 1)..words.len(),
        })
    }

    /// The launcher's own options, with its subcommand.
    pub fn options(&self) -> Range<usize> {
        1..self.target.unwrap_or(self.args.start)
    }
}

impl Launcher {
    /// Whether the word after `option` is its value, and so not what is launched.
    fn takes_value(self, option: &str) -> bool {
        let is_among = |options: &str| options.split_whitespace().any(|known| known == option);
        match self {
            Self::Npx => is_among("-p --package --registry --cache --prefix -w --workspace --loglevel --node-options"),
            Self::Uvx | Self::UvRun => is_among(
                "--from -w --with --with-editable --with-requirements -p --python --directory --project --package
                 --env-file --index --index-url -i --default-index --extra-index-url --extra --group --cache-dir
                 -c --constraints --overrides --exclude-newer --prerelease --refresh-package --config-file
                 --index-strategy --python-preference -f --find-links --allow-insecure-host --link-mode",
            ),
            Self::Pipx => is_among("--spec --python --index-url --pip-args"),
            Self::Docker => {
                let is_switches = option[1..].chars().all(|letter| "itdPq".contains(letter));
                let is_switch = is_among("--rm --interactive --tty --detach --init --privileged --read-only --quiet");
                !(is_switch || is_switches || option.contains(['=', ' ']))
            }
            Self::Node => is_among("-r --require --import --loader --env-file -C --conditions"),
            Self::Python => is_among("-W -X"),
            Self::OtherJavaScript | Self::Shell | Self::None => false,
        }
    }
}

/// A command's name without its folder, its Windows ending, or Python's version.
pub fn program_name(command: &str) -> &str {
    let name = without_ending(command.rsplit(['/', '\\']).next().unwrap_or(command));
    if name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') == "python" { "python" } else { name }
}

/// A file's name without the ending that makes it a program on Windows.
pub fn without_ending(name: &str) -> &str {
    let is_known =
        |ending: &str| ["exe", "cmd", "bat"].iter().any(|known| ending.eq_ignore_ascii_case(known));
    name.rsplit_once('.').filter(|(_, ending)| is_known(ending)).map_or(name, |(stem, _)| stem)
}

/// A package's name without its version or extras, as npm or PyPI write them.
pub fn package_name(spec: &str) -> &str {
    let mut ends = spec.match_indices(['@', '=', '<', '>', '~', '[']).map(|(at, _)| at);
    &spec[..ends.find(|&at| at > 0).unwrap_or(spec.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_each_launcher_launches() {
        for (line, launcher, target) in [
            ("npx -y -p notes@2 notes-mcp --stdio", Launcher::Npx, Some("notes-mcp")),
            ("C:\\node\\npx.cmd -y", Launcher::Npx, None),
            ("uv --directory /app run --with httpx server.py", Launcher::UvRun, Some("server.py")),
            ("uv tool run --from notes notes-mcp", Launcher::Uvx, Some("notes-mcp")),
            ("docker run -it --rm -e KEY --pull=always notes:1 stdio", Launcher::Docker, Some("notes:1")),
            ("/app/bin/python3.12 -u -m notes", Launcher::Python, Some("notes")),
            ("docker exec -i notes serve", Launcher::None, None),
        ] {
            let words: Vec<String> = line.split(' ').map(str::to_owned).collect();
            let parsed = CommandLine::parse(&words);
            assert_eq!((parsed.launcher, parsed.target.map(|at| words[at].as_str())), (launcher, target));
        }
    }
}
