//! A test's hold on `fixtures/mock`, whose `behaviour.rs` lists the settings and `tools.rs` the tools.

use std::{
    collections::HashMap,
    env,
    io::{BufRead, BufReader, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, LazyLock},
    thread,
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use super::{Feed, Running, running::signal};

/// The mock's executable: `ROLLCALL_MOCK`, or one that is built now.
pub fn mock_binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> =
        LazyLock::new(|| env::var_os("ROLLCALL_MOCK").map_or_else(build, PathBuf::from));
    &BINARY
}

fn build() -> PathBuf {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mock");
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["build", "--quiet", "--package", "rollcall-mock", "--features", "tls", "--target-dir"])
        .arg(&target);
    assert!(
        cargo.current_dir(env!("CARGO_MANIFEST_DIR")).status().unwrap().success(),
        "the mock did not build"
    );
    target.join("debug/rollcall-mock").with_extension(env::consts::EXE_EXTENSION)
}

/// One mock server, through all of its launches. Dropping it ends its processes.
pub struct Mock {
    /// Objects with `pid` and `event`: `started`, `child`, `bound`, `connected`, `received`,
    /// `listening`, `deleted`, `end_of_input` and `exited`.
    pub journal: Feed<Value>,
    control: SocketAddr,
    shared: Arc<Mutex<Shared>>,
    /// The process of an HTTP mock, which no gateway launches.
    process: Mutex<Option<Running>>,
    /// Keeps other tests off an HTTP mock's port while it is stopped. Linux lets a listener share it.
    port: Option<TcpSocket>,
}

/// A message that the mock received.
#[derive(Clone, Debug)]
pub struct Received {
    pub pid: u32,
    pub message: Value,
    /// The message as it arrived.
    pub text: String,
    /// Its HTTP headers, by their names in lower case.
    pub headers: Value,
}

struct Shared {
    behaviour: Value,
    /// The control connections of the running processes, by their port.
    connections: HashMap<u16, TcpStream>,
    orders: u64,
    dropped: bool,
}

impl Mock {
    /// A server for the gateway to launch.
    pub fn stdio(behaviour: Value) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = Arc::new(Mutex::new(Shared {
            behaviour,
            connections: HashMap::new(),
            orders: 0,
            dropped: false,
        }));
        let mock = Self {
            journal: Feed::default(),
            control: listener.local_addr().unwrap(),
            shared,
            process: Mutex::default(),
            port: None,
        };
        let (shared, journal) = (Arc::clone(&mock.shared), mock.journal.clone());
        thread::spawn(move || accept(&listener, &shared, &journal));
        mock
    }

    /// A server that listens on loopback, from now on.
    #[track_caller]
    pub fn http(mut behaviour: Value) -> Self {
        let port = TcpSocket::new_v4().unwrap();
        port.set_reuseaddr(true).unwrap();
        port.bind(([127, 0, 0, 1], 0).into()).unwrap();
        behaviour["listen"] = port.local_addr().unwrap().to_string().into();
        let mut mock = Self::stdio(behaviour);
        mock.port = Some(port).filter(|_| cfg!(target_os = "linux"));
        mock.start();
        mock.event("bound");
        mock
    }

    /// The same, with a certificate for 127.0.0.1 in `pem`, which is the file for `SSL_CERT_FILE`.
    #[track_caller]
    pub fn https(mut behaviour: Value, pem: &Path) -> Self {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        std::fs::write(pem, identity.cert.pem() + &identity.signing_key.serialize_pem()).unwrap();
        behaviour["tls"] = json!(pem);
        Self::http(behaviour)
    }

    /// Starts an HTTP mock anew, on the port that it had.
    #[track_caller]
    pub fn start(&self) {
        let mut process = self.process.lock();
        process.take();
        let started = process.insert(Running::spawn(Command::new(mock_binary()).arg(self.argument())));
        started.stdout.wait_for("listening on");
    }

    /// Kills an HTTP mock.
    pub fn stop(&self) {
        self.process.lock().take();
    }

    /// The Streamable HTTP URL. HTTP+SSE is at `/sse` instead of `/mcp`.
    pub fn url(&self) -> String {
        self.event("bound")["url"].as_str().unwrap().to_owned()
    }

    /// The mock's entry in `mcpServers`.
    pub fn entry(&self) -> Value {
        self.entry_with(json!({}))
    }

    /// The entry, with more keys.
    pub fn entry_with(&self, mut entry: Value) -> Value {
        if self.shared.lock().behaviour.get("listen").is_some() {
            entry["url"] = self.url().into();
        } else {
            entry["command"] = json!(mock_binary());
            entry["args"] = json!([self.argument()]);
        }
        entry
    }

    /// The one argument that ties a launch of [`mock_binary`] to this handle.
    pub fn argument(&self) -> String {
        format!("control={}", self.control)
    }

    /// Changes settings, for the running processes and for later ones.
    #[track_caller]
    pub fn set(&self, changes: Value) {
        self.order(changes, Value::Null);
    }

    /// Lets the calls to the `hold` tool that have arrived return.
    #[track_caller]
    pub fn release(&self) {
        let releases = self.shared.lock().behaviour["releases"].as_u64().unwrap_or(0);
        self.set(json!({"releases": releases + 1}));
    }

    /// Sends a notification to the gateway, once it listens for any.
    #[track_caller]
    pub fn announce(&self, method: &str, params: Value) {
        self.event("listening");
        self.order(json!({}), json!({"method": method, "params": params}));
    }

    /// Lists this many tools from now on, and says so.
    #[track_caller]
    pub fn change_tools(&self, tools: usize) {
        self.set(json!({"tools": tools}));
        self.announce("notifications/tools/list_changed", json!({}));
    }

    /// Waits for the first message with this method.
    #[track_caller]
    pub fn wait_for(&self, method: &str) -> Received {
        self.wait_for_nth(1, method)
    }

    /// Waits for the `n`th message with this method, counting from 1 over all launches.
    #[track_caller]
    pub fn wait_for_nth(&self, n: usize, method: &str) -> Received {
        Received::of(
            &self.journal.wait_nth(n, method, |entry| Received::of(entry).message["method"] == method),
        )
    }

    /// All messages with this method that have arrived by now.
    #[track_caller]
    pub fn received(&self, method: &str) -> Vec<Received> {
        self.events("received")
            .iter()
            .map(Received::of)
            .filter(|received| received.message["method"] == method)
            .collect()
    }

    /// Waits for the first journal entry of this kind.
    #[track_caller]
    pub fn event(&self, kind: &str) -> Value {
        self.journal.wait(kind, |entry| entry["event"] == kind)
    }

    /// All journal entries of this kind that have been made by now.
    #[track_caller]
    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.set(json!({}));
        self.journal.all().into_iter().filter(|entry| entry["event"] == kind).collect()
    }

    /// Waits for the `n`th launch, counting from 1, and returns its process id.
    #[track_caller]
    pub fn launch(&self, n: usize) -> u32 {
        Received::of(&self.journal.wait_nth(n, "a launch", |entry| entry["event"] == "started")).pid
    }

    /// Signals the `n`th launch. While it is stopped, `set` and what reads "by now" would block.
    #[track_caller]
    pub fn signal(&self, n: usize, name: &str) {
        signal(self.launch(n), name);
    }

    /// Waits until the process has ended.
    #[track_caller]
    pub fn wait_exited(&self, pid: u32) {
        self.journal.wait("an exit", |entry| entry["event"] == "exited" && entry["pid"] == pid);
    }

    /// Waits until every process that has reported, children included, has ended.
    #[track_caller]
    pub fn wait_all_exited(&self) {
        for entry in
            self.journal.all().iter().filter(|entry| entry["event"] == "started" || entry["event"] == "child")
        {
            self.wait_exited(Received::of(entry).pid);
        }
    }

    /// Sends an order to every running process, and waits until each has obeyed or ended.
    #[track_caller]
    fn order(&self, changes: Value, announce: Value) {
        let mut shared = self.shared.lock();
        shared.behaviour.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        shared.orders += 1;
        let (number, seen) = (shared.orders, self.journal.all().len());
        shared.connections.values().for_each(|connection| shared.send(connection, &announce));
        let ports: Vec<_> = shared.connections.keys().copied().collect();
        drop(shared);
        for port in ports {
            let settles = |entry: &Value| {
                entry["port"] == port && (entry["number"] == number || entry["event"] == "exited")
            };
            self.journal.wait_until("an order to be obeyed", |entries, _| {
                entries[seen..].iter().any(settles).then_some(())
            });
        }
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        let mut shared = self.shared.lock();
        shared.dropped = true;
        for connection in shared.connections.values() {
            let _ = connection.shutdown(Shutdown::Both);
        }
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(self.control);
    }
}

impl Shared {
    fn send(&self, mut connection: &TcpStream, announce: &Value) {
        let order = json!({"number": self.orders, "behaviour": self.behaviour, "announce": announce});
        // A process that has died shows in the journal.
        let _ = connection.write_all(format!("{order}\n").as_bytes());
    }
}

impl Received {
    fn of(entry: &Value) -> Self {
        let text = entry["text"].as_str().unwrap_or_default().to_owned();
        let pid = entry["pid"].as_u64().unwrap_or_default().try_into().unwrap();
        Self {
            pid,
            message: serde_json::from_str(&text).unwrap_or_default(),
            text,
            headers: entry["headers"].clone(),
        }
    }
}

fn accept(listener: &TcpListener, shared: &Arc<Mutex<Shared>>, journal: &Feed<Value>) {
    while let Ok((connection, peer)) = listener.accept() {
        let mut state = shared.lock();
        if state.dropped {
            return;
        }
        let _ = connection.set_nodelay(true);
        state.send(&connection, &Value::Null);
        state.connections.insert(peer.port(), connection.try_clone().unwrap());
        let (shared, journal) = (Arc::clone(shared), journal.clone());
        thread::spawn(move || {
            let mut pid = Value::Null;
            let lines = BufReader::new(connection).lines().map_while(Result::ok);
            for mut entry in lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok()) {
                pid = entry["pid"].clone();
                entry["port"] = peer.port().into();
                journal.push(entry);
            }
            // Under the lock, so that an order either skips this process or sees it end.
            let mut shared = shared.lock();
            shared.connections.remove(&peer.port());
            journal.push(json!({"event": "exited", "pid": pid, "port": peer.port()}));
        });
    }
}
