//! `rollcall explain`: what a cause means, and how it is fixed.

use std::process::ExitCode;

use console::style;
use strum::IntoEnumIterator;

use super::{Error, print_json};
use crate::report::{Cause, Explanation, redact::clean};

/// Text is wrapped to this many columns.
const WIDTH: usize = 80;

/// Say what a cause means, and how it is fixed
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rollcall explain tls_untrusted\n  rollcall explain")]
pub struct Args {
    /// The cause, as a report names it; all are listed if none is given
    cause: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Prints one cause's section of the manual, or a line for each cause.
pub fn run(args: &Args) -> Result<ExitCode, Error> {
    let all = || Cause::iter().map(Cause::explanation);
    match (args.cause.as_deref().map(named).transpose()?, args.json) {
        (Some(cause), true) => print_json(&cause.explanation()),
        (Some(cause), false) => outln!("{}", section(&cause.explanation())),
        (None, true) => print_json(&all().collect::<Vec<_>>()),
        (None, false) => {
            for Explanation { cause, meaning, .. } in all() {
                let gist =
                    meaning.split(". ").next().unwrap_or_default().split(": ").next().unwrap_or_default();
                outln!("{:23} {}", style(cause).bold(), gist.trim_end_matches('.'));
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn named(name: &str) -> Result<Cause, Error> {
    let spelled = name.to_lowercase().replace(['-', ' '], "_");
    spelled.parse().map_err(|_| {
        let likeness = |cause: &Cause| strsim::jaro_winkler(&spelled, cause.into());
        let nearest = Cause::iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let guess =
            nearest.filter(|cause| likeness(cause) > 0.8).map(|cause| format!(" Did you mean {cause}?"));
        let guess = guess.unwrap_or_default();
        Error::usage(format!("no cause is named {}.{guess} `rollcall explain` lists them.", clean(name)))
    })
}

fn section(Explanation { cause, meaning, fixes }: &Explanation) -> String {
    let fixes: Vec<_> = fixes.iter().map(|fix| wrapped("- ", fix)).collect();
    format!("{}\n\n{}\n\n{}", style(cause).bold(), wrapped("", meaning), fixes.join("\n"))
}

/// `text` in lines that begin with `bullet`, or as many spaces.
fn wrapped(bullet: &str, text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if bullet.len() + line.len() + word.len() < WIDTH => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    format!("{bullet}{}", lines.join(&format!("\n{:1$}", "", bullet.len())))
}
