use alluvium_commit::Overwrite;
use alluvium_core::options::TableKind;
use alluvium_core::{Error, PartitionFilter, Result};

use crate::Table;

/// Which rows an overwrite replaces.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum OverwriteScope {
    /// What `dynamic-partition-overwrite` says: by default the partitions that get new rows, and
    /// if it is off or there are no partitions, the whole table.
    ByOption,
    /// The partitions whose columns have these values, given as text; with none, the whole table.
    /// They are emptied even without new rows, and a row of another partition is an error.
    Partitions(Vec<(String, String)>),
}

impl OverwriteScope {
    #[doc(hidden)]
    pub fn resolve(&self, table: &Table) -> Result<Overwrite> {
        let is_dynamic = table.store().options().commit.dynamic_partition_overwrite
            && !table.schema().partition_keys.is_empty();
        let overwrite = match self {
            Self::ByOption if is_dynamic => Overwrite::WrittenPartitions,
            Self::ByOption => Overwrite::Selected(table.partition_filter(&[])?),
            Self::Partitions(values) => Overwrite::Selected(table.partition_filter(values)?),
        };
        let is_whole = matches!(&overwrite, Overwrite::Selected(filter) if PartitionFilter::selects_all(filter));
        if table.kind() == TableKind::CrossPartition && !is_whole {
            return Err(Error::unsupported(
                "overwriting some partitions of a cross-partition table would leave their keys in the \
                 others too; to replace the whole table, set 'dynamic-partition-overwrite' = 'false'",
            ));
        }
        Ok(overwrite)
    }
}
