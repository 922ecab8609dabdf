//! Finds tables by their names.

mod catalog_mark;
mod directory;
mod interface;
mod table_id;
mod views;

pub use catalog_mark::CatalogMark;
pub use directory::DirectoryMetastore;
pub use interface::{Metastore, Placement, TableEntry};
pub use table_id::TableId;
pub use views::{NamedQuery, View, ViewStore};
