//! What the HTTP front reads before it lets a caller in: headers, a JWT's claims, and an issuer's keys.

use std::sync::LazyLock;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::header;
use jsonwebtoken::{Algorithm, AlgorithmFamily};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::bytes::Regex;
use serde_json::{Map, Value};
use url::Url;

use super::{first_line, leading_headers};
use crate::{
    config::Auth,
    serve::{
        http::door::{
            Denial,
            issuer::{check_time, claim},
            keys::Key,
            resource::{self, Resource, WELL_KNOWN},
        },
        token::bearer,
    },
    upstream::dial::http::pool::keep_alive,
};

/// Headers, and then a text that is both a server's name and the reason for a refusal.
pub fn headers(input: &[u8]) {
    /// RFC 6750's, in which a value has no escapes.
    static CHALLENGE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^Bearer realm="rollcall"(, [a-z_]+="[ !#-\[\]-~]*"){2,3}$"#).expect("it is valid")
    });
    let (headers, text) = leading_headers(input);
    let text = String::from_utf8_lossy(text);
    let value = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));

    let authorization = value("authorization").unwrap_or_default();
    let credentials =
        authorization.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    assert_eq!(bearer(&headers), credentials.map(|(_, token)| token.trim_ascii().as_bytes()));
    if let Some(time) = keep_alive(&headers) {
        assert!(value("keep-alive").is_some_and(|value| value.contains(&time.as_secs().to_string())));
    }

    let path = format!("/{}", utf8_percent_encode(&text, NON_ALPHANUMERIC));
    assert_eq!(resource::server_in(&path), Some((!text.is_empty()).then(|| text.clone())));
    let auth = Auth {
        issuer: "https://login.example.test".into(),
        audience: Vec::new(),
        resource: None,
        user_claim: "sub".into(),
        groups_claim: "groups".into(),
        scopes: Vec::new(),
        jwks_url: None,
        ca: None,
    };
    if let Some(resource) = Resource::of(&auth, None, &headers, false) {
        let url = Url::parse(&resource.metadata_url()).expect("it is a URL");
        assert!(url.username().is_empty() && url.query().is_none() && url.fragment().is_none());
        assert!(url.path().starts_with(WELL_KNOWN));
    }
    let (_, challenge) = Denial::bad_token(&text).head(Resource::of(&auth, Some(&text), &headers, false));
    let (name, challenge) = challenge.expect("a bad token gets a challenge");
    assert!(name == header::WWW_AUTHENTICATE && CHALLENGE.is_match(challenge.as_bytes()), "{challenge:?}");
}

/// The first line is the name or path of a claim, and the rest are a token's claims.
pub fn claims(input: &[u8]) {
    let (path, text) = first_line(input);
    let Ok(claims) = serde_json::from_slice::<Map<String, Value>>(text) else { return };
    let before = jiff::Timestamp::now().as_second() as f64;
    if check_time(&claims).is_ok() {
        let after = jiff::Timestamp::now().as_second() as f64;
        assert!(claims["exp"].as_f64().is_some_and(|end| end >= before));
        assert!(claims.get("nbf").is_none_or(|start| start.as_f64().is_some_and(|it| it <= after + 61.0)));
    }

    assert!(claims.iter().all(|(name, value)| claim(&claims, name) == Some(value)));
    let whole = Value::Object(claims.clone());
    let nested = path.split('.').try_fold(&whole, |value, step| value.get(step));
    assert!(nested.is_none() || claim(&claims, path).is_some());
}

/// A key that is taken is a public one, and passes no signature that was made without its private half.
pub fn key(input: &[u8]) {
    use Algorithm::{ES256, ES384, EdDSA, PS256, RS256};
    let Some(key) = serde_json::from_slice(input).ok().and_then(Key::read) else { return };
    let family = key.decoding.family();
    assert_ne!(family, AlgorithmFamily::Hmac);
    for (algorithm, length) in [(RS256, 256), (PS256, 256), (ES256, 64), (ES384, 96), (EdDSA, 64)] {
        if algorithm.family() == family {
            let signature = BASE64_URL_SAFE_NO_PAD.encode(vec![1; length]);
            let verdict = jsonwebtoken::crypto::verify(&signature, b"claims", &key.decoding, algorithm);
            assert!(!verdict.unwrap_or(false));
        }
    }
}
