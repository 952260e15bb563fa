//! Calls on their way from the serving thread to a file.

use std::{rc::Rc, time::Duration};

use foldhash::HashMap;

use super::call::{Call, Outcome, TEXTS};
use crate::report::redact::clean;

/// Calls with their texts end to end, so that adding one seldom allocates.
#[derive(Default)]
pub(super) struct WaitingCalls {
    calls: Vec<Waiting>,
    texts: String,
}

/// A [`Call`] with the lengths of its texts in their place. It is small, since every call writes one to cold memory.
struct Waiting {
    time: u64,
    duration: Duration,
    outcome: Outcome,
    result_bytes: u64,
    lengths: [u32; TEXTS],
}

impl WaitingCalls {
    pub fn push(&mut self, call: &Call<'_>) {
        self.texts.extend(call.texts());
        let Call { time, duration, outcome, result_bytes, .. } = *call;
        let lengths = call.texts().map(|text| text.len() as u32);
        self.calls.push(Waiting { time, duration, outcome, result_bytes, lengths });
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        self.texts.len() + size_of_val(&self.calls[..])
    }

    /// Gives `take` each call in turn, with its secrets masked.
    pub fn masked(&self, mut take: impl FnMut(&Call<'_>)) {
        let mut rest = self.texts.as_str();
        // Masking costs more than all else, and most calls repeat their names.
        let mut masked = HashMap::<&str, Rc<str>>::default();
        for &Waiting { time, duration, outcome, result_bytes, lengths } in &self.calls {
            let call = Call { time, duration, outcome, result_bytes, ..Call::default() };
            let texts = lengths.map(|length| {
                let text;
                (text, rest) = rest.split_at(length as usize);
                (!text.is_empty()).then(|| masked.entry(text).or_insert_with(|| clean(text).into()).clone())
            });
            take(&call.with_texts(texts.each_ref().map(|text| text.as_deref().unwrap_or_default())));
        }
    }
}
