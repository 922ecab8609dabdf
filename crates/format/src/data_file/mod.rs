//! The data files of a table with a primary key.

mod layout;
mod reader;
mod stats;
mod writer;

pub use layout::RecordLayout;
pub use reader::DataFileReader;
pub use writer::{NewFiles, RollingWriter};
