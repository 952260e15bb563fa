//! The proxy variables.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use url::Url;

use super::assert_is_one_line;
use crate::upstream::dial::proxy::Proxies;

/// The lines are `ALL_PROXY`, `NO_PROXY`, a server's URL, and a password.
pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let mut lines = text.lines();
    let [proxy, exceptions, url, password] = [(); 4].map(|()| lines.next().unwrap_or_default());
    let Some(url) = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")) else {
        return;
    };
    let proxies = |proxy: &str, exceptions: &str| {
        Proxies::of(|name| Some(if name == "NO_PROXY" { exceptions } else { proxy }.to_owned()))
    };

    if let Some(proxy) = proxies(proxy, exceptions).for_url(&url) {
        assert!(proxy.url.username().is_empty() && proxy.url.password().is_none());
        assert_is_one_line(&proxy.to_string());
    }

    // No entry undoes another, and a host that is only a part of another's name is no exception for it.
    let is_direct = |exceptions: &str| proxies("proxy.test", exceptions).for_url(&url).is_none();
    assert_eq!(is_direct(exceptions), exceptions.split(',').any(is_direct));
    assert!(is_direct(&format!("{exceptions},*")));
    let host = url.host_str().unwrap_or_default();
    if host.split('.').all(|label| label.len() > 1 && label.bytes().all(|byte| byte.is_ascii_alphanumeric()))
    {
        assert!(is_direct(host) && !is_direct(&host[1..]));
    }

    // Whatever a password holds, all of it goes into the header and none into the address.
    let expected =
        BASE64_STANDARD.encode(format!("ann:{}", percent_decode_str(password).decode_utf8_lossy()));
    // Without a scheme, `ann://` would be one.
    for scheme in ["http://"].into_iter().chain((!password.starts_with("//")).then_some("")) {
        let proxies = proxies(&format!("{scheme}ann:{password}@proxy.test:3128"), "");
        let proxy = proxies.for_url(&url).expect("the proxy is used");
        assert_eq!(proxy.to_string(), "http://proxy.test:3128");
        assert_eq!(proxy.authorization().expect("it has a password"), format!("Basic {expected}"));
    }
}
