//! What a login reads: a server's `WWW-Authenticate`, and an authorization server's tokens.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::{HeaderMap, HeaderValue, Response, StatusCode, header};
use rmcp::transport::auth::WWWAuthenticateParams;
use serde_json::Value;
use url::Url;

use super::{assert_is_one_line, first_line};
use crate::upstream::auth::{authority, exchange};

/// What `§` in an input stands for: the token of the user for whom another is asked.
const SUBJECT: &str = "the-users-own-token";

/// The input is more of a challenge, which must hide none of the parameters before it.
pub fn challenge(input: &[u8]) {
    const START: &str = r#"Bearer error="insufficient_scope", scope="a b", resource_metadata="/about", "#;
    let Ok(more) = HeaderValue::from_bytes(input.trim_ascii()) else { return };
    let value = |bytes: &[u8]| HeaderValue::from_bytes(bytes).expect("both parts fit in a header");
    let url = Url::parse("https://mcp.example.test/mcp").expect("it is a URL");
    let read = |values: &[HeaderValue]| {
        let headers = HeaderMap::from_iter(values.iter().map(|it| (header::WWW_AUTHENTICATE, it.clone())));
        WWWAuthenticateParams::parse(&authority::challenge(&headers).expect("there is a challenge"), &url)
    };
    let in_one_header = read(&[value(&[START.as_bytes(), more.as_bytes()].concat())]);
    for asked in [in_one_header, read(&[value(START.as_bytes()), more.clone()])] {
        assert!(asked.is_insufficient_scope() && asked.scope.as_deref() == Some("a b"));
        assert_eq!(asked.resource_metadata_url, url.join("/about").ok());
    }
    read(&[more]);
}

/// The first line is a status. The rest is a token endpoint's answer, and also the claims of a user's JWT.
pub fn token(input: &[u8]) {
    let (status, body) = first_line(input);
    let body = String::from_utf8_lossy(body).replace('§', SUBJECT);
    let json: Value = serde_json::from_str(&body).unwrap_or_default();
    let mut answer = Response::new(body.clone().into_bytes());
    *answer.status_mut() = status.parse().unwrap_or(StatusCode::OK);
    match exchange::token_in(answer, SUBJECT) {
        Ok(token) => {
            let sent = token.header.as_bytes().strip_prefix(b"Bearer ").expect("it is a bearer token");
            assert!(json["access_token"].as_str().is_none_or(|given| given.as_bytes() == sent));
            assert!(token.header.is_sensitive() && sent != SUBJECT.as_bytes());
            assert!(!token.has_expired() || token.is_due());
        }
        Err(reason) => {
            assert_is_one_line(&reason);
            assert!(!reason.contains(SUBJECT) && reason.chars().count() <= 400, "{reason}");
        }
    }

    let issuer = exchange::issuer_of(&format!("e30.{}.", BASE64_URL_SAFE_NO_PAD.encode(&body)));
    assert_eq!(issuer, json["iss"].as_str().and_then(|issuer| issuer.parse().ok()));
    if let Some(issuer) = issuer.filter(|issuer| issuer.scheme() == "https") {
        assert!(exchange::metadata_urls(&issuer).iter().all(|url| url.origin() == issuer.origin()));
    }
}
