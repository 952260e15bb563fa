//! Gets a token with no person present: from a refresh token, or from client credentials.

use std::time::Duration;

use http::HeaderValue;
use oauth2::TokenResponse;
use rmcp::transport::auth::{AuthError, ClientCredentialsConfig, CredentialStore, OAuthClientConfig};

use super::{
    authority::{Authority, resource_of},
    store::Store,
    token::AccessToken,
};
use crate::{
    config::Remote,
    upstream::{LoginError, dial::Dialer},
};

/// For discovery and the token request together.
const PATIENCE: Duration = Duration::from_secs(30);

/// The stored login's successor to `stale`. Of the processes that ask, one refreshes, and the
/// others find its token.
pub(super) async fn stored(
    remote: &Remote,
    dialer: &Dialer,
    store: &Store,
    stale: Option<&HeaderValue>,
) -> Result<Option<AccessToken>, LoginError> {
    if store.load().await?.is_none() {
        return Ok(None);
    }
    let lock = store.lock().await?;
    let Some(mut login) = store.load().await? else { return Ok(None) };
    let token = AccessToken::of(&login.credentials)?;
    if token.succeeds(stale) {
        return Ok(Some(token));
    }
    if login.credentials.token_response.as_ref().and_then(TokenResponse::refresh_token).is_none() {
        return Ok(Some(token.without_expiry()));
    }

    let refresh = async {
        let mut authority = Authority::discover(remote, dialer, login.challenge.as_deref()).await?;
        let mut client = OAuthClientConfig::new(&login.credentials.client_id, "http://127.0.0.1/callback");
        client.client_secret = login.client_secret.clone().or_else(|| remote.oauth.client_secret.clone());
        let refreshed = async {
            authority.manager.configure_client(client)?;
            authority.tokens.save(login.credentials.clone()).await?;
            authority.manager.refresh_token().await
        };
        match refreshed.await {
            // rmcp sends a refresh token to no other issuer than its own.
            Err(AuthError::AuthorizationRequired) => {
                Err(authority.network.error("the server has another authorization server now".into()))
            }
            refreshed => authority.credentials_after(refreshed).await,
        }
    };
    login.credentials =
        in_time(refresh).await.map_err(|error| error.after("the login could not be renewed"))?;
    let token = AccessToken::of(&login.credentials);
    store.save(login, lock).await?;
    Ok(Some(token?))
}

/// A token for the client in the config. It is cheap to get, so it is never stored.
pub(super) async fn as_a_client(
    remote: &Remote,
    dialer: &Dialer,
    challenge: Option<&str>,
) -> Result<AccessToken, LoginError> {
    let (Some(client_id), Some(client_secret)) =
        (remote.oauth.client_id.clone(), remote.oauth.client_secret.clone())
    else {
        return Err(LoginError::Refused(
            "client credentials need a client id and a client secret in \"oauth\"".into(),
        ));
    };
    let exchange = async {
        let mut authority = Authority::discover(remote, dialer, challenge).await?;
        let mut scopes = authority.scopes(remote).await;
        scopes.retain(|scope| scope != "offline_access");
        let resource = Some(resource_of(remote).into());
        let client = ClientCredentialsConfig::ClientSecret { client_id, client_secret, scopes, resource };
        let exchanged = async {
            authority.manager.validate_client_credentials_metadata(&client)?;
            authority.manager.configure_client_credentials(&client)?;
            authority.manager.exchange_client_credentials(&client).await
        };
        let exchanged = exchanged.await;
        authority.credentials_after(exchanged).await
    };
    let credentials =
        in_time(exchange).await.map_err(|error| error.after("the client's credentials gave no token"))?;
    Ok(AccessToken::of(&credentials)?)
}

pub(super) async fn in_time<T>(work: impl Future<Output = Result<T, LoginError>>) -> Result<T, LoginError> {
    let reason = format!("the authorization server did not answer within {}s", PATIENCE.as_secs());
    tokio::time::timeout(PATIENCE, work)
        .await
        .map_err(|_| LoginError::Unavailable { reason, status: None })?
}
