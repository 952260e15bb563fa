//! Starts the upstream of a row, and each gateway in front of it.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tokio::process::Command;

use crate::{
    Result,
    client::Endpoint,
    process::{Process, Scratch, free_address},
    programs,
    rows::{Row, Transport, Work},
};

/// What stands between the client and the server.
#[derive(Clone, Copy, PartialEq)]
pub enum Contender<'a> {
    Direct,
    Nginx,
    /// The binary, and the collector that it exports to.
    Rollcall(&'a Path, Option<&'a str>),
    McpProxy(&'a Path),
    FastMcp(&'a Path),
}

/// The mock server of a row: listening, or for each gateway to launch.
pub struct Upstream {
    /// The entry in `mcpServers`.
    entry: Value,
    address: String,
    /// Holds the certificates.
    scratch: Scratch,
    _process: Option<Process>,
}

pub struct Started {
    pub endpoint: Endpoint,
    /// None when the client speaks to a listening server directly.
    pub process: Option<Process>,
    _scratch: Scratch,
}

impl Upstream {
    pub async fn start(row: &Row, mock: &Path, both_eras: bool) -> Result<Self> {
        let tools = if let Work::List(tools) = row.work { tools } else { 20 };
        let era = if both_eras { "both".into() } else { format!("{:?}", row.server_era).to_lowercase() };
        let mut args = vec![format!("era={era}"), format!("tools={tools}")];
        let (scratch, address) = (Scratch::new()?, free_address()?);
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
    let mut openssl = std::process::Command::new("openssl");
    programs::run(
        openssl
            .args(request.split_whitespace())
            .current_dir(scratch.path())
            .stderr(std::process::Stdio::null()),
    )?;
    let read = |name| std::fs::read_to_string(scratch.path().join(name));
    scratch.write("identity.pem", read("cert.pem")? + &read("key.pem")?)
}

impl Contender<'_> {
    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Nginx => "nginx",
            Self::Rollcall(_, None) => "rollcall",
            Self::Rollcall(_, Some(_)) => "rollcall + OTLP",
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
        let scratch = Scratch::new()?;
        let address = (row.front != Transport::Stdio).then(free_address).transpose()?;
        if let (Self::Direct, Some(url)) = (self, upstream.entry["url"].as_str()) {
            return Ok(Started { endpoint: Endpoint::Http(url.parse()?), process: None, _scratch: scratch });
        }
        let mut command = self.command(&scratch, upstream, address.as_deref())?;
        if row.back == Transport::Tls {
            command.env("SSL_CERT_FILE", upstream.scratch.path().join("cert.pem"));
        }
        let (endpoint, process) = match address {
            Some(address) => {
                let path = if matches!(self, Self::McpProxy(_)) { "/" } else { "/mcp" };
                (
                    Endpoint::Http(format!("http://{address}{path}").parse()?),
                    Process::listen(&mut command, &address).await?,
                )
            }
            None => {
                let mut process = Process::spawn(&mut command)?;
                (Endpoint::stdio(&mut process)?, process)
            }
        };
        Ok(Started { endpoint, process: Some(process), _scratch: scratch })
    }

    /// Writes the contender's config, and returns the command that serves `address`, or stdio.
    fn command(self, scratch: &Scratch, upstream: &Upstream, address: Option<&str>) -> Result<Command> {
        let entry = &upstream.entry;
        let port = address.and_then(|address| address.rsplit(':').next()).unwrap_or_default();
        scratch.write("mcp.json", json!({"mcpServers": {"mock": entry}}))?;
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
            Self::Rollcall(binary, collector) => {
                command = scratch.command(binary);
                command
                    .args(["serve", "mcp.json"])
                    .args(address.into_iter().flat_map(|address| ["--listen", address]));
                command.envs(collector.map(|url| ("OTEL_EXPORTER_OTLP_ENDPOINT", url)));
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
