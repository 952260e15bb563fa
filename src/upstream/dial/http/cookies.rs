//! The cookies that a server sets. Load balancers use them to keep a session on one instance.

use cookie_store::CookieStore;
use http::{HeaderMap, HeaderValue, header};
use parking_lot::Mutex;
use url::Url;

/// What RFC 6265 asks a client to hold for one domain.
const MAX_COOKIES: usize = 50;
const MAX_COOKIE_BYTES: usize = 4096;

/// Cookies, in memory alone. None until the first is set.
#[derive(Default)]
pub(super) struct Cookies(Mutex<Option<CookieStore>>);

impl Cookies {
    /// Keeps those that an answer from `url` sets.
    pub fn take_from(&self, headers: &HeaderMap, url: &Url) {
        let set = headers.get_all(header::SET_COOKIE).iter().filter_map(|value| value.to_str().ok());
        for cookie in set.filter(|cookie| cookie.len() <= MAX_COOKIE_BYTES) {
            let mut store = self.0.lock();
            let store = store.get_or_insert_default();
            if let Err(error) = store.parse(cookie, url) {
                tracing::debug!("a cookie was not kept: {error}");
            }
            // A server that names each cookie anew is one whose newest cookie counts.
            if store.iter_any().count() > MAX_COOKIES {
                store.clear();
                drop(store.parse(cookie, url));
            }
        }
    }

    /// Adds those for `url` to a request's headers. A cookie that the request has already wins.
    pub fn add_to(&self, headers: &mut HeaderMap, url: &Url) {
        let store = self.0.lock();
        let Some(store) = &*store else { return };
        let own = headers.get(header::COOKIE).map(|own| String::from_utf8_lossy(own.as_bytes()));
        let mut pairs: Vec<_> =
            own.iter().flat_map(|own| own.split(';')).map(|pair| pair.trim().to_owned()).collect();
        let own_count = pairs.len();
        for (name, value) in store.get_request_values(url) {
            if !pairs[..own_count].iter().any(|pair| pair.split('=').next() == Some(name)) {
                pairs.push(format!("{name}={value}"));
            }
        }
        if pairs.len() > own_count
            && let Ok(mut value) = HeaderValue::try_from(pairs.join("; "))
        {
            value.set_sensitive(true);
            drop(headers.try_insert(header::COOKIE, value));
        }
    }
}
