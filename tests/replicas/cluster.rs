//! The shape under test. Each replica has a state folder of its own, as on a machine of its own.

use parking_lot::Mutex;
use redis::Commands;

use super::programs::{Nginx, Port, Valkey};
use crate::support::*;

pub const USERS: [&str; 6] = ["ann", "bob", "cy", "dee", "eve", "fay"];

pub struct Cluster {
    pub world: World,
    pub valkey: Valkey,
    pub ports: [Port; 3],
    replicas: [Mutex<Option<Running>>; 3],
    /// What the replicas that have ended wrote.
    past_logs: Mutex<String>,
    nginx: Nginx,
    is_open: bool,
}

pub fn token_of(user: &str) -> String {
    format!("token-0123456789abcdef-{user}")
}

impl Cluster {
    pub fn new(servers: Value) -> Self {
        Self::with(World::new(), Valkey::new(true), servers, json!({}))
    }

    pub fn with(world: World, valkey: Valkey, servers: Value, mut settings: Value) -> Self {
        settings["users"] =
            USERS.iter().map(|&it| (it, json!({"token": token_of(it), "groups": ["all"]}))).collect();
        if settings["access"].is_null() {
            settings["access"] = json!([{"groups": ["all"], "servers": ["*"]}]);
        }
        Self::launch(world, valkey, servers, settings)
    }

    /// One that needs no token, so that every client is the owner.
    pub fn without_users(servers: Value, settings: Value) -> Self {
        Self::launch(World::new(), Valkey::new(true), servers, settings)
    }

    fn launch(world: World, valkey: Valkey, servers: Value, mut settings: Value) -> Self {
        settings["store"] = valkey.url().into();
        let is_open = settings.get("users").is_none();
        world.config(json!({"mcpServers": servers, "rollcall": settings}));
        let ports = [(); 3].map(|()| Port::new());
        let nginx = Nginx::before(&ports);
        let cluster = Self {
            world,
            valkey,
            ports,
            replicas: Default::default(),
            past_logs: Mutex::default(),
            nginx,
            is_open,
        };
        (0..3).for_each(|replica| cluster.start(replica));
        for replica in 0..2 {
            cluster.log(replica).wait_for(&format!("replica {} is up", cluster.address(2)));
        }
        cluster
    }

    pub fn start(&self, replica: usize) {
        let mut serve = self.world.command(&["serve", CONFIG, "--listen", &self.address(replica)]);
        serve.args(self.is_open.then_some("--no-auth"));
        let process =
            Running::spawn(serve.env("XDG_STATE_HOME", self.world.path(format!("state-{replica}"))));
        process.stderr.wait("its first beat", |line| line.contains("joined") || line.contains("is down"));
        *self.replicas[replica].lock() = Some(process);
    }

    /// Sends a signal that ends a replica, and waits for its end.
    pub fn end(&self, replica: usize, signal: &str) {
        let process = self.replicas[replica].lock().take().unwrap();
        process.signal(signal);
        process.wait();
        self.past_logs.lock().push_str(&process.stderr.text());
    }

    pub fn signal(&self, replica: usize, signal: &str) {
        self.replicas[replica].lock().as_ref().unwrap().signal(signal);
    }

    pub fn log(&self, replica: usize) -> Feed<String> {
        self.replicas[replica].lock().as_ref().unwrap().stderr.clone()
    }

    /// Waits until each replica has logged `text` for the `n`th time.
    pub fn wait_for_all(&self, n: usize, text: &str) {
        (0..3).for_each(|replica| drop(self.log(replica).wait_nth(n, text, |line| line.contains(text))));
    }

    /// Ends the replicas, and gives all that any has written.
    pub fn finish(&self) -> String {
        (0..3).filter(|&it| self.replicas[it].lock().is_some()).for_each(|it| self.end(it, "TERM"));
        self.past_logs.lock().clone()
    }

    pub fn address(&self, replica: usize) -> String {
        self.ports[replica].address.to_string()
    }

    pub fn home_of(&self, user: &str) -> usize {
        let home: String = self.valkey.connect().hget("rollcall:1:homes", user).unwrap();
        (0..3).find(|&replica| self.address(replica) == home).unwrap()
    }

    /// Through the balancer.
    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.nginx.port.address)
    }

    pub fn url_of(&self, replica: usize) -> String {
        format!("http://{}/mcp", self.address(replica))
    }

    /// A client through the balancer, whose calls are the session `work`.
    pub fn client(&self, user: &str, era: Era) -> Client {
        client_at(&self.url(), user, era).open()
    }

    /// An operator's command through the balancer.
    pub fn operate(&self, args: &[&str]) -> Output {
        self.world.run(&[args, &["--gateway", &self.url()]].concat())
    }
}

pub fn client_at(url: &str, user: &str, era: Era) -> Client {
    let mut client = Client::http(&format!("{url}?session=work"), era);
    client.headers = vec![("authorization".into(), format!("Bearer {}", token_of(user)))];
    client
}

/// A call that is like no other, and its answer's text.
pub fn work(client: &Client) -> String {
    text_of(&client.call("notes__echo", json!({"work": rand::random::<u32>()})))
}
