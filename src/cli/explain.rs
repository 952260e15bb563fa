//! `rollcall explain`: what a cause or a finding means, and how it is fixed.

use std::process::ExitCode;

use console::style;
use strum::IntoEnumIterator;

use super::{Error, print_json};
use crate::report::{Cause, Explanation, Finding, redact::clean};

/// Text is wrapped to this many columns.
const WIDTH: usize = 80;

/// Say what a cause or a finding means, and how it is fixed
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rollcall explain tls_untrusted\n  rollcall explain runtime_too_old\n  rollcall explain"
)]
pub struct Args {
    /// The cause or finding, as a report names it; all are listed if none is given
    name: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Prints one section of the manual, or a line for each.
pub fn run(args: &Args) -> Result<ExitCode, Error> {
    match (args.name.as_deref().map(named).transpose()?, args.json) {
        (Some(explanation), true) => print_json(&explanation),
        (Some(explanation), false) => outln!("{}", section(&explanation)),
        (None, true) => print_json(&all().collect::<Vec<_>>()),
        (None, false) => {
            outln!("Causes: how an attempt ended\n");
            Cause::iter().for_each(|cause| print_gist(&cause.explanation()));
            outln!("\nFindings: what lies behind that\n");
            Finding::iter().for_each(|finding| print_gist(&finding.explanation()));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn all() -> impl Iterator<Item = Explanation> {
    Cause::iter().map(Cause::explanation).chain(Finding::iter().map(Finding::explanation))
}

fn print_gist(explanation: &Explanation) {
    let sentence = explanation.meaning.split(". ").next().unwrap_or_default();
    let gist = sentence.split(": ").next().unwrap_or_default();
    outln!("{:23} {}", style(explanation.name()).bold(), gist.trim_end_matches('.'));
}

fn named(name: &str) -> Result<Explanation, Error> {
    let spelled = name.to_lowercase().replace(['-', ' '], "_");
    let likeness = |explanation: &Explanation| strsim::jaro_winkler(&spelled, explanation.name());
    match all().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|nearest| likeness(nearest) > 0.8) {
        Some(found) if found.name() == spelled => Ok(found),
        nearest => {
            let guess =
                nearest.map(|nearest| format!(" Did you mean {}?", nearest.name())).unwrap_or_default();
            Err(Error::usage(format!(
                "no cause or finding is named {}.{guess} `rollcall explain` lists them.",
                clean(name)
            )))
        }
    }
}

fn section(explanation: &Explanation) -> String {
    let fixes: Vec<_> = explanation.fixes.iter().map(|fix| wrapped("- ", fix)).collect();
    let (name, meaning) = (style(explanation.name()).bold(), wrapped("", &explanation.meaning));
    format!("{name}\n\n{meaning}\n\n{}", fixes.join("\n"))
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
