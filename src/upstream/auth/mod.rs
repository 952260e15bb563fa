//! OAuth towards remote servers: logging in, keeping tokens, and renewing them.
//!
//! [`SignIn`] is the part with a person present, and writes the login's file. [`Login`] is the
//! gateway's part: it reads that file, or uses client credentials or a token exchange, and never opens a browser.

pub(crate) mod authority;
mod callback;
mod delegation;
pub(crate) mod exchange;
mod network;
mod quirks;
mod renew;
mod sign_in;
mod store;
mod token;

use std::{sync::Arc, time::Instant};

use http::{HeaderName, HeaderValue, StatusCode, header};
use parking_lot::Mutex;
use rmcp::transport::auth::WWWAuthenticateParams;

pub use self::{
    delegation::{Credentials, Delegation},
    sign_in::{Granted, SignIn, log_out},
};
use self::{store::Store, token::AccessToken};
use super::{HttpAnswer, LoginError, dial::Dialer};
use crate::{config::Remote, state::StateDir};

/// The source of one remote server's `Authorization` header, and of the headers that a user sends it.
pub struct Login {
    /// None if the entry has an `Authorization` header of its own.
    source: Option<Arc<TokenSource>>,
    user: Option<Arc<Delegation>>,
}

struct TokenSource {
    remote: Remote,
    store: Option<Store>,
    user: Option<Arc<Delegation>>,
    held: Mutex<HeldToken>,
    /// Held during a renewal. It keeps the last one's failure for those who waited for it.
    turn: tokio::sync::Mutex<Option<(Instant, LoginError)>>,
}

#[derive(Clone, Default)]
struct HeldToken {
    /// The login's file has been read.
    is_known: bool,
    token: Option<AccessToken>,
    /// The server's last `WWW-Authenticate` header, which leads to its authorization server.
    challenge: Option<String>,
}

impl Login {
    /// The login for `remote`. Nothing is read until a header is asked for.
    pub fn new(remote: &Remote, state: Option<&StateDir>) -> Self {
        Self::on_behalf_of(None, remote, state)
    }

    /// The login for a connection that is one `user`'s.
    pub fn on_behalf_of(user: Option<Arc<Delegation>>, remote: &Remote, state: Option<&StateDir>) -> Self {
        let is_stored = !remote.oauth.client_credentials && remote.oauth.exchange.is_none();
        let source = || TokenSource {
            remote: remote.clone(),
            store: state.filter(|_| is_stored).map(|state| Store::of(remote, state)),
            user: user.clone(),
            held: Mutex::default(),
            turn: tokio::sync::Mutex::default(),
        };
        Self {
            source: (!remote.headers.contains_key(header::AUTHORIZATION)).then(|| Arc::new(source())),
            user,
        }
    }

    /// The headers that the user last sent, for the requests that no call accounts for.
    pub fn forwarded(&self) -> Vec<(HeaderName, HeaderValue)> {
        self.user.as_ref().map(|user| user.latest().headers).unwrap_or_default()
    }

    /// The header for the next request: none without a login, or if the config has its own.
    pub async fn authorization(&self, dialer: &Dialer) -> Result<Option<HeaderValue>, LoginError> {
        let Some(source) = &self.source else { return Ok(None) };
        let Some(token) = source.token().await? else {
            // Without its own token the server would take the user for nobody, or for the gateway.
            return match source.remote.oauth.exchange {
                Some(_) => Box::pin(source.replace(None, dialer)).await,
                None => Ok(None),
            };
        };
        if !token.is_due() {
            return Ok(Some(token.header));
        }
        match Box::pin(source.replace(Some(token.header.clone()), dialer)).await {
            Err(reason) if !token.has_expired() => {
                tracing::warn!("{reason}; the token in use is still valid");
                Ok(Some(token.header))
            }
            replaced => replaced,
        }
    }

    /// Tells logins apart: it stays the same when a token is renewed. It blocks, to read the login's file.
    pub fn identity(&self) -> Option<String> {
        // An unreadable file is reported by the first request.
        Some(self.source.as_ref()?.store.as_ref()?.load_blocking().ok()??.id)
    }

    /// Takes a 401 or 403, and says whether there is now another token to try once.
    pub async fn rejected(&self, answer: &HttpAnswer, dialer: &Dialer) -> Result<bool, LoginError> {
        let Some(source) = &self.source else { return Ok(false) };
        let challenge = authority::challenge(&answer.headers);
        let asked = WWWAuthenticateParams::parse(challenge.as_deref().unwrap_or_default(), &answer.url);
        let sent = answer.authorization.clone();
        let next = if answer.status == StatusCode::UNAUTHORIZED || asked.is_invalid_token() {
            source.held.lock().challenge = challenge;
            source.replace(sent.clone(), dialer).await?
        } else {
            // A fresh token would be refused as well, but a login made since may have the permission.
            if asked.is_insufficient_scope()
                && let (Some(store), Some(scopes)) = (&source.store, &asked.scope)
            {
                store.want_scopes(scopes).await?;
            }
            source.held.lock().is_known = false;
            source.token().await?.map(|token| token.header)
        };
        Ok(next.is_some() && next != sent)
    }
}

impl TokenSource {
    async fn token(&self) -> Result<Option<AccessToken>, String> {
        let is_known = self.held.lock().is_known;
        if !is_known && let Some(store) = &self.store {
            // A renewal must not come between the reading and its use, or the old token would be put back.
            let _turn = self.turn.lock().await;
            let login = Box::pin(store.load()).await?;
            let token = login.map(|login| AccessToken::of(&login.credentials)).transpose()?;
            let mut held = self.held.lock();
            (held.token, held.is_known) = (token, true);
        }
        Ok(self.held.lock().token.clone())
    }

    /// The header to use in place of `stale`. Callers that hold the same one share one renewal.
    async fn replace(
        self: &Arc<Self>,
        stale: Option<HeaderValue>,
        dialer: &Dialer,
    ) -> Result<Option<HeaderValue>, LoginError> {
        let (source, dialer, asked) = (self.clone(), dialer.clone(), Instant::now());
        // The task outlives a cancelled request, for as long as its own timeouts allow: the server
        // has spent the old refresh token, and the login would be lost with the new one.
        let renewal = tokio::spawn(async move {
            let mut failed = source.turn.lock().await;
            let HeldToken { token, challenge, .. } = source.held.lock().clone();
            if let Some(token) = token.filter(|token| token.succeeds(stale.as_ref())) {
                return Ok(Some(token.header));
            }
            if let Some((_, reason)) = failed.as_ref().filter(|(at, _)| *at > asked) {
                return Err(reason.clone());
            }
            let renewed = match &source.store {
                Some(store) => renew::stored(&source.remote, &dialer, store, stale.as_ref()).await,
                None if source.remote.oauth.client_credentials => {
                    renew::as_a_client(&source.remote, &dialer, challenge.as_deref()).await.map(Some)
                }
                None if let Some(settings) = &source.remote.oauth.exchange => {
                    let subject = source.user.as_ref().and_then(|user| user.latest().token);
                    let token =
                        renew::in_time(exchange::exchange(&source.remote, settings, &dialer, subject));
                    token.await.map(Some).map_err(|error| error.after("the token exchange gave no token"))
                }
                None => Ok(None),
            };
            if let Err(reason) = &renewed {
                *failed = Some((Instant::now(), reason.clone()));
            }
            let token = renewed?;
            source.held.lock().token.clone_from(&token);
            Ok(token.map(|token| token.header))
        });
        renewal.await.map_err(|error| error.to_string())?
    }
}

impl std::fmt::Debug for Login {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Login").finish_non_exhaustive()
    }
}
