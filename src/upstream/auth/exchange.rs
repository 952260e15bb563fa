//! Token exchange (RFC 8693): a user's own token buys one for the server.
//!
//! The server has no say in where that happens, or it could name itself and be sent the user's token.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, header};
use rmcp::transport::auth::{OAuthTokenResponse, StoredCredentials};
use serde::Deserialize;
use url::{Url, form_urlencoded};

use super::{authority::resource_of, network::Network, quirks, token::AccessToken};
use crate::{
    config::{Remote, TokenExchange},
    report::redact::{MASK, excerpt},
    upstream::{
        LoginError,
        dial::{Dialer, HttpRequest},
    },
};

const GRANT: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
const NAME_THE_ENDPOINT: &str = "give the token endpoint as \"tokenUrl\" in \"oauth\"";

/// The part of an authorization server's metadata that an exchange needs.
#[derive(Deserialize)]
struct TokenEndpoint {
    #[serde(rename = "token_endpoint")]
    url: String,
    #[serde(default, rename = "token_endpoint_auth_methods_supported")]
    methods: Vec<String>,
}

/// A token for `remote` that stands for the user whose own token is `subject`. It is never stored.
pub(super) async fn exchange(
    remote: &Remote,
    settings: &TokenExchange,
    dialer: &Dialer,
    subject: Option<String>,
) -> Result<AccessToken, LoginError> {
    let subject = subject.ok_or("the caller did not come with a token from an issuer".to_owned())?;
    let named = settings.token_url.clone().or_else(|| remote.oauth.metadata_url.clone());
    let authority = named
        .or_else(|| issuer_of(&subject))
        .ok_or_else(|| format!("the caller's token names no issuer; {NAME_THE_ENDPOINT}"))?;
    let network = Network::around(&Remote { url: authority.clone(), ..remote.clone() }, dialer).await;
    let endpoint = match (&settings.token_url, &remote.oauth.metadata_url) {
        (Some(url), _) => TokenEndpoint { url: url.to_string(), methods: Vec::new() },
        (None, Some(url)) => discover(&network, vec![url.clone()]).await?,
        (None, None) => discover(&network, metadata_urls(&authority)).await?,
    };
    let url = Url::parse(&endpoint.url).map_err(|error| format!("the token endpoint is no URL: {error}"))?;
    let answer = network.fetch(&url, request(remote, settings, &endpoint, &subject)?, false).await?;
    token_in(answer, &subject).map_err(|reason| network.error(format!("{url} {reason}")))
}

/// The `iss` of a JWT, whose signature the front has checked.
pub(crate) fn issuer_of(token: &str) -> Option<Url> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    serde_json::from_slice::<serde_json::Value>(&claims).ok()?["iss"].as_str()?.parse().ok()
}

/// Where OpenID Connect and RFC 8414 keep an issuer's metadata.
pub(crate) fn metadata_urls(issuer: &Url) -> Vec<Url> {
    let path = issuer.path().trim_end_matches('/');
    let at = |path: String| {
        let mut url = issuer.clone();
        url.set_path(&path);
        url
    };
    vec![
        at(format!("{path}/.well-known/openid-configuration")),
        at(format!("/.well-known/oauth-authorization-server{path}")),
    ]
}

async fn discover(network: &Network, places: Vec<Url>) -> Result<TokenEndpoint, LoginError> {
    let mut misses = Vec::new();
    for url in places {
        let get = HttpRequest::new(Method::GET, &HeaderMap::new(), Bytes::new());
        let answer = network.fetch(&url, get, true).await?;
        match (answer.status(), serde_json::from_slice(answer.body())) {
            (StatusCode::OK, Ok(endpoint)) => return Ok(endpoint),
            (StatusCode::OK, Err(error)) => misses.push(format!("{url} names no token endpoint: {error}")),
            (status, _) => misses.push(format!("{url} answered {status}")),
        }
    }
    Err(network.error(format!("{}; {NAME_THE_ENDPOINT}", misses.join("; "))))
}

fn request(
    remote: &Remote,
    settings: &TokenExchange,
    endpoint: &TokenEndpoint,
    subject: &str,
) -> Result<HttpRequest, String> {
    let (oauth, scope, resource) = (&remote.oauth, remote.oauth.scopes.join(" "), resource_of(remote));
    let mut form = vec![
        ("grant_type", GRANT),
        ("subject_token", subject),
        ("subject_token_type", settings.subject_token_type.as_deref().unwrap_or(ACCESS_TOKEN)),
        ("requested_token_type", ACCESS_TOKEN),
        ("resource", resource.as_str()),
    ];
    form.extend(settings.audience.as_deref().map(|audience| ("audience", audience)));
    form.extend((!scope.is_empty()).then_some(("scope", scope.as_str())));

    let mut headers = HeaderMap::new();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
    headers.insert(header::ACCEPT, HeaderValue::from_static("application/json"));
    let takes_basic =
        endpoint.methods.is_empty() || endpoint.methods.iter().any(|it| it == "client_secret_basic");
    match (oauth.client_id.as_deref(), oauth.client_secret.as_deref()) {
        (Some(id), Some(secret)) if takes_basic => {
            drop(headers.insert(header::AUTHORIZATION, basic(id, secret)?))
        }
        (id, secret) => {
            form.extend(id.map(|id| ("client_id", id)));
            form.extend(secret.map(|secret| ("client_secret", secret)));
        }
    }
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
    let body = Bytes::from(quirks::with_resource(form.as_bytes(), &oauth.resource));
    Ok(HttpRequest::new(Method::POST, &headers, body))
}

/// RFC 6749 has both parts encoded as in a form first.
fn basic(id: &str, secret: &str) -> Result<HeaderValue, String> {
    let [id, secret] =
        [id, secret].map(|text| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes())));
    let value = format!("Basic {}", BASE64_STANDARD.encode(format!("{id}:{secret}")));
    let mut value = HeaderValue::try_from(value).map_err(|error| error.to_string())?;
    value.set_sensitive(true);
    Ok(value)
}

pub(crate) fn token_in(mut answer: Response<Vec<u8>>, subject: &str) -> Result<AccessToken, String> {
    let quoted = |text: &str| excerpt(&text.replace(subject, MASK), 200);
    if !answer.status().is_success() {
        let body = quoted(&String::from_utf8_lossy(answer.body()));
        return Err(quirks::with_resource_hint(format!("answered {}: {body}", answer.status())));
    }
    quirks::mend_token_response(&mut answer);
    let tokens: OAuthTokenResponse = serde_json::from_slice(answer.body())
        .map_err(|error| format!("gave no token: {}", quoted(&error.to_string())))?;
    let now = jiff::Timestamp::now().as_second().unsigned_abs();
    let token = AccessToken::of(&StoredCredentials::new(String::new(), Some(tokens), Vec::new(), Some(now)))?;
    if token.header.as_bytes().strip_prefix(b"Bearer ") == Some(subject.as_bytes()) {
        return Err("gave back the caller's own token, which is never passed on".into());
    }
    Ok(token)
}
