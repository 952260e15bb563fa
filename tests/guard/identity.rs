//! How the session of a call is found when the call names none.

use crate::*;

/// Makes the same call five times, and says whether the last got the notice.
fn loops(mut call: impl FnMut() -> Value) -> bool {
    let [.., fifth] = [(); 5].map(|()| text_of(&call()));
    fifth.contains("No progress")
}

fn echo(client: &Client) -> Value {
    client.call("notes__echo", json!({"token": "t0ps3cret"}))
}

fn with_header(mut client: Client, name: &str, value: &str) -> Client {
    client.headers.push((name.into(), value.into()));
    client
}

#[test]
fn a_header_a_url_a_trace_and_an_http_session_are_each_a_key() {
    let (world, _notes) = with_notes(json!({}));
    let gateway = world.serve();
    let parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    for client in [
        with_header(gateway.client(Era::New), "Rollcall-Session", "by header"),
        Client::http(&gateway.url("/mcp?session=by%20url"), Era::New).open(),
        with_header(gateway.client(Era::New), "traceparent", parent),
        gateway.client(Era::Old),
    ] {
        assert!(loops(|| echo(&client)));
    }
    let found = sessions(&world);
    assert_eq!(
        found.iter().map(|it| &it["keyed_by"]).collect::<Vec<_>>(),
        ["connection", "trace", "name", "name"]
    );
    assert_eq!(found[2]["id"], "by url");
}

#[cfg(target_os = "linux")]
#[test]
fn a_local_process_is_a_key_for_stateless_calls_and_for_a_session_each() {
    let (world, _notes) = with_notes(json!({}));
    let gateway = world.serve();
    assert!(loops(|| echo(&gateway.client(Era::New))));
    let in_a_session_of_its_own = || {
        let client = gateway.client(Era::Old);
        let answer = echo(&client);
        client.end_session();
        answer
    };
    assert!(loops(in_a_session_of_its_own));
    world.run(&["steer", sessions(&world)[0]["id"].as_str().unwrap(), "between two sessions"]).ok();
    assert!(text_of(&in_a_session_of_its_own()).ends_with("between two sessions"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_process_that_begins_a_trace_for_every_request_is_still_one_session() {
    let (world, _notes) = with_notes(json!({}));
    let gateway = world.serve();
    let client = gateway.client(Era::New);
    let traced = || json!({"traceparent": format!("00-{:032x}-b7ad6b7169203331-01", rand::random::<u128>())});
    client.request("tools/list", json!({"_meta": traced()}));
    assert!(loops(|| client.response(start(&client, "notes__echo", json!({}), traced()))));
}

#[cfg(target_os = "linux")]
#[test]
fn a_child_that_has_inherited_the_connection_is_not_taken_for_the_caller() {
    use std::{
        io::{Read, Write},
        net::TcpStream,
        os::fd::OwnedFd,
        process::{Command, Stdio},
    };

    let (world, _notes) = with_notes(json!({}));
    let gateway = world.serve();
    let (url, client) = (gateway.url(""), Client::http(&gateway.url("/mcp"), Era::New));
    let address = url.trim_start_matches("http://");
    let mut socket = TcpStream::connect(address).unwrap();
    let inherited = OwnedFd::from(socket.try_clone().unwrap());
    let mut child = Command::new("cat").stdin(Stdio::piped()).stdout(inherited).spawn().unwrap();

    let (_, call) = client.compose("tools/call", json!({"name": "notes__echo"}));
    let headers: String =
        client.headers_for(&call).iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let length = call.to_string().len();
    let head = format!("POST /mcp HTTP/1.1\r\nhost: {address}\r\ncontent-length: {length}\r\n{headers}");
    write!(socket, "{head}\r\n{call}").unwrap();
    socket.read_exact(&mut [0]).unwrap();
    child.wait().unwrap();

    echo(&client);
    assert_eq!(sessions(&world).len(), 1);
}

#[test]
fn callers_behind_a_proxy_are_counted_and_not_pooled() {
    let (world, _notes) = with_notes(json!({}));
    let gateway = world.serve();
    let client = with_header(gateway.client(Era::New), "X-Forwarded-For", "192.0.2.1");
    assert!(!loops(|| echo(&client)));
    let listed = world.run(&["sessions", "--json"]).ok().json();
    assert_eq!((&listed["sessions"], &listed["unguarded_calls"]), (&json!([]), &json!(5)));
    assert_mentions(
        &world.run(&["sessions"]).ok().stdout,
        &["5 calls belonged to no session", "?session=NAME"],
    );
    gateway.signal("TERM");
    assert_eq!(gateway.finish().stderr.matches("cannot be told apart").count(), 1);
}

#[test]
fn a_session_goes_on_through_a_gateway_for_each_call() {
    let (world, _notes) = with_notes(json!({}));
    let in_a_gateway_of_its_own = || {
        let (gateway, client) = world.serve_stdio(Era::Old);
        let answer = echo(&client);
        assert!(!gateway.finish().stderr.contains("late"));
        answer
    };
    assert!(loops(in_a_gateway_of_its_own));
    let [session] = &sessions(&world)[..] else { panic!("{:?}", sessions(&world)) };
    assert_eq!(session["calls"], 5);
    let (id, run) = (session["id"].as_str().unwrap(), session["run"].as_str().unwrap());
    world.run(&["steer", id, "between two gateways", "--run", run]).ok();
    let [sixth, seventh] = [(); 2].map(|()| text_of(&in_a_gateway_of_its_own()));
    assert!(sixth.ends_with("between two gateways") && !sixth.contains("No progress"), "{sixth}");
    assert!(!seventh.contains("[rollcall]"), "{seventh}");
    for file in
        world.state_files().iter().filter(|file| file.starts_with(world.path("state/rollcall/sessions")))
    {
        assert!(!std::fs::read_to_string(file).unwrap().contains("t0ps3cret"));
    }

    // A gateway that makes two calls is one that lasts, and its session ends with it.
    let (gateway, client) = world.serve_stdio(Era::Old);
    drop([echo(&client), echo(&client)]);
    gateway.finish();
    assert_eq!(sessions(&world), [] as [Value; 0]);
}

#[test]
fn five_gateways_side_by_side_with_one_call_each_fire_once() {
    let (world, notes) = with_notes(json!({}));
    hold(&notes);
    let gateways = [(); 5].map(|()| world.serve_stdio(Era::Old));
    let calls = gateways.each_ref().map(|(_, client)| (client, client.start_call("notes__echo", json!({}))));
    notes.wait_for_nth(5, "tools/call");
    release(&notes);
    let told = calls.map(|(client, id)| text_of(&client.response(id))).concat();
    assert_eq!((told.matches("No progress").count(), &sessions(&world)[0]["calls"]), (1, &json!(5)));
}
