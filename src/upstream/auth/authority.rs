//! Finds a server's authorization server.

use std::sync::Arc;

use http::{HeaderMap, header};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, CredentialStore, InMemoryCredentialStore,
    StoredCredentials,
};
use url::Url;

use super::{network::Network, store::add_scopes};
use crate::{config::Remote, report::redact::clean};

/// A server's authorization server, with rmcp's client for it.
pub(super) struct Authority {
    pub manager: AuthorizationManager,
    pub metadata: AuthorizationMetadata,
    /// The server published `metadata`; otherwise it holds the default paths of 2025-03-26.
    pub is_published: bool,
    /// Where `manager` finds and leaves tokens.
    pub tokens: InMemoryCredentialStore,
    network: Arc<Network>,
}

impl Authority {
    pub async fn discover(remote: &Remote, challenge: Option<&str>) -> Result<Self, String> {
        let network = Arc::new(Network::around(&remote.url).await);
        let tokens = InMemoryCredentialStore::new();
        let discover = async {
            let mut manager =
                AuthorizationManager::new_with_oauth_http_client(resource_of(remote), network.clone())
                    .await?;
            manager.set_credential_store(tokens.clone());
            let found = manager.resolve_metadata_from_challenge(challenge).await?;
            manager.set_metadata(found.metadata.clone());
            Ok((manager, found))
        };
        let (manager, found) = discover.await.map_err(|error| network.reason(&error))?;
        Ok(Self {
            manager,
            is_published: found.source.is_discovered(),
            metadata: found.metadata,
            tokens,
            network,
        })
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
    ) -> Result<StoredCredentials, String> {
        request.map_err(|error| self.reason(&error))?;
        let credentials = self.tokens.load().await.map_err(|error| self.reason(&error))?;
        credentials.ok_or_else(|| "the authorization server gave no token".into())
    }

    pub fn reason(&self, error: &AuthError) -> String {
        self.network.reason(error)
    }

    pub fn check(&self, url: &Url) -> Result<(), String> {
        self.network.check(url)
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
pub(super) fn challenge(headers: &HeaderMap) -> Option<String> {
    let values: Vec<_> =
        headers.get_all(header::WWW_AUTHENTICATE).iter().flat_map(|value| value.to_str()).collect();
    (!values.is_empty()).then(|| values.join(", "))
}
