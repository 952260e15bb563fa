//! The flaws that a walk over one schema has found, and which of them it is to mend.

use bytes::Bytes;

use crate::{agents::tool_rules::Flaw, report::redact::excerpt};

/// A flaw, and the first place where it stands.
#[derive(Clone, Debug)]
pub struct Found {
    pub flaw: Flaw,
    /// The place and what is wrong there, with secrets masked.
    pub problem: String,
    pub is_mendable: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Input,
    Output,
}

impl Side {
    pub fn key(self) -> &'static str {
        if self == Self::Input { "inputSchema" } else { "outputSchema" }
    }

    pub fn of(flaw: Flaw) -> Self {
        if matches!(flaw, Flaw::InvalidOutput | Flaw::OutputDialect) { Self::Output } else { Self::Input }
    }
}

pub(super) struct Findings<'a> {
    pub side: Side,
    pub mended: &'a [Flaw],
    /// From the root to the schema at hand.
    pub path: Vec<String>,
    /// False under unknown keywords, which the walk does not write back.
    pub is_editable: bool,
    pub found: Vec<Found>,
}

impl Findings<'_> {
    /// Notes a flaw at `keyword` of the schema at hand, and says whether to mend it.
    pub fn note(
        &mut self,
        flaw: Flaw,
        keyword: &str,
        problem: impl FnOnce() -> String,
        is_mendable: bool,
    ) -> bool {
        let (flaw, is_mendable) = (self.on_this_side(flaw), is_mendable && self.is_editable);
        if !self.found.iter().any(|found| (found.flaw, found.is_mendable) == (flaw, is_mendable)) {
            let steps = [self.side.key()].into_iter().chain(self.path.iter().map(String::as_str));
            let place = steps.chain([keyword]).collect::<Vec<_>>().join(".");
            let problem =
                format!("{} {}", excerpt(place.trim_end_matches('.'), 100), excerpt(&problem(), 100));
            self.found.push(Found { flaw, problem, is_mendable });
        }
        is_mendable && self.mended.contains(&flaw)
    }

    pub fn invalid(&mut self, keyword: &str, problem: impl FnOnce() -> String, is_mendable: bool) -> bool {
        self.note(Flaw::InvalidKeyword, keyword, problem, is_mendable)
    }

    /// Notes a flaw, and gives back its other spelling if that is to be used.
    pub fn mend(
        &mut self,
        flaw: Flaw,
        keyword: &str,
        problem: impl FnOnce() -> String,
        other: Option<Bytes>,
    ) -> Option<Bytes> {
        self.note(flaw, keyword, problem, other.is_some()).then_some(other)?
    }

    /// Clients compile an output schema, so all its flaws come to the same.
    pub fn on_this_side(&self, flaw: Flaw) -> Flaw {
        if self.side == Side::of(flaw) { flaw } else { Flaw::InvalidOutput }
    }
}
