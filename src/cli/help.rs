//! The top of `--help`: the commands by their job, which clap cannot group by itself.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &[&str]); 5] = [
    ("Find out why a server or a tool is missing", &["open", "fix", "tools", "call", "login", "explain"]),
    ("Put rollcall between an agent and its servers", &["install", "uninstall", "serve", "wrap", "lock"]),
    ("Look at what is running, and at what ran", &["status", "logs", "calls", "trace", "events", "ui"]),
    ("Act on what is running", &["restart", "refresh", "wait", "sessions", "steer"]),
    ("For other programs", &["hook", "completions"]),
];

/// `cli`, with its commands listed in groups.
pub fn grouped(cli: Command) -> Command {
    let (heading, literal) = (cli.get_styles().get_header(), cli.get_styles().get_literal());
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (job, names) in GROUPS {
        writeln!(template, "\n{heading}{job}:{heading:#}").expect("a string can be written");
        for command in names.iter().filter_map(|name| cli.find_subcommand(name)) {
            let (name, about) = (command.get_name(), command.get_about().cloned().unwrap_or_default());
            let aliases: String =
                command.get_visible_aliases().map(|alias| format!(" (also: {alias})")).collect();
            writeln!(template, "  {literal}{name:12}{literal:#} {about}{aliases}")
                .expect("a string can be written");
        }
    }
    write!(template, "\n{heading}Options:{heading:#}\n{{options}}{{after-help}}")
        .expect("a string can be written");
    cli.help_template(template)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_in_one_group_and_says_what_it_does() {
        let cli = crate::cli::Cli::whole();
        let mut shown: Vec<_> =
            cli.get_subcommands().filter(|it| !it.is_hide_set()).map(Command::get_name).collect();
        let mut grouped = GROUPS.map(|(_, names)| names).concat();
        shown.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, shown);
        assert!(shown.iter().all(|name| cli.find_subcommand(name).unwrap().get_about().is_some()));
    }
}
