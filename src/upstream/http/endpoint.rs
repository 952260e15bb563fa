//! An address within a server's origin. Nothing leads out of it, so credentials never leave it.

use http::{HeaderValue, Method, StatusCode, Uri, header};
use url::{Position, Url};

use crate::upstream::{Fault, HttpAnswer};

/// A URL, with the forms in which a request line names it.
pub(super) struct Endpoint {
    pub url: Url,
    pub path: Uri,
    /// What a forward proxy is asked for.
    pub absolute: Uri,
}

impl Endpoint {
    pub fn new(url: Url) -> Result<Self, Fault> {
        let parse = |from| {
            let text = &url[from..Position::AfterQuery];
            text.parse().map_err(|error| {
                Fault::invalid(format!("the URL cannot be requested: {error}"), text.as_bytes())
            })
        };
        Ok(Self { path: parse(Position::BeforePath)?, absolute: parse(Position::BeforeScheme)?, url })
    }

    pub fn host(&self) -> HeaderValue {
        HeaderValue::from_str(&self.url[Position::BeforeHost..Position::AfterPort])
            .expect("a URL's host is ASCII")
    }

    /// The endpoint that `reference` names, if it has the same origin.
    pub fn join(&self, reference: &str) -> Option<Self> {
        Self::new(self.url.join(reference).ok().filter(|url| url.origin() == self.url.origin())?).ok()
    }

    /// Where a redirect leads, if it stays in the origin and keeps the method and the body.
    pub fn follow(&self, redirect: &HttpAnswer) -> Option<Self> {
        let keeps_request =
            matches!(redirect.status, StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
        let location = redirect
            .headers
            .get(header::LOCATION)
            .filter(|_| keeps_request || redirect.method == Method::GET)?;
        self.join(location.to_str().ok()?)
    }
}
