//! A table's data files, in any format.

mod layout;
mod reader;
mod stats;
mod writer;

pub use layout::RecordLayout;
pub use reader::DataFileReader;
pub use writer::{NewFiles, RollingWriter};
