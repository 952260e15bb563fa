//! Finds a server's authorization server.

use std::{error::Error, iter, sync::Arc};

use http::{HeaderMap, header};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, CredentialStore, InMemoryCredentialStore,
    StoredCredentials,
};
use url::Url;

use super::{
    network::{NAME_THE_METADATA, Network},
    quirks,
    store::add_scopes,
};
use crate::{
    config::Remote,
    report::redact::{clean, excerpt},
    upstream::{LoginError, dial::Dialer},
};

/// A server's authorization server, with rmcp's client for it.
pub(super) struct Authority {
    pub manager: AuthorizationManager,
    pub metadata: AuthorizationMetadata,
    /// The server published `metadata`; otherwise it holds the default paths of 2025-03-26.
    pub is_published: bool,
    /// Where `manager` finds and leaves tokens.
    pub tokens: InMemoryCredentialStore,
    pub network: Arc<Network>,
}

impl Authority {
    pub async fn discover(
        remote: &Remote,
        dialer: &Dialer,
        challenge: Option<&str>,
    ) -> Result<Self, LoginError> {
        let network = Arc::new(Network::around(remote, dialer).await);
        let failed = |error| network.error(reason(&error));
        let manager = AuthorizationManager::new_with_oauth_http_client(resource_of(remote), network.clone());
        let (mut manager, tokens) = (manager.await.map_err(failed)?, InMemoryCredentialStore::new());
        manager.set_credential_store(tokens.clone());
        // The specification asks for `iss` only where the metadata promises it.
        manager.set_allow_missing_response_issuer(true);
        // This also learns the server's resource and scopes, which are of use with named metadata too.
        let found = manager.resolve_metadata_from_challenge(challenge).await;
        let (metadata, is_published) = match &remote.oauth.metadata_url {
            Some(url) => (network.metadata_at(url).await?, true),
            None => found.map(|found| (found.metadata, found.source.is_discovered())).map_err(failed)?,
        };
        manager.set_metadata(metadata.clone());
        Ok(Self { manager, metadata, is_published, tokens, network })
    }

    /// The scopes in the config, or else those that the server asks for.
    pub async fn scopes(&self, remote: &Remote) -> Vec<String> {
        let mut scopes = remote.oauth.scopes.clone();
        if scopes.is_empty() {
            return self.manager.select_initial_scopes(&[]).await;
        }
        // Without it, OpenID providers give no refresh token.
        add_scopes(
            &mut scopes,
            self.metadata.scopes_supported.iter().flatten().filter(|&scope| scope == "offline_access"),
        );
        scopes
    }

    /// The credentials that a token request has left, or why it failed.
    pub async fn credentials_after<T>(
        &self,
        request: Result<T, AuthError>,
    ) -> Result<StoredCredentials, LoginError> {
        request.map_err(|error| self.error(&error))?;
        let credentials = self.tokens.load().await.map_err(|error| self.error(&error))?;
        credentials.ok_or_else(|| self.network.error("the authorization server gave no token".into()))
    }

    /// rmcp's error, with what the requests ran into.
    pub fn error(&self, error: &AuthError) -> LoginError {
        self.network.error(reason(error))
    }
}

/// `error` with its causes, and with the setting that gets round it, if there is one.
fn reason(error: &AuthError) -> String {
    let mut reason = error.to_string();
    for cause in iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string) {
        if !reason.contains(&cause) {
            reason = format!("{reason}: {cause}");
        }
    }
    let reason = excerpt(&reason, 400);
    match error {
        AuthError::AuthorizationServerMismatch { .. }
        | AuthError::ProtectedResourceMetadataInvalid { .. }
        | AuthError::AuthorizationServersUnavailable { .. } => {
            format!("{reason}; {NAME_THE_METADATA}")
        }
        AuthError::TokenExchangeFailed(_)
        | AuthError::TokenRefreshFailed(_)
        | AuthError::ClientCredentialsError(_) => quirks::with_resource_hint(reason),
        _ => reason,
    }
}

/// The server's URL as the authorization server is told it: with no key of the server's in its query.
pub(super) fn resource_of(remote: &Remote) -> Url {
    let mut url = remote.url.clone();
    url.set_fragment(None);
    if clean(url.as_str()) != url.as_str() {
        url.set_query(None);
    }
    url
}

/// The `WWW-Authenticate` headers, as one.
pub(crate) fn challenge(headers: &HeaderMap) -> Option<String> {
    let values = headers.get_all(header::WWW_AUTHENTICATE).iter();
    let values: Vec<_> = values.map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
    (!values.is_empty()).then(|| values.join(", "))
}
