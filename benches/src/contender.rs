//! Starts the upstream of a row, and each gateway in front of it.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tokio::process::Command;

use crate::{
    Result,
    client::Endpoint,
    collector::Collector,
    process::{Process, Scratch, TOKEN, free_address},
    programs,
    rows::{Row, Setup, Transport},
    team::{self, Issuer},
    work::Work,
};

/// What stands between the client and the server.
#[derive(Clone, Copy, PartialEq)]
pub enum Contender<'a> {
    Direct,
    Nginx,
    Rollcall(&'a Path, Setup),
    McpProxy(&'a Path),
    FastMcp(&'a Path),
}

/// The mock server of a row: listening, or for each gateway to launch.
pub struct Upstream {
    /// The entry in `mcpServers`.
    entry: Value,
    address: String,
    /// Holds the certificates and the canned result.
    scratch: Scratch,
    _process: Option<Process>,
}

pub struct Started {
    pub endpoint: Endpoint,
    /// All whose CPU time counts. There are none when the client speaks to a listening server directly.
    pub processes: Vec<Process>,
    pub collector: Option<Collector>,
    _issuer: Option<Issuer>,
    _folders: Vec<Scratch>,
}

impl Upstream {
    pub async fn start(row: &Row, mock: &Path, both_eras: bool) -> Result<Self> {
        let tools = if let Work::List(tools) = row.work { tools } else { 20 };
        let era = if both_eras { "both".into() } else { format!("{:?}", row.server_era).to_lowercase() };
        let mut args = vec![format!("era={era}"), format!("tools={tools}")];
        let (scratch, address) = (Scratch::new()?, free_address()?);
        if let Some(result) = row.work.canned_result() {
            args.push(format!("result={}", scratch.write("result.json", result)?.display()));
        }
        if let Work::Read(_) = row.work {
            args.push("resources=1".into());
        }
        match row.back {
            Transport::Stdio => {
                return Ok(Self {
                    entry: json!({"command": mock, "args": args}),
                    address,
                    scratch,
                    _process: None,
                });
            }
            Transport::Http => {}
            Transport::Sse => args.push("sse".into()),
            Transport::Tls => args.push(format!("tls={}", certify(&scratch)?.display())),
        }
        let process =
            Process::listen(scratch.command(mock).args(args).arg(format!("listen={address}")), &address)
                .await?;
        let scheme = if row.back == Transport::Tls { "https" } else { "http" };
        let entry = json!({"type": "http", "url": format!("{scheme}://{address}/mcp")});
        Ok(Self { entry, address, scratch, _process: Some(process) })
    }
}

/// Makes a certificate for 127.0.0.1, and returns the file that has it and its key.
fn certify(scratch: &Scratch) -> Result<PathBuf> {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mock -keyout key.pem -out cert.pem \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    programs::openssl(request, scratch.path())?;
    let read = |name| std::fs::read_to_string(scratch.path().join(name));
    scratch.write("identity.pem", read("cert.pem")? + &read("key.pem")?)
}

impl Contender<'_> {
    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Nginx => "nginx",
            Self::Rollcall(_, Setup::Plain) => "rollcall",
            Self::Rollcall(_, Setup::Otlp) => "rollcall + OTLP",
            Self::Rollcall(_, Setup::Team) => "team's gateway",
            Self::Rollcall(_, Setup::Replicas) => "three replicas",
            Self::McpProxy(_) => "mcp-proxy",
            Self::FastMcp(_) => "FastMCP",
        }
    }

    pub fn is_peer(self) -> bool {
        matches!(self, Self::McpProxy(_) | Self::FastMcp(_))
    }

    /// Whether it has the row's transports at all.
    pub fn fits(self, row: &Row) -> bool {
        let (stdio_front, stdio_back) = (row.front == Transport::Stdio, row.back == Transport::Stdio);
        match self {
            Self::Direct => stdio_front == stdio_back && row.back != Transport::Tls,
            Self::Nginx => !stdio_front && !stdio_back,
            Self::McpProxy(_) => !stdio_front,
            Self::Rollcall(..) | Self::FastMcp(_) => true,
        }
    }

    pub async fn start(self, row: &Row, upstream: &Upstream) -> Result<Started> {
        let setup = if let Self::Rollcall(_, setup) = self { setup } else { Setup::Plain };
        let (shared, mut processes, mut urls) = (Scratch::new()?, Vec::new(), Vec::new());
        let collector = if setup == Setup::Otlp { Some(Collector::start().await?) } else { None };
        let is_team = matches!(setup, Setup::Team | Setup::Replicas);
        let issuer = if is_team { Some(Issuer::start(&shared).await?) } else { None };
        let mut config = json!({"mcpServers": {"mock": upstream.entry}});
        if let Some(issuer) = &issuer {
            config["rollcall"] = issuer.settings();
        }
        let mut store = None;
        if setup == Setup::Replicas {
            let (valkey, url) = team::start_store(&shared).await?;
            (store, config["rollcall"]["store"]) = (Some(valkey), url.into());
        }
        let count = match (self, upstream.entry["url"].as_str()) {
            (Self::Direct, Some(url)) => {
                urls.push(url.parse()?);
                0
            }
            _ if setup == Setup::Replicas => 3,
            _ => 1,
        };
        let mut folders = vec![shared];
        for _ in 0..count {
            let scratch = Scratch::new()?;
            scratch.write("mcp.json", &config)?;
            let address = (row.front != Transport::Stdio).then(free_address).transpose()?;
            let mut command = self.command(&scratch, upstream, address.as_deref())?;
            command.envs(collector.as_ref().map(|it| ("OTEL_EXPORTER_OTLP_ENDPOINT", &it.server.url)));
            if row.back == Transport::Tls {
                command.env("SSL_CERT_FILE", upstream.scratch.path().join("cert.pem"));
            }
            processes.push(match address {
                Some(address) => {
                    let path = if matches!(self, Self::McpProxy(_)) { "/" } else { "/mcp" };
                    urls.push(format!("http://{address}{path}").parse()?);
                    Process::listen(&mut command, &address).await?
                }
                None => Process::spawn(&mut command)?,
            });
            folders.push(scratch);
        }
        // The store comes last, so that it is ended last.
        processes.extend(store);
        let endpoint = match row.front {
            Transport::Stdio => Endpoint::stdio(&mut processes[0])?,
            _ => Endpoint::Http { urls, token: issuer.as_ref().map_or(TOKEN, |it| &it.token).into() },
        };
        Ok(Started { endpoint, processes, collector, _issuer: issuer, _folders: folders })
    }

    /// The command that serves `address`, or stdio. A contender that does not read `mcp.json` gets its own config.
    fn command(self, scratch: &Scratch, upstream: &Upstream, address: Option<&str>) -> Result<Command> {
        let entry = &upstream.entry;
        let port = address.and_then(|address| address.rsplit(':').next()).unwrap_or_default();
        let mut command;
        match self {
            Self::Direct => {
                command = scratch.command(entry["command"].as_str().unwrap_or_default());
                command.args(entry["args"].as_array().into_iter().flatten().filter_map(Value::as_str));
            }
            Self::Nginx => {
                let scheme = entry["url"].as_str().and_then(|url| url.split(':').next()).unwrap_or_default();
                let config = format!(
                    include_str!("nginx.conf"),
                    port = port,
                    scheme = scheme,
                    upstream = upstream.address
                );
                command = scratch.command(programs::nginx()?);
                command.args(["-e", "stderr", "-p", ".", "-c"]).arg(scratch.write("nginx.conf", config)?);
            }
            Self::Rollcall(binary, _) => {
                command = scratch.command(binary);
                command
                    .args(["serve", "mcp.json"])
                    .args(address.into_iter().flat_map(|address| ["--listen", address]));
            }
            Self::McpProxy(binary) => {
                let backend = match entry.get("url") {
                    Some(url) => format!("transport = 'http'\nurl = {url}"),
                    None => format!(
                        "transport = 'stdio'\ncommand = {}\nargs = {}",
                        entry["command"], entry["args"]
                    ),
                };
                let proxy = format!(
                    "[proxy]\nname = 'bench'\nseparator = '_'\nlisten = {{ host = '127.0.0.1', port = {port} }}"
                );
                scratch.write("proxy.toml", format!("{proxy}\n[observability]\nlog_level = 'warn'\n[[backends]]\nname = 'mock'\n{backend}\n"))?;
                command = scratch.command(binary);
            }
            Self::FastMcp(binary) => {
                command = scratch.command(binary);
                command
                    .args(["run", "mcp.json", "--no-banner", "--log-level", "WARNING"])
                    .env("FASTMCP_CHECK_FOR_UPDATES", "off");
                if address.is_some() {
                    command.args(["--transport", "http", "--port", port]);
                }
            }
        }
        Ok(command)
    }
}
