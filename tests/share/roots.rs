//! Only windows with equal roots share a process.

use super::*;

const LIST: &str = "roots/list";

fn roots(folder: &str) -> Value {
    json!({"roots": [{"uri": format!("file:///{folder}")}]})
}

/// Answers the window's requests for roots with `folder` until its call is answered, and gives the server's id.
#[track_caller]
fn server_with_roots(window: &Window, folder: &str) -> u32 {
    let seen = window.messages.all().len();
    let id = window.start_call("about", json!({"folder": folder}));
    // One that came before the call, and after the last answer, is still open.
    let messages = window.messages.all();
    let is_open = |text: &&String| text.contains(LIST);
    let first = seen - messages[..seen].iter().rev().take_while(is_open).count();
    for at in first.. {
        let text = window.messages.wait_until("a message", |messages, _| messages.get(at).cloned());
        let message: Value = serde_json::from_str(&text).unwrap();
        if message["method"] == LIST {
            window.respond(&message, roots(folder));
        } else if message["id"] == id {
            return pid_in(&message);
        }
    }
    unreachable!()
}

fn open(world: &World, mock: &Mock) -> Window {
    Window::of(&mut wrapper(world, mock), Era::Old, json!({"roots": {"listChanged": true}}))
}

#[track_caller]
fn roots_seen_for(window: &Window, mock: &Mock, id: &str) -> Value {
    window.emit(json!({"id": id, "method": LIST}));
    answer_to(mock, id)["result"].clone()
}

#[test]
fn each_process_has_the_roots_of_its_windows() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let windows = ["shop", "blog", "shop", "blog"].map(|folder| {
        let window = open(&world, &mock);
        (server_with_roots(&window, folder), window)
    });
    let [shop, blog, ..] = windows.each_ref().map(|(server, _)| *server);
    assert_ne!(shop, blog);
    assert_eq!([windows[2].0, windows[3].0], [shop, blog]);
    assert_eq!(roots_seen_for(&windows[2].1, &mock, "in the shop"), roots("shop"));
    assert_eq!(roots_seen_for(&windows[3].1, &mock, "in the blog"), roots("blog"));
}

#[test]
fn a_window_whose_roots_change_keeps_the_process_only_if_it_is_alone() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let first = open(&world, &mock);
    let server = server_with_roots(&first, "shop");
    first.notify("notifications/roots/list_changed", json!({}));
    assert_eq!(server_with_roots(&first, "blog"), server);
    mock.wait_for("notifications/roots/list_changed");

    let second = open(&world, &mock);
    assert_eq!(server_with_roots(&second, "blog"), server);
    second.notify("notifications/roots/list_changed", json!({}));
    assert_ne!(server_with_roots(&second, "wiki"), server);
    assert_eq!(roots_seen_for(&first, &mock, "of the first"), roots("blog"));
    assert_eq!(roots_seen_for(&second, &mock, "of the second"), roots("wiki"));
}

#[test]
fn stateless_clients_share_until_the_server_asks_one_for_its_roots() {
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let windows = [(); 2].map(|()| Window::of(&mut wrapper(&world, &mock), Era::New, json!({"roots": {}})));
    let server = windows[0].server();
    assert_eq!(windows[1].server(), server);
    assert_ne!(server_with_roots(&open(&world, &mock), "shop"), server);

    let ask = |id| json!({"message": {"jsonrpc": "2.0", "id": id, "method": LIST}});
    windows[0].call("emit", ask("in doubt"));
    assert_mentions(&text_of(&answer_to(&mock, "in doubt")), &["cannot tell which window"]);
    assert_mentions(&windows[0].call("emit", ask("again")).to_string(), &["input_required", LIST]);
    assert_ne!(windows[0].server(), windows[1].server());
}
