//! Why a command could not do its job, and the exit code that says so.

use std::{any::Any, fmt::Display, process::ExitCode};

use console::style;

use crate::{
    config::ConfigError,
    relay::NoSuchServer,
    report::{command::spell, redact::clean_lines},
};

/// A message for stderr and an exit code: 2 for bad usage or an unreadable config, else 1.
#[derive(Debug)]
pub struct Error {
    message: String,
    code: u8,
}

impl Error {
    /// The command failed.
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), code: 1 }
    }

    /// The command cannot be used like this.
    pub fn usage(message: impl Display) -> Self {
        Self { message: message.to_string(), code: 2 }
    }

    /// Prints the message.
    pub fn report(self) -> ExitCode {
        errln!(
            "{} {}",
            style("error:").for_stderr().red().bold(),
            clean_lines(spell(&self.message).lines()).join("\n")
        );
        self.code.into()
    }
}

impl<E: std::error::Error + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        if (&error as &dyn Any).is::<ConfigError>() { Self::usage(error) } else { Self::new(error) }
    }
}

/// Refuses the first of `names` that is no `known` server's.
pub fn all_known<'a>(names: &[String], known: impl Iterator<Item = &'a str> + Clone) -> Result<(), Error> {
    NoSuchServer::check(names, known).map_err(Error::usage)
}
