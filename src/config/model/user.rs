//! Who a caller is.

use std::{
    fmt,
    sync::{Arc, LazyLock},
};

use crate::report::redact::printable;

/// Whom a client acts for. Users are told apart by name alone.
#[derive(Clone, PartialEq)]
pub struct User {
    /// None for the owner, so that no name makes anybody the owner.
    name: Option<Arc<str>>,
    groups: Vec<String>,
    token: Option<String>,
}

impl User {
    /// A user who gets what the [`Access`] rules allow, and nothing if there are none.
    pub fn new(name: impl Into<Arc<str>>, groups: impl IntoIterator<Item = String>) -> Self {
        Self { name: Some(name.into()), groups: groups.into_iter().collect(), token: None }
    }

    /// Whoever runs the gateway: its client on stdio, or the holder of `ROLLCALL_TOKEN`. No rule binds the owner.
    pub fn owner() -> Arc<Self> {
        static OWNER: LazyLock<Arc<User>> =
            LazyLock::new(|| Arc::new(User { name: None, groups: Vec::new(), token: None }));
        OWNER.clone()
    }

    /// Adds the user's access token from an issuer. It is sent only to the authority of a token exchange.
    pub fn with_token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// The user's name, or `owner`.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("owner")
    }

    /// What tells this user from all others: the name, or none for the owner.
    pub fn id(&self) -> Option<&Arc<str>> {
        self.name.as_ref()
    }

    /// The [`id`](Self::id) as the replicas' store has it, where the owner's is empty.
    pub(crate) fn stored_id(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    /// The groups that the user is in.
    pub fn groups(&self) -> &[String] {
        &self.groups
    }

    /// Whether this is the [`owner`](Self::owner).
    pub fn is_owner(&self) -> bool {
        self.name.is_none()
    }

    pub(crate) fn token(&self) -> Option<&str> {
        self.token.as_deref()
    }
}

/// As a refusal names the user.
impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "user \"{}\"", printable(name)),
            None => f.write_str("the owner"),
        }
    }
}

/// Without the token.
impl fmt::Debug for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("User").field("name", &self.name).field("groups", &self.groups).finish_non_exhaustive()
    }
}
