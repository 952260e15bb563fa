//! A registry or a backend that the process cannot reach, or does not trust.

use std::env;

use url::Url;

use crate::{
    discovery::diagnose::setup::{
        case::{Case, Value},
        command_line::Launcher,
        facts::{Fact, Kind, find_all},
        verdict::{Verdict, only},
    },
    os::system,
    report::{Edit, Field, Finding},
};

const LOOPBACK: &[&str] = &["localhost", "127.0.0.1", "::1", "[::1]", "0.0.0.0"];
/// What usually listens on a port, and the scheme of its URLs.
const SERVICES: &[(u16, &str, &str)] = &[
    (5432, "the PostgreSQL database", "postgres"),
    (3306, "the MySQL database", "mysql"),
    (6379, "Redis", "redis"),
    (27017, "the MongoDB database", "mongodb"),
    (7687, "the Neo4j database", "bolt"),
    (1433, "the SQL Server database", "sqlserver"),
];

/// Whether the error is the launcher's own, on its way to the registry.
fn is_fetching(case: &Case) -> bool {
    let signs = [
        "npm error",
        "npm ERR!",
        "Failed to fetch",
        "Failed to download",
        "Error response from daemon",
        "ERR_PNPM",
    ];
    signs.iter().any(|sign| case.text.contains(sign)) && !case.text.contains("Traceback")
}

pub fn untrusted_certificate(case: &Case) -> Option<Verdict> {
    let fact = case.fact(Kind::UntrustedCertificate)?;
    let is_uv = case.text.contains("UnknownIssuer") && case.is_uv();
    let is_python = case.text.contains("CERTIFICATE_VERIFY_FAILED");
    let is_node = matches!(case.launcher(), Launcher::Npx | Launcher::Node) || case.text.contains("npm ");
    // Each of these makes the runtime trust what the system trusts, and none turns a check off.
    let (hint, files, switches): (_, &[&str], &[&str]) = match () {
        () if is_uv => (
            "set UV_SYSTEM_CERTS=1 (UV_NATIVE_TLS=1 for an older uv) in \"env\" to trust the system's authorities, or SSL_CERT_FILE to your company's",
            &["SSL_CERT_FILE"],
            &["UV_SYSTEM_CERTS", "UV_NATIVE_TLS"],
        ),
        () if is_python => (
            "set SSL_CERT_FILE and REQUESTS_CA_BUNDLE in \"env\" to a PEM file with the issuer's certificate",
            &["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"],
            &[],
        ),
        () if is_node => (
            "set NODE_EXTRA_CA_CERTS in \"env\" to a PEM file with the issuer's certificate",
            &["NODE_EXTRA_CA_CERTS"],
            &["NODE_USE_SYSTEM_CA"],
        ),
        () => (
            "add the issuer's certificate to the system's authorities, or set SSL_CERT_FILE in \"env\" to a PEM file with it",
            &["SSL_CERT_FILE"],
            &[],
        ),
    };
    let in_the_shell =
        files.iter().filter(|name| env::var_os(name).is_some() && case.machine.variable(name).is_none());
    let passes = in_the_shell.map(|&name| vec![Edit::PassVariable(name.into())]);
    let unset = switches.iter().filter(|name| case.machine.variable(name).is_none());
    let sets = unset.map(|&name| vec![Edit::Set(Field::Variable(name.into()), "1".into())]);
    let verdict = Verdict::of(fact, Finding::CertificateUntrusted, hint);
    Some(
        verdict
            .because("a company's proxy or a private authority signed the certificate")
            .trying_each(passes.chain(sets)),
    )
}

pub fn unreachable(case: &Case) -> Option<Verdict> {
    let fact =
        [Kind::UnknownHost, Kind::Unreachable, Kind::Refused].into_iter().filter_map(|kind| case.fact(kind));
    let fact = fact.rev().max_by_key(|fact| !fact.subject.is_empty())?;
    // "Failed to connect to" is also how a refused login begins.
    if fact.subject.is_empty() && case.fact(Kind::LoginRefused).is_some() {
        return None;
    }
    let (host, port) = address(case, fact).unzip();
    let port = port.flatten();
    let shown = match (&host, port) {
        (Some(host), Some(port)) => format!("{host}:{port}"),
        (Some(host), None) => host.clone(),
        _ => "its backend".into(),
    };
    let is_local = host.as_deref().is_some_and(|host| LOOPBACK.contains(&host));
    let names_it = |value: &Value| match port.filter(|_| is_local) {
        Some(port) => value.text.contains(&port.to_string()),
        None => host.as_deref().is_some_and(|host| value.text.contains(host)),
    };
    let source =
        case.values().filter(|value| Some(value.text) != case.target()).find(names_it).or_else(|| {
            case.values().find(|value| is_local && LOOPBACK.iter().any(|host| value.text.contains(host)))
        });
    let place = source
        .as_ref()
        .map(|value| value.name.map_or_else(|| "the URL in \"args\"".into(), |_| value.place()));
    let correct = format!("correct {}", place.as_deref().unwrap_or("the address in the server's settings"));

    let is_refused = fact.kind == Kind::Refused;
    let why = match fact.kind {
        Kind::UnknownHost => {
            format!("the host {} cannot be resolved", host.as_deref().unwrap_or("of its backend"))
        }
        Kind::Refused if mentions_refusal(case) => format!("{shown} refused the connection"),
        _ => format!("{shown} is unreachable"),
    };
    let proxy =
        ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY"].into_iter().find(|name| {
            case.machine
                .variable(name)
                .zip(port)
                .is_some_and(|(proxy, port)| proxy.contains(&format!(":{port}")))
        });
    let network = |hint: &str| Verdict::of(fact, Finding::NetworkUnreachable, hint).headed(&why);
    let backend = |hint: &str| Verdict::of(fact, Finding::BackendUnreachable, hint).headed(&why);
    let renamed = |from, to| source.as_ref().map(|source| vec![source.replacing(from, to)]);
    Some(if host.is_none() && !is_refused && !is_fetching(case) {
        network("check that this machine is online: the network, DNS, VPN or proxy")
    } else if let Some(proxy) = proxy {
        network(&format!("start the proxy at {shown}, or correct or remove {proxy}"))
    } else if is_fetching(case) {
        let setting = if case.text.contains("npm ") {
            "the registry and proxy in .npmrc"
        } else {
            "the launcher's index or registry, and its proxy"
        };
        network(&format!("check the network or VPN, and {setting}"))
            .headed(format!("the registry cannot be reached: {why}"))
    } else if is_local && case.launcher() == Launcher::Docker {
        let hint = "inside a container localhost is the container: write host.docker.internal for a service that is running on this machine";
        backend(hint).trying_each(source.as_ref().and_then(|source| from_a_container(case, source)))
    } else if host.as_deref() == Some("host.docker.internal") && case.launcher() != Launcher::Docker {
        backend("write localhost in place of host.docker.internal, which only containers know")
            .trying_each(renamed("host.docker.internal", "localhost"))
    } else if host.as_deref() == Some("::1") && port.is_some_and(system::is_listened_on) {
        backend("write 127.0.0.1 in place of localhost: the service listens on IPv4 alone")
            .trying_each(renamed("localhost", "127.0.0.1"))
    } else if is_local || is_refused {
        let service = SERVICES.iter().find(|(usual, ..)| Some(*usual) == port);
        let service = service.map_or("the service", |(_, name, _)| name);
        backend(&format!("start {service} that should be listening at {shown}, or {correct}"))
    } else if source.is_some() {
        backend(&format!("{correct} if {shown} is misspelt; else check the network, DNS or VPN"))
    } else {
        network(&format!(
            "check that this machine is online and can reach {shown}: the network, DNS, VPN or proxy"
        ))
    })
}

/// The host of the entry's one URL answers, and has nothing at that path.
pub fn no_endpoint(case: &Case) -> Option<Verdict> {
    let fact = case.fact(Kind::NoEndpoint)?;
    let value = only(case.values().filter(|value| value.text.starts_with("http")))?;
    let url = Url::parse(value.text).ok()?;
    let (address, path) = (&url[url::Position::BeforeHost..url::Position::AfterPort], url.path());
    let written = if value.text.ends_with('/') || path != "/" { path } else { "" };
    let usual = ["/mcp", "/sse"]
        .into_iter()
        .filter(|usual| *usual != path && ["/", "/mcp", "/sse", "/mcp/"].contains(&path));
    let edits = usual
        .map(|usual| vec![value.replacing(&format!("{address}{written}"), &format!("{address}{usual}"))]);
    let hint = format!("correct the path of the URL {}; most MCP servers answer at /mcp or /sse", value.text);
    Some(Verdict::of(fact, Finding::WrongUrl, hint).trying_each(edits))
}

fn mentions_refusal(case: &Case) -> bool {
    ["refused", "REFUSED", "Errno 111", "Errno 61", "Error 111"].iter().any(|sign| case.text.contains(sign))
}

fn from_a_container(case: &Case, source: &Value) -> Option<Vec<Edit>> {
    let host = LOOPBACK.iter().find(|host| source.text.contains(**host))?;
    let known = vec!["--add-host=host.docker.internal:host-gateway".into()];
    Some(vec![
        source.replacing(host, "host.docker.internal"),
        Edit::Insert(case.command_line.options_start, known),
    ])
}

/// The host and port that were tried: from the error, or else the one URL in the entry.
fn address(case: &Case, fact: &Fact) -> Option<(String, Option<u16>)> {
    let split = |address: &str| match address
        .rsplit_once(':')
        .and_then(|(host, port)| Some((host, port.parse().ok()?)))
    {
        Some((host, port)) => (host.trim_matches(['(', '[', ']']).to_owned(), Some(port)),
        None => (address.split(' ').next().unwrap_or(address).to_owned(), None),
    };
    let of_url = |text: &str| {
        let url = Url::parse(text).ok()?;
        let usual =
            SERVICES.iter().find(|(.., scheme)| url.scheme().starts_with(scheme)).map(|(port, ..)| *port);
        Some((url.host_str()?.to_owned(), url.port().or(usual)))
    };
    if !fact.subject.is_empty() {
        return Some(split(&fact.subject));
    }
    let near = &case.lines[fact.line.saturating_sub(2)..case.lines.len().min(fact.line + 3)];
    let said = near.iter().map(|line| line.text.as_str()).collect::<Vec<_>>().join("\n");
    let apart =
        find_all(r"((?:localhost|\d+\.\d+\.\d+\.\d+|host=[\w.-]+)\)?,? (?:port.)?\d{2,5})\b", &said).pop();
    let apart = apart.and_then(|pair| {
        let host = pair.trim_start_matches("host=").split([')', ',', ' ']).next()?;
        Some((host.to_owned(), pair.rsplit([' ', '=']).next()?.parse().ok()))
    });
    let together = || {
        find_all(r"((?:localhost|[\w-]+(?:\.[\w-]+)+):\d{2,5})\b", &said)
            .iter()
            .find(|address| !address.contains(".py:") && !address.contains(".js:"))
            .map(|address| split(address))
    };
    let in_a_url = || find_all(r"(https?://[^\s)]+)", &said).iter().find_map(|url| of_url(url));
    apart
        .or_else(together)
        .or_else(in_a_url)
        .or_else(|| only(case.values().filter_map(|value| of_url(value.text))))
}
