//! Checking an issuer's JWTs, each of them once.

use std::{
    num::NonZero,
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use jsonwebtoken::{AlgorithmFamily, Header, Validation};
use lru::LruCache;
use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::{
    denial::Denial,
    keys::{Key, Keys},
    resource,
};
use crate::{
    config::{Auth, TokenDigest, User, is_fit_name},
    gateway::Gateway,
    report::redact::excerpt,
};

/// Past this many, the token that was used longest ago is checked anew when it comes again.
const TOKENS_KEPT: NonZero<usize> = NonZero::new(10_000).unwrap();
const LONGEST_TOKEN: usize = 16 << 10;
/// How far the issuer's clock may be ahead. A token ends when it says, since its client can renew it.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

type Claims = Map<String, Value>;

/// The issuer that `auth` names.
pub struct Issuer {
    pub auth: Arc<Auth>,
    pub keys: Arc<Keys>,
    verified: Mutex<LruCache<TokenDigest, Arc<Verified>>>,
}

/// A token that has passed every check. Sessions keep it, so it must not keep a replaced [`Issuer`] fetching keys.
pub struct Verified {
    pub user: Arc<User>,
    /// The settings that it was checked by.
    pub auth: Arc<Auth>,
    /// If its audience is `/mcp/NAME` and not the whole gateway: that name.
    pub only_server: Option<String>,
    /// Since 1970.
    expires: Duration,
    key: Arc<Key>,
}

impl Verified {
    /// None once it has expired.
    pub fn time_left(&self) -> Option<Duration> {
        self.expires.checked_sub(now())
    }
}

impl Issuer {
    /// It keeps the keys of `before` if they are the same issuer's, so that a reload outlasts an outage.
    pub fn new(auth: &Auth, before: Option<&Self>, gateway: &Gateway) -> Self {
        let source = |auth: &Auth| (auth.issuer.clone(), auth.jwks_url.clone(), auth.ca.clone());
        let keys = match before.filter(|before| source(&before.auth) == source(auth)) {
            Some(before) => before.keys.clone(),
            None => Arc::new(Keys::start(auth, &gateway.relay().context.dialer, gateway.telemetry())),
        };
        Self { auth: auth.clone().into(), keys, verified: Mutex::new(LruCache::sparse(TOKENS_KEPT)) }
    }

    /// The token of this digest, if it has been verified and still holds.
    pub fn known(&self, digest: &TokenDigest) -> Option<Arc<Verified>> {
        self.verified.lock().get(digest).filter(|token| self.holds(token)).cloned()
    }

    /// Whether `token` was checked here, has not expired, and has a key that has not been withdrawn.
    pub fn holds(&self, token: &Verified) -> bool {
        Arc::ptr_eq(&self.auth, &token.auth) && token.time_left().is_some() && self.keys.has(&token.key)
    }

    /// Checks `token`, and remembers it if it is good. It waits for the issuer only if the key is unknown.
    pub async fn verify(&self, token: &[u8], digest: TokenDigest) -> Result<Arc<Verified>, Denial> {
        let header = self.read_header(token).map_err(Denial::bad_token)?;
        if self.keys.fitting(&header).is_empty() {
            self.keys.want();
            self.keys.settled().await;
        }
        let (key, claims) = self.check_signature(token, &header)?;
        let verified = Arc::new(self.check_claims(token, &claims, key)?);
        self.verified.lock().put(digest, verified.clone());
        Ok(verified)
    }

    /// Refuses what no key could make good, so that a foreign token costs the issuer no request.
    fn read_header(&self, token: &[u8]) -> Result<Header, String> {
        if token.len() > LONGEST_TOKEN {
            return Err(format!("the token is longer than {LONGEST_TOKEN} bytes"));
        }
        let unverified = jsonwebtoken::dangerous::insecure_decode::<Claims>(token).ok();
        let unverified = unverified.filter(|it| it.header.alg.family() != AlgorithmFamily::Hmac).ok_or(
            "the token is not one of this gateway's, nor a JWT that is signed with RSA, ES256, ES384 or Ed25519",
        )?;
        match unverified.claims.get("iss").and_then(Value::as_str) {
            Some(issuer) if issuer == self.auth.issuer => Ok(unverified.header),
            other => Err(format!(
                "the token's issuer is {}, not {}",
                excerpt(other.unwrap_or("missing"), 100),
                self.auth.issuer
            )),
        }
    }

    fn check_signature(&self, token: &[u8], header: &Header) -> Result<(Arc<Key>, Claims), Denial> {
        let mut validation = Validation::new(header.alg);
        // The claims are checked afterwards, so that a refusal can say whose token it is.
        (validation.validate_exp, validation.validate_aud) = (false, false);
        validation.required_spec_claims.clear();
        let keys = self.keys.fitting(header);
        if keys.is_empty() {
            return Err(match self.keys.known.borrow().fault.clone() {
                Some(fault) => Denial::unchecked(fault),
                None => Denial::bad_token("the token is signed with a key that its issuer does not publish"),
            });
        }
        for key in keys {
            if let Ok(decoded) = jsonwebtoken::decode(token, &key.decoding, &validation) {
                return Ok((key, decoded.claims));
            }
        }
        // An issuer may have put a new key under an old id.
        self.keys.want();
        Err(Denial::bad_token("the token's signature is not its issuer's"))
    }

    fn check_claims(&self, token: &[u8], claims: &Claims, key: Arc<Key>) -> Result<Verified, Denial> {
        let Auth { user_claim, groups_claim, .. } = &*self.auth;
        let name = match claim(claims, user_claim) {
            Some(Value::String(name)) if is_fit_name(name) => name.clone(),
            Some(Value::Number(id)) => id.to_string(),
            _ => return Err(Denial::bad_token(format!("the token has no usable {user_claim} claim"))),
        };
        let refuse = |reason: String| Denial::bad_token(reason).of(&name);
        // At many issuers anybody can type in any address.
        let is_false = |value: &Value| *value == false || *value == "false";
        if user_claim == "email" && claims.get("email_verified").is_some_and(is_false) {
            return Err(Denial::bad_token("the token's email is not verified"));
        }
        let only_server = self.check_audience(claims).map_err(refuse)?;
        let expires = check_time(claims).map_err(refuse)?;
        let groups = texts(claim(claims, groups_claim)).map(str::to_owned);
        let user = User::new(&*name, groups).with_token(String::from_utf8_lossy(token));
        match self.missing_scope(claims) {
            Some(scope) => Err(Denial::lacking_scope(scope).of(&name)),
            None => Ok(Verified { user: Arc::new(user), auth: self.auth.clone(), only_server, expires, key }),
        }
    }

    /// Gives the one server that the token is for, if it is not for all.
    fn check_audience(&self, claims: &Claims) -> Result<Option<String>, String> {
        let (given, wanted) = (Vec::from_iter(texts(claims.get("aud"))), &self.auth.audience);
        let resource = self.auth.resource.as_ref().map(url::Url::as_str);
        if given.iter().any(|&aud| Some(aud) == resource || wanted.iter().any(|own| own == aud)) {
            return Ok(None);
        }
        let server = given.iter().find_map(|aud| resource::server_in(aud.strip_prefix(resource?)?)?);
        server.map(|name| Some(name.into_owned())).ok_or_else(|| {
            let given = if given.is_empty() { "missing".into() } else { excerpt(&given.join(", "), 100) };
            format!("the token's audience is {given}, not {}", wanted.join(" or "))
        })
    }

    fn missing_scope(&self, claims: &Claims) -> Option<&str> {
        let granted = || ["scope", "scp"].into_iter().flat_map(|name| texts(claims.get(name)));
        // Entra ID is asked for `api://APP/NAME`, and writes `NAME`.
        let is_granted = |scope: &&str| {
            let short = scope.strip_prefix("api://").and_then(|rest| rest.rsplit('/').next());
            granted().flat_map(str::split_whitespace).any(|it| it == *scope || Some(it) == short)
        };
        self.auth.scopes.iter().map(String::as_str).find(|scope| !is_granted(scope))
    }
}

/// Gives the time at which the token ends.
pub(crate) fn check_time(claims: &Claims) -> Result<Duration, String> {
    let time = |name: &str| {
        let seconds = claims.get(name).and_then(Value::as_f64);
        let time = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        time.ok_or_else(|| format!("the token has no usable {name} claim"))
    };
    if claims.contains_key("nbf") && time("nbf")? > now() + CLOCK_SKEW {
        return Err("the token is not valid yet".into());
    }
    let expires = time("exp")?;
    if expires < now() { Err("the token has expired".into()) } else { Ok(expires) }
}

/// Since 1970.
fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// The claim of that name, or else at that path, such as `realm_access.roles`.
pub(crate) fn claim<'a>(claims: &'a Claims, name: &str) -> Option<&'a Value> {
    let nested = || {
        let (first, rest) = name.split_once('.')?;
        claim(claims.get(first)?.as_object()?, rest)
    };
    claims.get(name).or_else(nested)
}

/// The strings of a list, or a lone string.
fn texts(value: Option<&Value>) -> impl Iterator<Item = &str> {
    let items = value.map_or(&[][..], |it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
    items.iter().filter_map(Value::as_str)
}
