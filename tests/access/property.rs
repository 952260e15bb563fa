//! Under random rules, random requests show and reach nothing that is another user's.
//!
//! A model says what each user has. Each request is checked against it both ways, and at the end so is all that the
//! servers got. `ACCESS_SEED` picks another run.

use std::collections::{BTreeSet, HashMap};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::*;

/// Launched for each user, launched once for all, and remote.
const SERVERS: [&str; 3] = ["quince", "walnut", "sorrel"];
const TOOLS: [&str; 4] = ["echo", "blob", "about", "reply"];
/// Each glob, and the tools that it matches.
const GLOBS: [(&str, &[&str]); 4] =
    [("echo", &["echo"]), ("*b*", &["blob", "about"]), ("re?ly", &["reply"]), ("*", &TOOLS)];
/// What one of the user's own servers says, when it is asked for a URI that leads nowhere.
const NOT_FOUND: &str = "Resource not found";
const READINGS: usize = 6;
const STEPS: usize = 100;

/// What the rules of one reading of the config give to one user.
#[derive(Default)]
struct Holding {
    whole: BTreeSet<&'static str>,
    tools: BTreeSet<(&'static str, &'static str)>,
}

impl Holding {
    fn knows(&self, server: &str) -> bool {
        self.tools.iter().any(|(own, _)| *own == server)
    }
}

type Model = HashMap<&'static str, Holding>;

fn random_rules(random: &mut StdRng) -> (Value, Model) {
    let (mut rules, mut model) = (Vec::new(), Model::from(USERS.map(|user| (user, Holding::default()))));
    for _ in 0..random.random_range(3..8) {
        let (user, server) = (*USERS.choose(random).unwrap(), *SERVERS.choose(random).unwrap());
        let ((glob, matched), form) = (*GLOBS.choose(random).unwrap(), random.random_range(0..3));
        let mut rule = match form {
            0 => json!({"servers": [server]}),
            1 => json!({"tools": [format!("{server}__{glob}")]}),
            _ => json!({"servers": [server], "tools": [glob]}),
        };
        let (key, name, users) = match random.random_range(0..7) {
            0 => ("users", "*", &USERS[..]),
            1..4 => ("users", user, &[user][..]),
            _ => ("groups", &user[..1], &[user][..]),
        };
        rule[key] = json!([name]);
        rules.push(rule);
        for user in users {
            let holding = model.get_mut(user).unwrap();
            holding.whole.extend((form == 0).then_some(server));
            holding
                .tools
                .extend(if form == 0 { &TOOLS[..] } else { matched }.iter().map(|tool| (server, *tool)));
        }
    }
    (rules.into(), model)
}

#[derive(Default)]
struct Record {
    /// The marks of the requests that the model lets through, and their servers.
    allowed: BTreeSet<(String, &'static str)>,
    /// Each task's id, and who made it.
    tasks: Vec<(Value, &'static str)>,
    /// Who was served by each process of the first server.
    processes: HashMap<u64, &'static str>,
}

struct Step<'a> {
    /// Sent with the request, so that it is known at the server.
    mark: String,
    user: &'static str,
    holding: &'a Holding,
    client: &'a Client,
    era: Era,
    server: &'static str,
    tool: &'static str,
}

impl Step<'_> {
    /// Sends a request, and checks that the answer names no server of another's but the one that was asked for.
    fn send(&self, method: &str, mut params: Value) -> Value {
        params["_meta"] = json!({"mark": self.mark});
        let (asked, answer) = (params.to_string(), self.client.request(method, params));
        let is_hidden = |server: &&str| !self.holding.knows(server) && !asked.contains(server);
        assert_omits(&answer.to_string(), &Vec::from_iter(SERVERS.into_iter().filter(is_hidden)));
        answer
    }

    fn expect(&self, record: &mut Record, is_allowed: bool, method: &str, params: Value) -> Value {
        let answer = self.send(method, params.clone());
        assert_eq!(is_served(&answer), is_allowed, "{}: {method} {params}: {answer}", self.mark);
        if is_allowed {
            record.allowed.insert((self.mark.clone(), self.server));
        } else if text_of(&answer) != NOT_FOUND {
            assert_mentions(&text_of(&answer), &[&format!("user \"{}\"", self.user), "access rule"]);
        }
        answer
    }

    fn call(&self, record: &mut Record, is_indirect: bool) {
        let name = format!("{}__{}", self.server, self.tool);
        let arguments = json!({"result": {"content": [], "task": {"taskId": self.mark}}});
        let mut params = json!({"name": name, "arguments": arguments});
        if is_indirect {
            params = json!({"name": "rollcall__call", "arguments": params});
        }
        params["task"] = json!({});
        let is_allowed = self.holding.tools.contains(&(self.server, self.tool));
        let answer = self.expect(record, is_allowed, "tools/call", params);
        let result = &answer["result"];
        record.tasks.extend(result["task"].get("taskId").map(|id| (id.clone(), self.user)));
        if let Some(pid) = result["structuredContent"]["pid"].as_u64().filter(|_| self.server == SERVERS[0]) {
            assert_eq!(*record.processes.entry(pid).or_insert(self.user), self.user);
        }
    }

    /// A server's own name for a tool leads to it if no other tool of the user has that name.
    fn call_by_own_name(&mut self, record: &mut Record) {
        let owners: Vec<_> = self.holding.tools.iter().filter(|(_, tool)| *tool == "echo").collect();
        self.server = owners.first().map_or(self.server, |(server, _)| server);
        self.expect(record, owners.len() == 1, "tools/call", json!({"name": "echo"}));
    }

    fn use_the_rest(&self, record: &mut Record, random: &mut StdRng) {
        let server = self.server;
        let (prompt, uri) = (format!("{server}__prompt_0"), format!("via-{server}+mock://{server}/0"));
        let completion =
            json!({"ref": {"type": "ref/prompt", "name": prompt}, "argument": {"name": "a", "value": ""}});
        let requests = [
            ("prompts/get", json!({"name": prompt})),
            ("completion/complete", completion),
            ("resources/read", json!({"uri": uri})),
        ];
        let (method, params) = requests.choose(random).unwrap().clone();
        let is_allowed = self.holding.whole.contains(server);
        // A URI that leads nowhere is tried on the user's other servers.
        if method == "resources/read" {
            record.allowed.extend(self.holding.whole.iter().map(|server| (self.mark.clone(), *server)));
        }
        self.expect(record, is_allowed, method, params);
    }

    fn look_around(&self) {
        let mut tools = self.client.tools();
        tools.sort();
        let mut expected: Vec<_> =
            self.holding.tools.iter().map(|(server, tool)| format!("{server}__{tool}")).collect();
        expected.sort();
        assert_eq!(tools, expected, "{}", self.mark);
        for list in ["resources", "prompts"] {
            let listed = self.send(&format!("{list}/list"), json!({}));
            assert_eq!(
                listed["result"][list].as_array().unwrap().len(),
                self.holding.whole.len(),
                "{listed}"
            );
        }
        let near = format!("{}x__echo", &self.server[..5]);
        for (name, arguments) in [
            ("rollcall__status", json!({"instructions": true})),
            ("rollcall__search", json!({"query": "returns", "limit": 50})),
            ("rollcall__refresh", json!({"servers": [&self.server[..5]]})),
            (&near, json!({})),
        ] {
            self.send("tools/call", json!({"name": name, "arguments": arguments}));
        }
    }

    fn ask_for_anothers_task(&self, record: &Record, random: &mut StdRng) {
        let others: Vec<_> = record.tasks.iter().filter(|(_, user)| *user != self.user).collect();
        let Some((id, _)) = others.choose(random).filter(|_| self.era == Era::Old) else { return };
        let method = ["tasks/get", "tasks/result", "tasks/cancel"].choose(random).unwrap();
        assert_refused(&self.send(method, json!({"taskId": id})), &["Unknown task"]);
    }
}

#[test]
fn no_user_sees_or_uses_what_is_anothers() {
    let seed = std::env::var("ACCESS_SEED").map_or(20, |seed| seed.parse().unwrap());
    let random = &mut StdRng::seed_from_u64(seed);
    let [first, second, third] = SERVERS.map(|name| {
        let mut behaviour = behaviour(name);
        behaviour["tools"] = TOOLS.len().into();
        behaviour
    });
    let mocks = [Mock::stdio(first), Mock::stdio(second), Mock::http(third)];
    let entries = [mocks[0].entry(), mocks[1].entry_with(json!({"sharing": "shared"})), mocks[2].entry()];
    let servers: Value = SERVERS.into_iter().zip(entries).collect();
    let config = |rules| {
        let mut config = config(servers.clone(), rules);
        config["rollcall"]["search"] = json!({"alwaysList": ["*"]});
        config
    };
    let team = Team::of(config(json!([])));
    team.world.run(&["wait"]).ok();
    let open = |user, era| (user, era, team.unopened("/mcp?session=same", user, era).open());
    let clients: Vec<_> = USERS.iter().flat_map(|&user| Era::BOTH.map(|era| open(user, era))).collect();

    let mut record = Record::default();
    for reading in 1..=READINGS {
        let (rules, model) = random_rules(random);
        println!("seed {seed}, reading {reading}: {rules}");
        team.reload(reading, config(rules));
        for number in 0..STEPS {
            let &(user, era, ref client) = clients.choose(random).unwrap();
            let (server, tool) = (*SERVERS.choose(random).unwrap(), *TOOLS.choose(random).unwrap());
            let mark = format!("{user}-{reading}-{number}");
            let mut step = Step { mark, user, holding: &model[user], client, era, server, tool };
            match random.random_range(0..11) {
                0..4 => step.call(&mut record, random.random()),
                4 => step.call_by_own_name(&mut record),
                5 | 6 => step.use_the_rest(&mut record, random),
                7 => step.look_around(),
                8 => step.ask_for_anothers_task(&record, random),
                9 => {
                    let others: Vec<_> =
                        clients.iter().filter(|it| it.0 != user && it.1 == Era::Old).collect();
                    let headers = others.choose(random).unwrap().2.headers.iter();
                    let mut borrower = team.unopened("/mcp", user, Era::Old);
                    borrower.headers.extend(headers.filter(|(name, _)| name == "mcp-session-id").cloned());
                    assert_eq!(borrower.post(&borrower.compose("ping", json!({})).1.to_string()).status, 404);
                }
                _ => {
                    let alone = team.unopened(&format!("/mcp/{server}"), user, Era::New);
                    if step.holding.knows(server) {
                        let is_allowed = step.holding.tools.contains(&(server, tool));
                        let params = json!({"name": tool, "arguments": {"result": {"content": []}}});
                        Step { client: &alone, ..step }.expect(&mut record, is_allowed, "tools/call", params);
                    } else {
                        assert_eq!(
                            alone.post(&alone.compose("tools/list", json!({})).1.to_string()).status,
                            404
                        );
                    }
                }
            }
        }
    }

    let mut arrived = BTreeSet::new();
    for (server, mock) in SERVERS.into_iter().zip(&mocks) {
        for event in mock.events("received") {
            let message: Value = serde_json::from_str(event["text"].as_str().unwrap()).unwrap_or_default();
            arrived.extend(message["params"]["_meta"]["mark"].as_str().map(|mark| (mark.to_owned(), server)));
        }
    }
    assert_eq!(Vec::from_iter(arrived.difference(&record.allowed)), [] as [&(String, &str); 0]);
    assert!(!arrived.is_empty() && !record.tasks.is_empty(), "seed {seed} has tried too little");
    for (user, _, client) in &clients {
        let marks_of_others: Vec<_> =
            USERS.iter().filter(|other| *other != user).map(|it| format!("\"{it}-")).collect();
        let served = client.messages.all().into_iter().filter(|text| !text.contains("Unknown task"));
        assert_omits(&String::from_iter(served), &Vec::from_iter(marks_of_others.iter().map(String::as_str)));
    }
}
