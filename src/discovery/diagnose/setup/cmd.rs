//! Entries that read `cmd /c npx …`, as many clients need on Windows. What counts is the command behind `cmd`.

use super::command_line::program_name;
use crate::{
    config::Launch,
    os::IS_WINDOWS,
    report::{Edit, Failure},
};

/// The commands that `cmd` runs by itself, and that an entry may begin with.
const BUILT_IN: &[&str] =
    &["call", "cd", "chdir", "echo", "exit", "for", "if", "pushd", "set", "start", "type"];

/// A launch that does nothing but have `cmd` run one command.
pub struct ThroughCmd {
    /// `cmd` and its switches.
    prefix: Vec<String>,
    pub inner: Launch,
}

impl ThroughCmd {
    pub fn of(launch: &Launch) -> Option<Self> {
        let is_cmd = IS_WINDOWS && program_name(&launch.command).eq_ignore_ascii_case("cmd");
        let last = launch.args.iter().position(|word| word.eq_ignore_ascii_case("/c")).filter(|_| is_cmd)?;
        let (switches, words) = launch.args.split_at(last + 1);
        let (command, args) = words.split_first()?;
        // `cmd` would split a line, fill in a variable, and obey an operator.
        let is_plain = !command.contains([' ', '%', '"', '&', '|'])
            && !BUILT_IN.contains(&command.to_ascii_lowercase().as_str())
            && !args.iter().any(|word| word.starts_with(['&', '|']));
        is_plain.then(|| Self {
            prefix: [std::slice::from_ref(&launch.command), switches].concat(),
            inner: Launch { command: command.clone(), args: args.to_vec(), ..launch.clone() },
        })
    }

    /// `failure`, which was judged for the inner command, with a hint and edits that fit the whole entry.
    pub fn restore(&self, mut failure: Failure) -> Failure {
        for remedy in &mut failure.remedies {
            remedy.insert(0, Edit::Remove(0..self.prefix.len()));
            remedy.push(Edit::Insert(0, self.prefix.clone()));
        }
        let hint = failure.hint.replace("\"command\": ", "after \"/c\" ");
        failure.with_hint(hint.replace("as \"command\"", "after \"/c\""))
    }
}
