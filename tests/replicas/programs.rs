//! Valkey and nginx, each on a port that stays theirs across restarts.

use std::{net::SocketAddr, path::Path, process::Command};

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::net::TcpSocket;

use crate::support::*;

/// A port on loopback. Linux keeps other tests off it while this lives, and lets a listener share it.
pub struct Port {
    pub address: SocketAddr,
    _held: Option<TcpSocket>,
}

impl Port {
    pub fn new() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self { address: socket.local_addr().unwrap(), _held: cfg!(target_os = "linux").then_some(socket) }
    }
}

/// What `scripts/setup` has installed, or else the one on PATH.
fn program(name: &str) -> Command {
    let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/.tools");
    let installed = ["sbin", "bin"].map(|folder| tools.join(folder).join(name));
    Command::new(installed.into_iter().find(|path| path.exists()).unwrap_or(name.into()))
}

pub const PASSWORD: &str = "Zq8xT4mV7pL2wKc9";

pub struct Valkey {
    port: Port,
    folder: TempDir,
    has_file: bool,
    pub process: Mutex<Option<Running>>,
}

impl Valkey {
    /// One that runs. Without its append-only file, a restart empties it.
    pub fn new(has_file: bool) -> Self {
        let valkey = Self {
            port: Port::new(),
            folder: tempfile::tempdir().unwrap(),
            has_file,
            process: Mutex::default(),
        };
        valkey.start();
        valkey
    }

    pub fn start(&self) {
        let process = Running::spawn(
            program("valkey-server")
                .args(["--bind", "127.0.0.1", "--port", &self.port.address.port().to_string()])
                .args(["--save", "", "--appendonly", if self.has_file { "yes" } else { "no" }])
                .args(["--appendfsync", "always", "--requirepass", PASSWORD])
                .current_dir(self.folder.path()),
        );
        process.stdout.wait_for("Ready to accept connections");
        *self.process.lock() = Some(process);
    }

    pub fn kill(&self) {
        self.process.lock().take();
    }

    pub fn url(&self) -> String {
        format!("redis://:{PASSWORD}@{}", self.port.address)
    }

    pub fn connect(&self) -> redis::Connection {
        redis::Client::open(self.url()).unwrap().get_connection().unwrap()
    }
}

/// A plain round-robin balancer, as the manual has it.
pub struct Nginx {
    pub port: Port,
    _process: Running,
    _folder: TempDir,
}

impl Nginx {
    pub fn before(replicas: &[Port]) -> Self {
        let (port, folder) = (Port::new(), tempfile::tempdir().unwrap());
        let servers: String =
            replicas.iter().map(|it| format!("server {} max_fails=0; ", it.address)).collect();
        let temporary =
            ["client_body", "proxy", "fastcgi", "scgi", "uwsgi"].map(|it| format!("{it}_temp_path t; "));
        let config = format!(
            "daemon off; master_process off; user root; pid nginx.pid; error_log stderr notice; events {{}}
             http {{
                 access_log off; {}
                 upstream rollcall {{ {servers} }}
                 server {{
                     listen {};
                     location / {{ proxy_pass http://rollcall; proxy_http_version 1.1; proxy_set_header Host $http_host; }}
                 }}
             }}",
            temporary.concat(),
            port.address
        );
        std::fs::write(folder.path().join("nginx.conf"), config).unwrap();
        let process = Running::spawn(
            program("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path()),
        );
        // Its first words after it has opened its socket.
        process.stderr.wait_for("getrlimit");
        Self { port, _process: process, _folder: folder }
    }
}
