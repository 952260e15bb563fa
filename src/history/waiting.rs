//! Calls on their way from the serving thread to a file.

use std::rc::Rc;

use foldhash::HashMap;

use super::call::{Call, TEXTS};
use crate::report::redact::clean;

/// Calls with their texts end to end, so that adding one seldom allocates.
#[derive(Default)]
pub(super) struct WaitingCalls {
    /// Each without its texts, and the lengths of these in `texts`.
    calls: Vec<(Call<'static>, [usize; TEXTS])>,
    texts: String,
}

impl WaitingCalls {
    pub fn push(&mut self, call: &Call<'_>) {
        self.texts.extend(call.texts());
        self.calls.push((call.with_texts([""; TEXTS]), call.texts().map(str::len)));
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
        for (call, lengths) in &self.calls {
            let texts = lengths.map(|length| {
                let text;
                (text, rest) = rest.split_at(length);
                (!text.is_empty()).then(|| masked.entry(text).or_insert_with(|| clean(text).into()).clone())
            });
            take(&call.with_texts(texts.each_ref().map(|text| text.as_deref().unwrap_or_default())));
        }
    }
}
