//! What `tests/faults` cannot stage through the binary: name resolution.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener},
    sync::Arc,
};

use super::*;
use crate::config::Origin;

#[tokio::test]
async fn a_name_without_an_address_is_dns_failed() {
    let dialer = Dialer::with_resolver(|_| Err(io::Error::other("Name or service not known")));
    let url: url::Url = "https://mcp.example.test/mcp?token=abc".parse().unwrap();
    let fault = Fault::Dial(Arc::new(dialer.dial(&url).await.unwrap_err()));
    let mut config = ServerConfig::url("search", url.as_str(), [("", ""); 0]);
    config.origin = Origin { place: Some(("mcp.json".into(), 3)), ..Origin::default() };
    let output = Output::default();
    let scene = Scene { config: &config, stage: Stage::Connect, output: &output, pid: None, dialer: &dialer };
    insta::assert_snapshot!(investigate(&fault, &scene).await.describe("search"), @r#"
    Server "search" failed at connect (dns_failed): mcp.example.test could not be resolved
    error: Name or service not known
    url: https://mcp.example.test/mcp?token=***
    fix: check the spelling of mcp.example.test in "url", and join the VPN if the name is an internal one (mcp.json:3)
    "#);
}

#[tokio::test]
async fn every_address_of_a_name_is_tried() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let addresses = [IpAddr::from(Ipv6Addr::LOCALHOST), Ipv4Addr::LOCALHOST.into()];
    let dialer = Dialer::with_resolver(move |_| Ok(addresses.to_vec()));
    let url = format!("http://both.test:{}/", listener.local_addr().unwrap().port());
    dialer.dial(&url.parse().unwrap()).await.unwrap();
}

#[test]
fn retry_after_is_seconds_or_a_date() {
    let wait = |value: &str| {
        answer::retry_after(&[(http::header::RETRY_AFTER, value.parse().unwrap())].into_iter().collect())
    };
    assert_eq!(wait("120"), Some(Duration::from_secs(120)));
    assert_eq!(wait("Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
    assert!(wait("Fri, 01 Jan 2100 00:00:00 GMT").unwrap() > Duration::from_secs(86_400));
    assert_eq!(wait("soon"), None);
}
