//! With every replica up, it does not matter which one takes a request.

use std::collections::HashSet;

use super::{cluster::*, programs::Valkey};
use crate::{peers, support::*};

#[test]
fn a_session_keeps_its_process_and_its_stream_and_stays_its_users() {
    let (notes, remote) = (Mock::stdio(json!({})), Mock::http(json!({})));
    let cluster = Cluster::new(json!({"notes": notes.entry(), "remote": remote.entry()}));
    let client = cluster.client("ann", Era::Old);
    let pid = |_| {
        client.call("notes__about", json!({"n": rand::random::<u32>()}))["result"]["structuredContent"]["pid"]
            .as_u64()
            .unwrap()
    };
    assert_eq!((0..6).map(pid).collect::<HashSet<_>>().len(), 1);

    for replica in 0..3 {
        let mut listening = client_at(&cluster.url_of(replica), "ann", Era::Old);
        listening.headers.clone_from(&client.headers);
        listening.listen();
        listening.tools();
        remote.change_tools(replica + 1);
        listening.notification(TOOLS_CHANGED);

        let mut other = client_at(&cluster.url_of(replica), "bob", Era::Old);
        other.headers.push(client.headers[1].clone());
        assert_eq!(other.post(&other.compose("ping", json!({})).1.to_string()).status, 404);
    }
    client.end_session();
    cluster.end(cluster.home_of("ann"), "KILL");
    assert_eq!(client.post(&client.compose("ping", json!({})).1.to_string()).status, 404);
}

#[test]
fn large_messages_and_progress_pass_unchanged() {
    let notes = Mock::http(json!({"sse": true}));
    let cluster = Cluster::new(json!({"notes": notes.entry()}));
    for replica in 0..3 {
        let client = client_at(&cluster.url_of(replica), "ann", Era::New);
        let text = format!("{replica} café \"x\"\n").repeat(300_000);
        assert_eq!(
            client.call("notes__echo", json!({"text": text}))["result"]["structuredContent"]["text"],
            text
        );
    }
    let server = peers::Server::start(peers::Era::Old, peers::Transport::Http);
    let cluster = Cluster::without_users(json!({"a": server.entry()}), json!({}));
    for replica in 0..3 {
        let client = peers::Client::http(&cluster.url_of(replica), peers::NEW, json!({}));
        let pending = client.call_with("a__work", json!({"_meta": {"progressToken": "p"}}));
        let call = server.call();
        call.progress(1);
        client.next("notifications/progress");
        pending.disconnect();
        server.cancellation_of(&call);
    }
}

#[test]
fn a_parked_call_is_resumed_through_another_replica() {
    let server = peers::Server::start(peers::Era::Old, peers::Transport::Http);
    let cluster = Cluster::without_users(json!({"a": server.entry()}), json!({}));
    let at = |replica: usize| peers::Client::http(&cluster.url_of(replica % 3), peers::NEW, peers::capable());
    for replica in 0..3 {
        let (first, second) = (at(replica), at(replica + 1));
        let pending = first.call("a__work");
        let (call, question) = (server.call(), format!("q{replica}"));
        call.ask(&question, peers::form("Name?"));
        let interim = pending.answer().result();
        let key = interim["inputRequests"].as_object().unwrap().keys().next().unwrap();
        let retry =
            json!({"requestState": interim["requestState"], "inputResponses": {key: peers::filled("ann")}});
        let pending = second.call_with("a__work", retry);
        assert_eq!(server.answer_to(&question).result(), peers::filled("ann"));
        call.say("done");
        assert_eq!(pending.answer().said(), "done");
    }
}

#[test]
fn a_loop_is_reported_once_and_a_rate_holds_over_all() {
    let notes = Mock::http(json!({}));
    let access =
        json!([{"users": ["ann"], "servers": ["*"]}, {"users": ["bob"], "servers": ["*"], "rate": "4/h"}]);
    let cluster = Cluster::with(
        World::new(),
        Valkey::new(true),
        json!({"notes": notes.entry()}),
        json!({"access": access}),
    );
    let ann = cluster.client("ann", Era::New);
    let is_told = |_: &_| text_of(&ann.call("notes__echo", json!({}))).contains("[rollcall]");
    assert_eq!((1..=12).filter(is_told).collect::<Vec<_>>(), [5]);

    let bob = cluster.client("bob", Era::New);
    assert_eq!((0..9).filter(|_| work(&bob).contains("{\"work\"")).count(), 4);
}

#[test]
fn an_operator_sees_and_steers_every_replicas_sessions() {
    let notes = Mock::http(json!({}));
    let cluster = Cluster::new(json!({"notes": notes.entry()}));
    let clients = USERS.map(|user| cluster.client(user, Era::New));
    clients.iter().for_each(|client| drop(work(client)));
    assert_eq!(cluster.operate(&["status", "--json"]).ok().json()["gateways"].as_array().unwrap().len(), 3);
    assert_eq!(cluster.operate(&["sessions", "--json"]).ok().json()["sessions"].as_array().unwrap().len(), 6);
    assert_eq!(cluster.operate(&["calls", "--json"]).ok().json()["calls"].as_array().unwrap().len(), 6);

    for (user, client) in USERS.iter().zip(&clients) {
        cluster.operate(&["steer", &format!("{user}/work"), &format!("for {user}")]).ok();
        assert!(work(client).ends_with(&format!("for {user}")));
        assert!((0..3).all(|_| !work(client).contains("[rollcall]")));
    }
    cluster.operate(&["steer", "ann/work", "never mind"]).ok();
    cluster.operate(&["steer", "--cancel", "7"]).ok();
    assert!(!work(&clients[0]).contains("[rollcall]"));
}

/// The test plays a replica that takes the answer from the home, and dies before it passes it on.
#[test]
fn a_steer_in_an_answer_that_was_never_passed_on_comes_again() {
    let notes = Mock::http(json!({}));
    let cluster = Cluster::new(json!({"notes": notes.entry()}));
    let client = cluster.client("ann", Era::New);
    work(&client);
    cluster.operate(&["steer", "ann/work", "use staging"]).ok();

    let home = cluster.home_of("ann");
    let mut between = client_at(&cluster.url_of(home), "ann", Era::New);
    between.headers.push(("x-forwarded-replica".into(), "1".into()));
    assert!(work(&between).ends_with("use staging"));
    cluster.log(home).wait_for("no receipt");
    assert!(work(&client).ends_with("use staging"));
}

/// The certificate names no replica, and is renewed while they run. The client is rollcall too.
#[test]
fn replicas_reach_each_other_over_tls_through_a_renewal() {
    let (world, notes) = (World::new(), Mock::http(json!({})));
    let renew = |world: &World| {
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        world.write("key.pem", made.signing_key.serialize_pem());
        world.write("cert.pem", made.cert.pem())
    };
    renew(&world);
    let tls = json!({"tls": {"certificate": "cert.pem", "key": "key.pem"}});
    let cluster = Cluster::with(world, Valkey::new(true), json!({"notes": notes.entry()}), tls);
    let ca = renew(&cluster.world);
    cluster.end(0, "TERM");
    cluster.start(0);

    let entry = |replica: usize| {
        let url = format!("https://localhost:{}/mcp?session=work", cluster.ports[replica].address.port());
        let headers = json!({"Authorization": format!("Bearer {}", token_of("ann"))});
        (format!("r{replica}"), json!({"url": url, "headers": headers, "tls": {"ca": ca}}))
    };
    let machine = World::new();
    machine.servers((0..3).map(entry).collect());
    let (process, client) = machine.serve_stdio(Era::Old);
    let call = |n: usize| text_of(&client.call(&format!("r{}__notes__echo", n % 3), json!({})));
    assert_mentions(&(0..5).map(call).last().unwrap(), &["5 times"]);
    process.close_stdin();
    process.wait();
    assert!(!cluster.finish().contains("cannot be reached"));
}
