//! Where authorization servers depart from the RFCs, and what is done about it.

use http::{HeaderValue, Response, header};
use serde_json::{Map, Value};
use url::form_urlencoded;

use crate::{config::OAuthResource, wire};

/// A form or a query, with the `resource` parameter as the entry wants it.
pub(super) fn with_resource(form: &[u8], resource: &OAuthResource) -> String {
    let pairs = form_urlencoded::parse(form).filter_map(|(name, value)| match resource {
        OAuthResource::Omitted if name == "resource" => None,
        OAuthResource::Named(named) if name == "resource" => Some((name, named.into())),
        _ => Some((name, value)),
    });
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

/// An authorization server's refusal, with the setting that may lift it if it is about `resource`.
pub(super) fn with_resource_hint(refusal: String) -> String {
    let lowercase = refusal.to_lowercase();
    if !["invalid_target", "resource"].iter().any(|word| lowercase.contains(word)) {
        return refusal;
    }
    format!(
        "{refusal}; set \"resource\" in \"oauth\" to false to leave that parameter out, or to the value that it wants"
    )
}

/// Gives a token response the types that RFC 6749 names, where its meaning is plain without them.
pub(super) fn mend_token_response(response: &mut Response<Vec<u8>>) {
    let Ok(mut tokens) = serde_json::from_slice::<Map<String, Value>>(response.body()) else { return };
    if !tokens.contains_key("access_token") {
        return;
    }
    tokens.retain(|_, value| !value.is_null());
    tokens.entry("token_type").or_insert("Bearer".into());
    let life =
        tokens.remove("expires_in").and_then(|life| life.as_f64().or_else(|| life.as_str()?.parse().ok()));
    if let Some(seconds) = life.filter(|seconds| *seconds >= 0.0) {
        tokens.insert("expires_in".into(), (seconds as u64).into());
    }
    if let Some(Value::Array(scopes)) = tokens.get("scope") {
        let scopes: Vec<_> = scopes.iter().filter_map(Value::as_str).collect();
        tokens["scope"] = scopes.join(" ").into();
    }
    *response.body_mut() = Value::Object(tokens).to_string().into_bytes();
    drop(
        response.headers_mut().try_insert(header::CONTENT_TYPE, HeaderValue::from_static(wire::header::JSON)),
    );
}
