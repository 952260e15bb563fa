//! The error for a server that somebody names and the config does not.

/// A name that is not in the config.
#[derive(Debug, thiserror::Error)]
#[error("no server is named \"{name}\"; there are: {known}")]
pub struct NoSuchServer {
    name: String,
    known: String,
}

impl NoSuchServer {
    pub(crate) fn among<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Self {
        Self { name: name.into(), known: known.collect::<Vec<_>>().join(", ") }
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
