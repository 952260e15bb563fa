use std::task::Waker;

use futures_util::FutureExt;

use super::*;

const SERVER_REQUEST: &str = r#"{"jsonrpc":"2.0","id":0,"method":"elicitation/create"}"#;

fn pending_for(clients: &[u64]) -> PendingRequests {
    let pending = PendingRequests::default();
    for (id, &client) in (1..).zip(clients) {
        pending.open(id, Purpose::Call { client }).unwrap();
    }
    pending
}

fn receive(pending: &PendingRequests, text: &'static str) {
    assert_eq!(pending.receive(&text.into()).now_or_never(), Some(true));
}

fn next(pending: &PendingRequests, id: u64) -> Poll<Result<Message, Fault>> {
    pending.poll(id, &mut Context::from_waker(Waker::noop()))
}

#[test]
fn a_server_request_goes_to_a_call_only_if_no_other_client_could_have_caused_it() {
    let pending = pending_for(&[7, 7]);
    receive(&pending, SERVER_REQUEST);
    assert!(matches!(next(&pending, 2), Poll::Ready(Ok(Message::Request(_)))));

    let pending = pending_for(&[7, 8]);
    pending.release(1, true);
    receive(&pending, SERVER_REQUEST);
    assert!(next(&pending, 2).is_pending());
    assert!(pending.unsolicited.try_pop().is_some());
}

#[test]
fn a_broken_answer_without_an_id_fails_the_call_that_is_left() {
    let pending = pending_for(&[7, 8]);
    receive(&pending, r#"{"jsonrpc":"2.0","result":{"cut"#);
    assert!(next(&pending, 1).is_pending() && next(&pending, 2).is_pending());
    receive(&pending, r#"{"jsonrpc":"2.0","id":1,"result":{}}"#);
    assert!(matches!(next(&pending, 1), Poll::Ready(Ok(_))));
    assert!(matches!(next(&pending, 2), Poll::Ready(Err(Fault::Invalid { .. }))));
}

#[test]
fn an_error_without_an_id_answers_the_handshake_and_nothing_later() {
    const ERROR: &str = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"no"}}"#;
    let pending = PendingRequests::default();
    pending.open(1, Purpose::Own).unwrap();
    pending.open(2, Purpose::Own).unwrap();
    receive(&pending, ERROR);
    assert!(next(&pending, 1).is_ready() && next(&pending, 2).is_pending());

    pending.end_handshake();
    receive(&pending, ERROR);
    assert!(next(&pending, 2).is_pending());
    assert_eq!(pending.warnings().len(), 1);
}

#[test]
fn logs_are_shed_and_news_of_a_change_is_not() {
    let pending = PendingRequests::default();
    for _ in 0..20_000 {
        receive(&pending, r#"{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"debug"}}"#);
    }
    receive(&pending, r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}"#);
    let unread: Vec<_> = std::iter::from_fn(|| pending.unsolicited.try_pop()).collect();
    assert!(unread.len() < 20_000 && !may_be_shed(unread.last().unwrap()));
}
