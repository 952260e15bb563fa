//! What lets a client and a server of different revisions work together.

mod content;
mod input_required;
mod parking;
mod rounds;
mod translate;
mod url_elicitations;

pub(super) use self::{
    content::edit_each,
    parking::Parking,
    rounds::answer_round,
    translate::{error_for, is_wanted_log, params_for, put_meta, requires_input, result_for, stamp},
    url_elicitations::Elicitations,
};
