//! A login with a person present: the authorization code flow, with PKCE.

use http::{StatusCode, header};
use rmcp::transport::auth::{AuthorizationCallback, OAuthClientConfig};
use serde_json::json;
use url::Url;

use super::{
    authority::{Authority, challenge},
    callback::{Callback, parameter},
    network::REQUEST_TIMEOUT,
    quirks, renew,
    store::{Store, StoredLogin, add_scopes},
    token::AccessToken,
};
use crate::{
    config::Remote,
    report::redact::{clean, excerpt, register_token},
    state::StateDir,
    upstream::{
        LoginError,
        dial::{Dialer, Endpoint, HttpRequest},
    },
    wire,
};

/// A login that waits for its user to approve it at [`SignIn::url`].
pub struct SignIn {
    url: Url,
    authority: Authority,
    callback: Callback,
    store: Store,
    challenge: Option<String>,
    /// The secret that dynamic registration gave.
    client_secret: Option<String>,
}

/// What a login was granted.
#[derive(Debug, Default)]
pub struct Granted {
    /// The authorization server.
    pub issuer: Option<String>,
    /// The scopes; none if the server has none.
    pub scopes: Vec<String>,
}

impl SignIn {
    /// Finds the authorization server, and registers there if need be. It asks for `more_scopes`
    /// beside those of the config or the server, of the last login, and of refusals since.
    pub async fn begin(
        remote: &Remote,
        dialer: &Dialer,
        state: &StateDir,
        more_scopes: &[String],
    ) -> Result<Self, LoginError> {
        let dialer = dialer.with_tls(&remote.tls);
        let Anonymous { is_refused, challenge } = Anonymous::ask(remote, &dialer).await?;
        let mut authority = Authority::discover(remote, &dialer, challenge.as_deref()).await?;
        if !authority.is_published && !is_refused {
            return Err(LoginError::Refused(
                "the server asks for no login, and names no authorization server".into(),
            ));
        }
        let lists_pkce = authority.metadata.code_challenge_methods_supported.is_some();
        if authority.is_published && !lists_pkce && !remote.oauth.assume_pkce {
            return Err(LoginError::Refused(
                "the authorization server does not list PKCE, without which a login is not safe; \
                 if you know that it checks PKCE, set \"assumePkce\": true in \"oauth\""
                    .into(),
            ));
        }

        let store = Store::of(remote, state);
        let mut scopes = authority.scopes(remote).await;
        // A file that cannot be read is about to be replaced.
        if let Ok(Some(last)) = store.load().await
            && last.credentials.issuer.as_ref()
                == authority.metadata.issuer.as_ref().or(Some(&authority.metadata.token_endpoint))
        {
            add_scopes(&mut scopes, last.credentials.granted_scopes.iter().chain(&last.wanted_scopes));
        }
        add_scopes(&mut scopes, more_scopes);
        let scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();

        let callback = Callback::listen(remote.oauth.callback_port)
            .await
            .map_err(|error| format!("the port for the browser's return cannot be opened: {error}"))?;
        let client_secret = introduce(&mut authority, remote, callback.url.as_str(), &scopes).await?;
        let url = authority
            .manager
            .get_authorization_url(&scopes)
            .await
            .map_err(|error| authority.error(&error))?;
        let mut url =
            Url::parse(&url).map_err(|error| format!("the authorization address is no URL: {error}"))?;
        authority.network.check(&url)?;
        let query = quirks::with_resource(url.query().unwrap_or_default().as_bytes(), &remote.oauth.resource);
        url.set_query(Some(&query));
        Ok(Self { url, authority, callback, store, challenge, client_secret })
    }

    /// Gets a token with the config's client credentials, to show that they work.
    pub async fn check_client(remote: &Remote, dialer: &Dialer) -> Result<(), LoginError> {
        let dialer = dialer.with_tls(&remote.tls);
        let Anonymous { challenge, .. } = Anonymous::ask(remote, &dialer).await?;
        renew::as_a_client(remote, &dialer, challenge.as_deref()).await.map(drop)
    }

    /// The page on which the user approves the login.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Waits for a browser on this machine to come back, and gives the address that it came to.
    pub async fn browser_returns(&self) -> Result<Url, String> {
        let state = parameter(&self.url, "state").unwrap_or_default();
        self.callback.visit(&state).await.map_err(|error| format!("the browser's return was missed: {error}"))
    }

    /// Whether `address` is where the browser ended up for this login.
    pub fn is_answered_by(&self, address: &Url) -> bool {
        let is_an_answer = ["code", "error"].iter().any(|name| parameter(address, name).is_some());
        is_an_answer && parameter(address, "state") == parameter(&self.url, "state")
    }

    /// Exchanges the code in `address` for tokens, and stores them.
    pub async fn finish(self, address: &Url) -> Result<Granted, LoginError> {
        let Self { authority, store, challenge, client_secret, .. } = self;
        if let Some(error) = parameter(address, "error") {
            let description = parameter(address, "error_description").map(|text| format!(": {text}"));
            let refusal = format!("the login was refused ({error}){}", description.unwrap_or_default());
            return Err(quirks::with_resource_hint(excerpt(&refusal, 400)).into());
        }
        let exchanged = async {
            let answer = AuthorizationCallback::from_redirect_url(address.as_str())?;
            register_token(&answer.code);
            let issuer = answer.issuer.as_deref();
            authority
                .manager
                .exchange_code_for_token_with_issuer(&answer.code, &answer.csrf_token, issuer)
                .await
        };
        let credentials = authority.credentials_after(exchanged.await).await?;
        // This masks the tokens, and keeps one that cannot be sent from being stored.
        AccessToken::of(&credentials)?;
        let granted = Granted {
            issuer: credentials.issuer.as_deref().map(clean),
            scopes: credentials.granted_scopes.iter().map(|scope| clean(scope)).collect(),
        };
        let id = format!("{:032x}", rand::random::<u128>());
        let login = StoredLogin { id, challenge, client_secret, wanted_scopes: Vec::new(), credentials };
        store.save(login, store.lock().await?).await?;
        Ok(granted)
    }
}

/// Forgets the login for `remote`, and says whether there was one.
pub async fn log_out(remote: &Remote, state: &StateDir) -> Result<bool, LoginError> {
    Ok(Store::of(remote, state).remove().await?)
}

/// Settles who rollcall is to the authorization server: the config's client, its metadata document,
/// or a client registered now, whose secret is returned.
async fn introduce(
    authority: &mut Authority,
    remote: &Remote,
    redirect: &str,
    scopes: &[&str],
) -> Result<Option<String>, LoginError> {
    let takes_documents = authority.metadata.additional_fields.get("client_id_metadata_document_supported")
        == Some(&json!(true));
    let document = remote.oauth.client_metadata_url.as_ref().filter(|_| takes_documents);
    if let Some(id) = remote.oauth.client_id.as_ref().or(document) {
        let mut client = OAuthClientConfig::new(id, redirect);
        client.client_secret.clone_from(&remote.oauth.client_secret);
        authority.manager.configure_client(client).map_err(|error| authority.error(&error))?;
        return Ok(None);
    }
    let registered = authority.manager.register_client("rollcall", redirect, scopes).await;
    let client = registered.map_err(|error| match authority.error(&error) {
        LoginError::Refused(reason) => format!(
            "{reason}; put a client of your own in the entry's \"oauth\", or a key in its \"headers\""
        )
        .into(),
        outage => outage,
    })?;
    if let Some(secret) = &client.client_secret {
        register_token(secret);
    }
    Ok(client.client_secret)
}

/// How the server answers a client without a token.
#[derive(Default)]
struct Anonymous {
    is_refused: bool,
    challenge: Option<String>,
}

impl Anonymous {
    /// Sends a request that opens no session, and that a server with any guard at all refuses.
    async fn ask(remote: &Remote, dialer: &Dialer) -> Result<Self, String> {
        let request = json!({"jsonrpc": "2.0", "id": 0, "method": "tools/list"});
        let request = HttpRequest::json(&remote.headers, wire::json::encode(&request))
            .with(header::ACCEPT, wire::header::JSON_OR_EVENTS);
        let sent = async { Endpoint::new(dialer, remote.url.clone())?.send(&request).await };
        let unreachable = |why: String| clean(&format!("{} could not be reached: {why}", remote.url));
        let head = match tokio::time::timeout(REQUEST_TIMEOUT, sent).await {
            Ok(response) => response.map_err(|error| unreachable(error.to_string()))?.head,
            Err(_) => {
                return Err(unreachable(format!("no answer came within {}s", REQUEST_TIMEOUT.as_secs())));
            }
        };
        Ok(match head.status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                Self { is_refused: true, challenge: challenge(&head.headers) }
            }
            _ => Self::default(),
        })
    }
}
