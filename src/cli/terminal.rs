//! Printing, and asking the person at the terminal.

use std::{
    fmt::{Arguments, Display},
    io::{self, IsTerminal, Write},
    process,
};

use crate::report::redact::clean;

/// `println!` for a pipe whose reader may have had enough.
macro_rules! outln {
    ($($text:tt)*) => { $crate::cli::terminal::print_line(format_args!($($text)*)) };
}

/// `eprintln!` that does not panic when nobody reads stderr: the command's work and exit code still count.
macro_rules! errln {
    ($($text:tt)*) => { $crate::cli::terminal::print_remark(format_args!("{}\n", format_args!($($text)*))) };
}

/// Ends quietly if the reader has gone, as the default action of SIGPIPE would.
pub fn print_line(line: Arguments<'_>) {
    match writeln!(io::stdout(), "{line}") {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => process::exit(141),
        Err(error) => {
            errln!("error: stdout cannot be written: {error}");
            process::exit(1);
        }
    }
}

pub fn print_remark(text: Arguments<'_>) {
    // There is nowhere left to report a failure.
    let _ = io::stderr().write_fmt(text);
}

/// One of our messages as JSON for people and programs.
pub fn print_json(message: &impl serde::Serialize) {
    outln!("{}", serde_json::to_string_pretty(message).expect("our messages have string keys only"));
}

pub fn warn(warnings: impl IntoIterator<Item: Display>) {
    for warning in warnings {
        errln!("warning: {}", clean(&warning.to_string()));
    }
}

/// Whether a question would be both seen and answered.
pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Anything but a yes is a no.
pub fn confirm(question: &str) -> bool {
    matches!(ask(question, "y/N").as_deref(), Some("y" | "yes"))
}

/// [`confirm`], where Enter alone is a yes. The end of input is still a no.
pub fn confirm_or_yes(question: &str) -> bool {
    matches!(ask(question, "Y/n").as_deref(), Some("" | "y" | "yes"))
}

fn ask(question: &str, choices: &str) -> Option<String> {
    print_remark(format_args!("{question} [{choices}] "));
    Some(io::stdin().lines().next()?.ok()?.trim().to_lowercase())
}
