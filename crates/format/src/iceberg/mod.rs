//! Iceberg's files, in format versions 2 and 3, as far as they describe Paimon's data files.

mod avro;
mod deletes;
mod manifest;
mod manifest_list;
mod metadata;
mod schema;
mod values;

pub use deletes::{Puffin, position_deletes, read_deletes};
pub use manifest::{Content, ContentFile, Entry, ManifestFormat, Status};
pub use manifest_list::ManifestFile;
pub use metadata::{LogEntry, Reference, Snapshot, TableMetadata, version_name, version_number};
pub use schema::{highest_column_id, partition_fields, schema_json};
