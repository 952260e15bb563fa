//! Annotate: the guard sees the outcome, and may add a notice, a handover or a steer to it.

use super::admit::Admitted;
use crate::relay::{answer::Answered, caller::Caller};

pub(super) async fn annotate(caller: &mut Caller, admitted: Option<Admitted>, answered: &mut Answered) {
    if let Ok(result) = &answered.outcome {
        caller.span.result(result.original());
    }
    if let Some(Admitted { ticket, shape }) = admitted {
        answered.delivery = ticket.finish(&mut answered.outcome, shape, &mut caller.span).await.map(Box::new);
    }
}
