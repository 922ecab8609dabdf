use super::MIB;
use super::reader::OptionReader;
use crate::Result;

/// The write buffer.
#[derive(Debug, Clone)]
pub struct BufferOptions {
    /// A ceiling for one writer task, within the memory budget.
    pub size_bytes: u64,
    /// A full buffer goes to local disk, and not to a level-0 file.
    pub spillable: bool,
    /// `write-buffer-spill.max-disk-size`
    pub max_spill_size_bytes: u64,
}

impl BufferOptions {
    pub(super) fn parse(options: &OptionReader) -> Result<Self> {
        Ok(Self {
            size_bytes: options.size("write-buffer-size")?.unwrap_or(256 * MIB),
            spillable: options.flag("write-buffer-spillable", true)?,
            max_spill_size_bytes: options
                .size("write-buffer-spill.max-disk-size")?
                .unwrap_or(u64::MAX),
        })
    }
}
