//! Builds or finds the programs that are measured.

use std::{
    env,
    path::{self, Path, PathBuf},
    process::{Command, Stdio},
};

use crate::Result;

const MCP_PROXY_VERSION: &str = "0.6.0";
const FASTMCP_VERSION: &str = "4.2.12";

pub struct Programs {
    pub rollcall: Vec<PathBuf>,
    pub mock: PathBuf,
    pub peers: Option<Peers>,
}

pub struct Peers {
    pub mcp_proxy: PathBuf,
    pub fastmcp: PathBuf,
}

impl Programs {
    pub fn prepare(rollcall: &[PathBuf], with_peers: bool) -> Result<Self> {
        let exe = env::current_exe()?;
        let target = exe.ancestors().nth(2).ok_or("the benchmark is not in a target folder")?;
        let mock = target.join("release/rollcall-mock");
        let mut rollcall = rollcall.iter().map(path::absolute).collect::<std::io::Result<Vec<_>>>()?;
        let build = "build --release --workspace --features rollcall-mock/tls --bin rollcall-mock";
        if rollcall.is_empty() {
            run(cargo(build).args(["--bin", "rollcall"]))?;
            rollcall.push(target.join("release/rollcall"));
        } else if !mock.exists() {
            run(&mut cargo(build))?;
        }
        let peers = with_peers.then(|| Peers::install(&target.join("bench"))).transpose()?;
        Ok(Self { rollcall, mock, peers })
    }
}

impl Peers {
    fn install(folder: &Path) -> Result<Self> {
        let (root, venv) = (folder.join("mcp-proxy"), folder.join("fastmcp"));
        let peers = Self { mcp_proxy: root.join("bin/mcp-proxy"), fastmcp: venv.join("bin/fastmcp") };
        if !peers.mcp_proxy.exists() {
            let install = "install mcp-proxy --locked --no-default-features --features protocol-2026-07-28";
            run(cargo(install).args(["--version", MCP_PROXY_VERSION, "--root"]).arg(root))?;
        }
        if !peers.fastmcp.exists() {
            run(Command::new("python3").args(["-m", "venv"]).arg(&venv))?;
            run(Command::new(venv.join("bin/pip")).args([
                "install",
                "-q",
                &format!("fastmcp=={FASTMCP_VERSION}"),
            ]))?;
        }
        Ok(peers)
    }
}

pub fn nginx() -> Result<PathBuf> {
    Ok(find("nginx").ok_or("nginx is the yardstick; scripts/setup installs it")?)
}

pub fn valkey() -> Result<PathBuf> {
    Ok(find("valkey-server").ok_or("replicas need valkey-server; scripts/setup installs it")?)
}

fn find(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let ours = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/.tools/bin");
    let folders = env::split_paths(&path).chain(["/usr/sbin".into(), ours]);
    folders.map(|folder| folder.join(program)).find(|file| file.is_file())
}

pub fn openssl(words: &str, folder: &Path) -> Result<()> {
    run(Command::new("openssl").args(words.split_whitespace()).current_dir(folder).stderr(Stdio::null()))
}

pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().map_err(|error| format!("{command:?}: {error}"))?;
    if status.success() { Ok(()) } else { Err(format!("{command:?}: {status}").into()) }
}

fn cargo(words: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(words.split(' ')).current_dir(env!("CARGO_MANIFEST_DIR"));
    // `cargo run` describes this package in the environment, which would make build scripts run again.
    for (name, _) in
        env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG") || name.starts_with("CARGO_MANIFEST"))
    {
        cargo.env_remove(name);
    }
    cargo
}
