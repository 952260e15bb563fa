//! The calls that are in flight to one server.

use std::collections::VecDeque;

/// A call's place in the order of their starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallNumber(u64);

/// The calls in flight, from the oldest.
#[derive(Default)]
pub struct Calls {
    open: VecDeque<Call>,
    next: CallNumber,
}

struct Call {
    number: CallNumber,
    /// Its client can still be given the answer.
    is_attended: bool,
}

impl Calls {
    pub fn count(&self) -> usize {
        self.open.len()
    }

    /// The number that the next call will get.
    pub fn next_number(&self) -> CallNumber {
        self.next
    }

    pub fn begin(&mut self) -> CallNumber {
        let number = self.next;
        self.next.0 += 1;
        self.open.push_back(Call { number, is_attended: true });
        number
    }

    /// Says whether the call was the oldest.
    pub fn end(&mut self, number: CallNumber) -> bool {
        let place = self.place_of(number);
        place.and_then(|place| self.open.remove(place));
        place == Some(0)
    }

    pub fn mark_unattended(&mut self, number: CallNumber) {
        if let Some(place) = self.place_of(number) {
            self.open[place].is_attended = false;
        }
    }

    /// Whether a call that began before call `number` is in flight.
    pub fn any_before(&self, number: CallNumber) -> bool {
        self.open.front().is_some_and(|oldest| oldest.number < number)
    }

    /// Whether a client waits for such a call.
    pub fn any_attended_before(&self, number: CallNumber) -> bool {
        self.open.iter().take_while(|call| call.number < number).any(|call| call.is_attended)
    }

    fn place_of(&self, number: CallNumber) -> Option<usize> {
        self.open.binary_search_by_key(&number, |call| call.number).ok()
    }
}
