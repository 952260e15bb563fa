//! An access token, and when to renew it.

use std::time::{Duration, SystemTime};

use http::HeaderValue;
use oauth2::TokenResponse;
use rmcp::transport::auth::StoredCredentials;

use crate::report::redact::register_token;

/// A token is renewed this long before it expires, or after half of a shorter life.
const MARGIN: Duration = Duration::from_secs(60);

/// An access token, ready to be sent.
#[derive(Clone)]
pub(crate) struct AccessToken {
    pub header: HeaderValue,
    /// When to renew it, and when it expires. By the wall clock, which runs while a laptop sleeps.
    times: Option<(SystemTime, SystemTime)>,
}

impl AccessToken {
    /// The access token in `credentials`. From here on all their tokens are masked.
    pub fn of(credentials: &StoredCredentials) -> Result<Self, String> {
        let tokens = credentials.token_response.as_ref().ok_or("the login has no token")?;
        let access = tokens.access_token().secret();
        register_token(access);
        if let Some(refresh) = tokens.refresh_token() {
            register_token(refresh.secret());
        }
        let mut header = HeaderValue::try_from(format!("Bearer {access}"))
            .map_err(|_| "the access token has characters that no header can carry")?;
        header.set_sensitive(true);
        let times = credentials.token_received_at.zip(tokens.expires_in()).and_then(|(received, life)| {
            let expiry =
                SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(received))?.checked_add(life)?;
            Some((expiry - MARGIN.min(life / 2), expiry))
        });
        Ok(Self { header, times })
    }

    /// The same token, for use until the server refuses it: nothing could renew it.
    pub fn without_expiry(self) -> Self {
        Self { times: None, ..self }
    }

    pub fn is_due(&self) -> bool {
        self.times.is_some_and(|(due, _)| SystemTime::now() >= due)
    }

    pub fn has_expired(&self) -> bool {
        self.times.is_some_and(|(_, expiry)| SystemTime::now() >= expiry)
    }

    /// Whether this is a usable token, and another than `stale`.
    pub fn succeeds(&self, stale: Option<&HeaderValue>) -> bool {
        Some(&self.header) != stale && !self.has_expired()
    }
}
