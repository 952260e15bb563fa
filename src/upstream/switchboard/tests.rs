use std::task::Waker;

use super::*;

const QUESTION: &str = r#"{"jsonrpc":"2.0","id":0,"method":"elicitation/create"}"#;

fn board_with(clients: &[u64]) -> Switchboard {
    let board = Switchboard::default();
    for (id, &client) in (1..).zip(clients) {
        board.open(id, Purpose::Call { client }).unwrap();
    }
    board
}

fn next(board: &Switchboard, id: u64) -> Poll<Result<Message, Fault>> {
    board.poll(id, &mut Context::from_waker(Waker::noop()))
}

#[test]
fn a_question_goes_to_a_call_only_if_no_other_client_could_have_caused_it() {
    let board = board_with(&[7, 7]);
    board.receive(QUESTION.into()).unwrap();
    assert!(matches!(next(&board, 2), Poll::Ready(Ok(Message::Request(_)))));

    let board = board_with(&[7, 8]);
    board.release(1, true);
    board.receive(QUESTION.into()).unwrap();
    assert!(next(&board, 2).is_pending());
    assert!(board.unsolicited.try_pop().is_some());
}

#[test]
fn a_broken_answer_without_an_id_fails_the_call_that_is_left() {
    let board = board_with(&[7, 8]);
    board.receive(r#"{"jsonrpc":"2.0","result":{"cut"#.into()).unwrap();
    assert!(next(&board, 1).is_pending() && next(&board, 2).is_pending());
    board.receive(r#"{"jsonrpc":"2.0","id":1,"result":{}}"#.into()).unwrap();
    assert!(matches!(next(&board, 1), Poll::Ready(Ok(_))));
    assert!(matches!(next(&board, 2), Poll::Ready(Err(Fault::Invalid { .. }))));
}

#[test]
fn an_error_without_an_id_answers_the_handshake_and_nothing_later() {
    const ERROR: &str = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"no"}}"#;
    let board = Switchboard::default();
    board.open(1, Purpose::Own).unwrap();
    board.open(2, Purpose::Own).unwrap();
    board.receive(ERROR.into()).unwrap();
    assert!(next(&board, 1).is_ready() && next(&board, 2).is_pending());

    board.end_handshake();
    board.receive(ERROR.into()).unwrap();
    assert!(next(&board, 2).is_pending());
    assert_eq!(board.warnings().len(), 1);
}
