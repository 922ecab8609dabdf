use std::sync::Arc;

use alluvium_core::DataFileMeta;

use crate::keys::KeyedBatch;
use crate::run_reader::RunBatch;

/// A record's batch and row.
pub(crate) type Position = (usize, usize);

/// Where a record is stored. Its level is the file's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RecordOrigin {
    pub file: Arc<DataFileMeta>,
    pub row_position: u64,
}

/// Consecutive keys, each with all its records from oldest to newest: what a merge engine sees.
#[derive(Debug)]
pub enum KeyGroups {
    /// A stretch of one run that no other run reaches into, so every key has one record.
    Stretch(RunBatch),
    /// Records of several batches.
    Interleaved(Interleaved),
}

#[derive(Debug, Default)]
pub struct Interleaved {
    pub(crate) batches: Vec<Arc<KeyedBatch>>,
    /// ```text
    /// records     | a1 a2 a3 | b1 | c1 c2 |
    /// group_ends             3    4       6
    /// ```
    pub(crate) records: Vec<Position>,
    group_ends: Vec<u32>,
}

impl Interleaved {
    pub(crate) fn new(batches: Vec<Arc<KeyedBatch>>, capacity: usize) -> Self {
        Self {
            batches,
            records: Vec::with_capacity(capacity),
            group_ends: Vec::with_capacity(capacity),
        }
    }

    /// Ends a key's group. Records that came in `arrival_order` need sorting only by
    /// `sequence.field`.
    #[inline]
    pub(crate) fn close_group(&mut self, arrival_order: bool) {
        let start = self.group_ends.last().map_or(0, |&end| end as usize);
        let group = &mut self.records[start..];
        if group.len() > 1 && (!arrival_order || self.batches[0].has_sequence_fields()) {
            group.sort_unstable_by_key(|&(batch, row)| self.batches[batch].age(row));
        }
        self.group_ends.push(self.records.len() as u32);
    }

    pub(crate) fn groups(&self) -> impl Iterator<Item = &[Position]> {
        let mut start = 0;
        (self.group_ends.iter()).map(move |&end| {
            &self.records[std::mem::replace(&mut start, end) as usize..end as usize]
        })
    }
}

impl KeyGroups {
    /// For each key, where its records are stored; `None` for those not in a data file.
    pub fn origins(&self) -> Vec<Vec<Option<RecordOrigin>>> {
        match self {
            Self::Stretch(batch) => {
                (0..batch.records.num_rows()).map(|row| vec![batch.origin(row)]).collect()
            }
            Self::Interleaved(all) => {
                let origin = |&(batch, row): &Position| all.batches[batch].run_batch.origin(row);
                all.groups().map(|group| group.iter().map(origin).collect()).collect()
            }
        }
    }
}
