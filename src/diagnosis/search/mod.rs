//! Runs some weights again, under one variant and one mistake after another, until they give the saved numbers.
//!
//! `explain` leaves the variant open, and `compare` fixes it. Start reading at `rounds`.

pub mod budget;
pub mod distance;
mod eps;
pub mod inspection;
pub mod kept;
mod mend;
pub mod mistakes;
pub mod naming;
pub mod replay;
pub mod rounds;
mod rows;
pub mod saved;
pub mod setting;
pub mod variants;
