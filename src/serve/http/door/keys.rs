//! An issuer's signing keys, kept fresh, and kept through its outages.

use std::{num::NonZero, sync::Arc, time::Duration};

use bytes::Bytes;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use http::{HeaderMap, Method};
use jsonwebtoken::{
    AlgorithmFamily, DecodingKey, Header,
    jwk::{Jwk, PublicKeyUse},
};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{sync::watch, time::timeout};
use url::Url;

use crate::{
    config::{Auth, Tls},
    report::redact::excerpt,
    tasks::Tasks,
    telemetry::Telemetry,
    upstream::dial::{Dialer, Endpoint, HttpRequest},
};

/// How soon a key that the issuer has withdrawn stops working.
const REFRESH: Duration = Duration::from_secs(300);
/// The time between tries while the issuer is down.
pub const RETRY: Duration = Duration::from_secs(5);
/// How long the issuer may take, and so the longest that a request waits for it.
const PATIENCE: Duration = Duration::from_secs(5);
/// Anybody can send a token with an unknown key, so the fetches that such tokens cause are rationed.
const ON_DEMAND: Quota = Quota::per_minute(NonZero::new(12).unwrap()).allow_burst(NonZero::new(4).unwrap());
const MOST_BYTES: usize = 1 << 20;
const MOST_KEYS: usize = 100;
const PART: &str = "the issuer";

/// One signing key.
pub struct Key {
    jwk: Jwk,
    pub decoding: DecodingKey,
}

/// What is known of the keys at one time.
#[derive(Default)]
pub struct KeySet {
    /// A key that stays from one fetch to the next is the same `Arc`.
    pub keys: Vec<Arc<Key>>,
    /// Why the last fetch failed.
    pub fault: Option<String>,
    is_fetching: bool,
}

/// The keys of one issuer, and the task that fetches them.
pub struct Keys {
    pub known: watch::Sender<KeySet>,
    on_demand: DefaultDirectRateLimiter,
    _fetcher: Tasks,
}

impl Keys {
    pub fn start(auth: &Auth, dialer: &Dialer, telemetry: &Telemetry) -> Self {
        let known = watch::Sender::new(KeySet { is_fetching: true, ..KeySet::default() });
        let dialer = dialer.with_tls(&Tls { ca: auth.ca.clone(), ..Tls::default() });
        let fetcher = Tasks::default();
        fetcher.spawn(keep_fresh(known.clone(), auth.clone(), dialer, telemetry.clone()));
        Self { known, on_demand: RateLimiter::direct(ON_DEMAND), _fetcher: fetcher }
    }

    /// Notes that there is no issuer to have trouble with.
    pub fn forget_trouble(telemetry: &Telemetry) {
        telemetry.troubles().set(PART, None);
    }

    /// Has the keys fetched again, unless that has been asked for too often of late.
    pub fn want(&self) {
        self.known.send_if_modified(|set| {
            let begins = !set.is_fetching && self.on_demand.check().is_ok();
            set.is_fetching |= begins;
            begins
        });
    }

    /// Waits for the fetch that is under way, if one is.
    pub async fn settled(&self) {
        drop(self.known.subscribe().wait_for(|set| !set.is_fetching).await);
    }

    pub fn has(&self, key: &Arc<Key>) -> bool {
        self.known.borrow().keys.iter().any(|known| Arc::ptr_eq(known, key))
    }

    /// The keys that could have signed a token with this header.
    pub fn fitting(&self, header: &Header) -> Vec<Arc<Key>> {
        self.known.borrow().keys.iter().filter(|key| key.fits(header)).cloned().collect()
    }
}

impl Key {
    /// None unless it is a public key for signatures. A shared secret in a public key set proves nothing.
    pub(crate) fn read(json: serde_json::Value) -> Option<Self> {
        let jwk: Jwk = serde_json::from_value(json).ok()?;
        let decoding = DecodingKey::from_jwk(&jwk).ok()?;
        let is_sound = match decoding.family() {
            AlgorithmFamily::Hmac => false,
            // jsonwebtoken panics on a shorter one.
            AlgorithmFamily::Ed => decoding.try_get_as_bytes().is_ok_and(|bytes| bytes.len() == 32),
            AlgorithmFamily::Rsa | AlgorithmFamily::Ec => true,
        };
        let signs = matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature));
        (is_sound && signs).then_some(Self { jwk, decoding })
    }

    fn fits(&self, header: &Header) -> bool {
        let common = &self.jwk.common;
        self.decoding.family() == header.alg.family()
            && common.key_algorithm.is_none_or(|own| own == header.alg.into())
            && (header.kid.is_none() || common.key_id.is_none() || common.key_id == header.kid)
    }
}

async fn keep_fresh(known: watch::Sender<KeySet>, auth: Auth, dialer: Dialer, telemetry: Telemetry) {
    let mut wanted = known.subscribe();
    loop {
        let fetched = timeout(PATIENCE, fetch(&auth, &dialer)).await;
        let fetched = fetched.unwrap_or_else(|_| Err(format!("no answer came in {}s", PATIENCE.as_secs())));
        let fault = fetched.as_ref().err().map(|why| {
            format!("the keys of the issuer {} cannot be fetched: {}", auth.issuer, excerpt(why, 300))
        });
        let pause = if fault.is_some() { RETRY } else { REFRESH };
        telemetry.troubles().set(PART, fault.clone());
        known.send_modify(|set| {
            if let Ok(keys) = fetched {
                let kept = |key: &Key| set.keys.iter().find(|old| old.jwk == key.jwk).cloned();
                set.keys = keys.into_iter().map(|key| kept(&key).unwrap_or_else(|| key.into())).collect();
            }
            (set.fault, set.is_fetching) = (fault, false);
        });
        drop(timeout(pause, wanted.wait_for(|set| set.is_fetching)).await);
        known.send_modify(|set| set.is_fetching = true);
    }
}

async fn fetch(auth: &Auth, dialer: &Dialer) -> Result<Vec<Key>, String> {
    #[derive(Deserialize)]
    struct Published {
        keys: Vec<serde_json::Value>,
    }
    let url = match &auth.jwks_url {
        Some(url) => url.clone(),
        None => find_keys(&auth.issuer, dialer).await?,
    };
    let Published { keys } = get(&url, dialer).await?;
    let keys = Vec::from_iter(keys.into_iter().filter_map(Key::read).take(MOST_KEYS));
    if keys.is_empty() { Err(format!("{url} has no public key for signatures")) } else { Ok(keys) }
}

/// The `jwks_uri` of the issuer's metadata, which OpenID Connect and RFC 8414 put in different places.
async fn find_keys(issuer: &str, dialer: &Dialer) -> Result<Url, String> {
    #[derive(Deserialize)]
    struct Metadata {
        issuer: String,
        jwks_uri: String,
    }
    let base = Url::parse(issuer).map_err(|error| error.to_string())?;
    let at = |before: &str, after: &str| {
        let mut url = base.clone();
        url.set_path(&format!("{before}{}{after}", base.path().trim_end_matches('/')));
        url
    };
    let metadata: Metadata = match get(&at("", "/.well-known/openid-configuration"), dialer).await {
        Ok(metadata) => metadata,
        Err(why) => get(&at("/.well-known/oauth-authorization-server", ""), dialer).await.map_err(|_| why)?,
    };
    if metadata.issuer != issuer {
        return Err(format!(
            "it calls itself {}, which \"auth.issuer\" must say to the letter",
            metadata.issuer
        ));
    }
    let is_as_safe = |url: &Url| url.scheme() == "https" || url.scheme() == base.scheme();
    let url = Url::parse(&metadata.jwks_uri).ok().filter(is_as_safe);
    url.ok_or_else(|| format!("its jwks_uri, {}, is no https:// URL", metadata.jwks_uri))
}

async fn get<T: DeserializeOwned>(url: &Url, dialer: &Dialer) -> Result<T, String> {
    let failed = |error| format!("GET {url} failed: {error}");
    let request = HttpRequest::new(Method::GET, &HeaderMap::new(), Bytes::new());
    let endpoint = Endpoint::new(dialer, url.clone()).map_err(failed)?;
    let mut response = endpoint.send(&request).await.map_err(failed)?;
    if !response.head.status.is_success() {
        return Err(format!("{url} answered {}", response.head.status));
    }
    let body = response.body.whole(MOST_BYTES).await.map_err(failed)?;
    serde_json::from_slice(&body).map_err(|error| format!("what {url} gave cannot be read: {error}"))
}
