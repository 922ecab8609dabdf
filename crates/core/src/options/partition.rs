use super::reader::OptionReader;
use crate::Result;

/// How partition directories are named.
#[derive(Debug, Clone)]
pub struct PartitionOptions {
    /// `partition.default-name`, for null and blank values.
    pub default_name: String,
    /// `partition.legacy-name`
    pub(crate) legacy_name: bool,
}

impl PartitionOptions {
    pub(super) fn parse(options: &OptionReader) -> Result<Self> {
        let default_name =
            options.text("partition.default-name").unwrap_or("__DEFAULT_PARTITION__");
        Ok(Self {
            default_name: default_name.to_owned(),
            legacy_name: options.flag("partition.legacy-name", true)?,
        })
    }
}
