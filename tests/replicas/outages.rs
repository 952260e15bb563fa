//! Valkey is down, or comes back with less than it had.

use super::{
    cluster::*,
    programs::{PASSWORD, Valkey},
};
use crate::support::*;

#[test]
fn calls_go_on_steers_are_refused_and_status_says_why() {
    let notes = Mock::http(json!({}));
    let cluster = Cluster::new(json!({"notes": notes.entry()}));
    let (ann, bob) = (cluster.client("ann", Era::Old), cluster.client("bob", Era::Old));
    work(&ann);
    work(&bob);
    cluster.operate(&["steer", "bob/work", "from before"]).ok();
    cluster.operate(&["status"]).ok();

    cluster.valkey.kill();
    cluster.wait_for_all(1, "is down");
    let newcomer = cluster.client("cy", Era::Old);
    for client in [&ann, &bob, &newcomer] {
        assert!((0..3).all(|_| work(client).contains("{\"work\"")));
    }
    let refused = cluster.operate(&["steer", "ann/work", "refused"]);
    assert_ne!(refused.code, 0);
    assert_mentions(&refused.stderr, &["the store at 127.0.0.1:", "is down", "refused"]);
    let status = cluster.operate(&["status"]);
    assert_mentions(&(status.stdout + &status.stderr), &["the store at 127.0.0.1:", "steers are refused"]);
    assert_eq!(http("GET", &cluster.url().replace("/mcp", "/readyz"), &[], "").status, 200);

    cluster.valkey.start();
    cluster.wait_for_all(2, "joined");
    assert!(work(&bob).ends_with("from before"));
    assert!(!work(&ann).contains("[rollcall]"));
    // The session that was opened meanwhile has been stored since.
    cluster.end(cluster.home_of("cy"), "KILL");
    assert!(work(&newcomer).contains("{\"work\""));
    assert!(!cluster.finish().contains(PASSWORD));
}

#[test]
fn a_store_without_a_file_is_warned_of_and_is_filled_again_after_a_restart() {
    let notes = Mock::http(json!({}));
    let cluster = Cluster::with(World::new(), Valkey::new(false), json!({"notes": notes.entry()}), json!({}));
    let ann = cluster.client("ann", Era::Old);
    work(&ann);
    assert_mentions(&cluster.operate(&["steer", "ann/work", "first"]).ok().stderr, &["appendonly yes"]);
    assert!(work(&ann).ends_with("first"));

    let home = cluster.home_of("ann");
    cluster.valkey.kill();
    cluster.valkey.start();
    cluster.wait_for_all(2, "joined");
    assert_eq!(cluster.home_of("ann"), home);
    cluster.operate(&["steer", "ann/work", "second"]).ok();
    cluster.end(home, "KILL");
    assert!(work(&ann).ends_with("second"));
}

#[test]
fn a_replica_starts_without_its_store_and_a_frozen_store_holds_no_call_for_long() {
    let notes = Mock::http(json!({}));
    let cluster = Cluster::new(json!({"notes": notes.entry()}));
    cluster.valkey.process.lock().as_ref().unwrap().signal("STOP");
    cluster.end(0, "TERM");
    cluster.start(0);
    assert_mentions(&cluster.log(0).wait_for("is down"), &["no answer within 2 s"]);
    assert!(work(&client_at(&cluster.url_of(0), "ann", Era::Old).open()).contains("{\"work\""));
}
