//! The error for a server that somebody names and the config does not.

use std::collections::HashSet;

use crate::config::{User, spelling::nearest};

/// A name that is not in the config.
#[derive(Debug, thiserror::Error)]
#[error("no server is named \"{name}\"; {advice}")]
pub struct NoSuchServer {
    name: String,
    advice: String,
}

impl NoSuchServer {
    pub(crate) fn among<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Self {
        let mut known: Vec<_> = known.collect();
        let mut seen = HashSet::new();
        known.retain(|name| seen.insert(*name));
        let advice = match nearest(name, known.iter().copied()) {
            Some(near) => format!("did you mean {near}?"),
            None if known.is_empty() => "there are none".into(),
            None => format!("there are: {}", known.join(", ")),
        };
        Self { name: name.into(), advice }
    }

    /// The same for a user, among whose servers the name was looked for.
    pub(crate) fn for_user(self, user: &User) -> Self {
        Self { advice: format!("no access rule gives {user} one of that name; {}", self.advice), ..self }
    }

    /// Fails for the first of `names` that is not `known`.
    pub(crate) fn check<'a>(
        names: &[String],
        known: impl Iterator<Item = &'a str> + Clone,
    ) -> Result<(), Self> {
        match names.iter().find(|name| !known.clone().any(|known| known == *name)) {
            Some(unknown) => Err(Self::among(unknown, known)),
            None => Ok(()),
        }
    }
}
