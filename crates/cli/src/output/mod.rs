//! What the commands print, and where.

pub(crate) mod advice;
pub(crate) mod log;
pub(crate) mod progress;
pub(crate) mod rows;
pub(crate) mod spelling;
pub(crate) mod terminal;
