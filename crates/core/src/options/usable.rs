//! Opens a table in spite of stored options that do not parse, if no read depends on them.

use super::reader::OptionReader;
use super::registry::{Role, current_name, role_of};
use super::{Access, OptionMap, TableOptions, UpkeepOptions};
use crate::{Error, Result, TableSchema};

/// They decide what is stored, but only writers look at them.
const OF_WRITERS: &str = "
    rowkind.field ignore-update-before write.sequence-number-init-mode deletion-vectors.bitmap64
    dynamic-bucket.initial-buckets dynamic-bucket.max-buckets cross-partition-upsert.index-ttl
    changelog-producer.row-deduplicate changelog-producer.row-deduplicate-ignore-fields
    changelog-producer.ignore-delete changelog-producer.ignore-update-before";

/// Why some of a table's options were left at their defaults, and so what it cannot be used for.
#[derive(Debug, Default)]
pub struct OptionFaults {
    of_writes: Option<Error>,
    of_upkeep: Option<Error>,
}

impl OptionFaults {
    /// Fails if the access needs an option that did not parse.
    pub fn check(&self, access: Access, is_write_only: bool) -> Result<()> {
        let fault = match access {
            Access::Open | Access::Read => None,
            Access::Upkeep => self.of_upkeep.as_ref(),
            Access::Write if is_write_only => self.of_writes.as_ref(),
            Access::Write => self.of_writes.as_ref().or(self.of_upkeep.as_ref()),
        };
        let Some(fault) = fault else { return Ok(()) };
        let message = format!("{fault}; change the option with `alluvium alter`, or for one run");
        Err(Error::new(fault.kind(), message))
    }
}

impl TableOptions {
    /// Like [`Self::parse`], but a stored option that reads can do without is left out if it does
    /// not parse. `options` has the run's `overrides` in it, and those must all parse.
    pub fn parse_usable(
        schema: &TableSchema,
        options: &OptionMap,
        overrides: &OptionMap,
    ) -> Result<(Self, OptionFaults)> {
        if let Ok(parsed) = Self::parse(schema, options) {
            return Ok((parsed, OptionFaults::default()));
        }
        let is_overridden = |key: &str| overrides.keys().any(|own| current_name(own) == key);
        let (mut doubtful, mut usable): (OptionMap, OptionMap) =
            options.clone().into_iter().partition(|(key, _)| is_dispensable(key));
        // An option may parse only beside another, so those that fail get a second turn.
        for _ in 0..2 {
            doubtful.retain(|key, value| {
                usable.insert(key.clone(), value.clone());
                Self::parse(schema, &usable).is_err() && usable.pop().is_some()
            });
        }
        usable.extend(doubtful.into_iter().filter(|(key, _)| is_overridden(key)));
        let parsed = Self::parse(schema, &usable)?;
        let reader = OptionReader::new(options);
        let faults = OptionFaults {
            of_writes: Self::parse_beside(schema, &reader, parsed.upkeep.clone()).err(),
            of_upkeep: UpkeepOptions::parse(&reader).err(),
        };
        Ok((parsed, faults))
    }
}

fn is_dispensable(key: &str) -> bool {
    role_of(key) == Some(Role::Tuning) && key != "deletion-vectors.merge-on-read"
        || OF_WRITERS.split_whitespace().any(|name| name == key)
}
