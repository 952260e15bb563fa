//! A caller who is not let in, and the challenge that tells the client what to do about it (RFC 6750).

use http::{HeaderName, HeaderValue, StatusCode, header};

use super::{keys::RETRY, resource::Resource};
use crate::{config::User, report::redact::clean};

pub struct Denial {
    kind: Kind,
    /// What the caller is told.
    pub reason: String,
    /// Whom a token with a good signature names.
    pub user: String,
    /// What only operators are told.
    pub evidence: Option<String>,
}

#[derive(Clone, Copy)]
enum Kind {
    NoToken,
    BadToken,
    LackingScope,
    Forbidden,
    /// The token may be good, so the client must not throw it away.
    Unchecked,
}

impl Denial {
    pub fn no_token(reason: &str) -> Self {
        Self::new(Kind::NoToken, reason)
    }

    pub fn bad_token(reason: impl AsRef<str>) -> Self {
        Self::new(Kind::BadToken, reason.as_ref())
    }

    pub fn lacking_scope(scope: &str) -> Self {
        Self::new(Kind::LackingScope, &format!("the token lacks the scope {scope}"))
    }

    pub fn forbidden(reason: &str) -> Self {
        Self::new(Kind::Forbidden, reason)
    }

    pub fn not_an_operator(user: &User) -> Self {
        let reason = format!("{user} is no operator: no access rule with \"operator\": true is for them");
        Self::forbidden(&reason).of(user.name())
    }

    pub fn unchecked(fault: String) -> Self {
        let reason = "the token cannot be checked, since the gateway cannot get its issuer's keys; try again";
        Self { evidence: Some(fault), ..Self::new(Kind::Unchecked, reason) }
    }

    fn new(kind: Kind, reason: &str) -> Self {
        Self { kind, reason: clean(reason), user: String::new(), evidence: None }
    }

    /// Notes whose token it is.
    pub fn of(self, user: &str) -> Self {
        Self { user: user.to_owned(), ..self }
    }

    /// The answer's status and header. With a `resource`, the challenge leads the client to the issuer.
    pub fn head(&self, resource: Option<Resource<'_>>) -> (StatusCode, Option<(HeaderName, HeaderValue)>) {
        let challenge = |error| Some((header::WWW_AUTHENTICATE, self.challenge(error, resource)?));
        match self.kind {
            Kind::NoToken => (StatusCode::UNAUTHORIZED, challenge(None)),
            Kind::BadToken => (StatusCode::UNAUTHORIZED, challenge(Some("invalid_token"))),
            Kind::LackingScope => (StatusCode::FORBIDDEN, challenge(Some("insufficient_scope"))),
            Kind::Forbidden => (StatusCode::FORBIDDEN, None),
            Kind::Unchecked => {
                (StatusCode::SERVICE_UNAVAILABLE, Some((header::RETRY_AFTER, RETRY.as_secs().into())))
            }
        }
    }

    fn challenge(&self, error: Option<&str>, resource: Option<Resource<'_>>) -> Option<HeaderValue> {
        let mut parameters = vec![("realm", "rollcall".to_owned())];
        if let Some(resource) = resource {
            parameters.push(("resource_metadata", resource.metadata_url()));
            let scopes = &resource.auth.scopes;
            parameters.extend((!scopes.is_empty()).then(|| ("scope", scopes.join(" "))));
        }
        if let Some(error) = error {
            parameters.extend([("error", error.to_owned()), ("error_description", self.reason.clone())]);
        }
        let quoted = |(name, value): &(&str, String)| {
            let is_fit = |it: &char| matches!(it, ' '..='~') && !matches!(it, '"' | '\\');
            format!("{name}=\"{}\"", String::from_iter(value.chars().filter(is_fit)))
        };
        format!("Bearer {}", Vec::from_iter(parameters.iter().map(quoted)).join(", ")).try_into().ok()
    }
}
