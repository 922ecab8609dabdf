//! Changes to a table's stored options.

use super::TableSchema;
use crate::options::{
    self, Access, IcebergOptions, ORC_LEGACY_INSTANTS, OptionMap, TableOptions, check_support,
};
use crate::{Error, Field, Result};

/// Existing files were written under these. Java forbids changing them once there are any.
const FROZEN: &str = "
    merge-engine bucket-key bucket-function.type rowkind.field force-lookup type
    aggregation.remove-record-on-delete partial-update.remove-record-on-delete
    partial-update.remove-record-on-sequence-group dynamic-bucket.initial-buckets
    sequence.snapshot-ordering data-file.path-directory index-file-in-data-file-dir
    row-tracking.enabled data-evolution.enabled pk-clustering-override deletion-vectors.enabled";
/// Java allows changing these, and then cannot find the partitions' files.
const FROZEN_WITH_PARTITIONS: [&str; 2] = ["partition.default-name", "partition.legacy-name"];

/// What a table holds, which limits the changes to its options.
#[derive(Debug, Clone, Copy, Default)]
pub struct TableContent {
    /// Something has been committed.
    pub has_data: bool,
    /// Whether the table has ORC files, whose instants depend on an option.
    pub has_orc_files: bool,
    /// Some bucket is not what a full compaction leaves: one run above level 0, with no retraction.
    pub has_unmerged_records: bool,
    /// Some record deletes or retracts a row.
    pub has_retractions: bool,
}

impl TableSchema {
    /// `next`, which has any changed columns already, with some options set and others removed.
    pub(super) fn with_option_changes(
        &self,
        mut next: Self,
        set: &OptionMap,
        reset: &[String],
        content: TableContent,
    ) -> Result<Self> {
        let has_data = content.has_data;
        let unchanged = next.clone();
        for key in set.keys().chain(reset) {
            options::check_spelling(key)?;
            if ["primary-key", "partition"].contains(&key.as_str()) {
                return Err(Error::invalid_argument(format!(
                    "option '{key}' cannot be changed; copy the rows into a new table"
                )));
            }
            next.options.retain(|stored, _| !options::is_same_option(stored, key));
        }
        next.options.extend(set.clone());
        if !has_data {
            next.derive_bucket_key();
        }
        if !content.has_orc_files {
            next.free_orc_instants_of_time_zones();
        } else if options::effective_value(&self.options, ORC_LEGACY_INSTANTS)
            != options::effective_value(&next.options, ORC_LEGACY_INSTANTS)
        {
            return Err(Error::invalid_argument(format!(
                "option '{ORC_LEGACY_INSTANTS}' cannot change while the table has ORC files"
            )));
        }
        if has_data {
            let is_new = |field: &&Field| field.id > self.highest_field_id;
            let new_columns: Vec<_> =
                next.fields.iter().filter(is_new).map(|field| &field.name).collect();
            // No stored record has a value for an option about new columns to apply to.
            let mut of_old_columns = next.clone();
            for name in &new_columns {
                of_old_columns.forget_in_options(name);
            }
            for key in set.keys().chain(reset) {
                unchanged.check_change(&of_old_columns, key, content)?;
            }
        }
        // What was there already does not block the change: it may be the one that removes it.
        let mut switched_on = set.clone();
        switched_on
            .extend(next.options.get_key_value("write-only").map(|(k, v)| (k.clone(), v.clone())));
        for access in [Access::Read, Access::Write] {
            check_support(&switched_on, access)?;
        }
        let parsed = TableOptions::parse(&next, &next.options)?;
        if next.fields != self.fields || set.keys().chain(reset).any(|key| key.contains("file.")) {
            parsed.file.check_new(&next)?;
            parsed.changelog.file.check_new(&next)?;
        }
        IcebergOptions::check(&next, &parsed)?;
        if has_data {
            IcebergOptions::check_change(self, &next)?;
        }
        // With lookups a level holds whole values, and without them parts that add up.
        let flips_lookups = TableOptions::parse(self, &self.options)
            .is_ok_and(|old| old.merge.uses_lookups != parsed.merge.uses_lookups);
        if has_data && flips_lookups && !parsed.merge.is_last_write() {
            return Err(Error::invalid_argument(
                "with this merge engine or a 'sequence.field', option 'changelog-producer' cannot change to or from lookup once the table has data",
            ));
        }
        options::check_storable(&next)?;
        Ok(next)
    }

    fn check_change(&self, next: &Self, key: &str, content: TableContent) -> Result<()> {
        let [before, after] =
            [self, next].map(|schema| options::effective_value(&schema.options, key));
        let is = |value: Option<&str>, wanted: &str| {
            value.is_some_and(|v| v.trim().eq_ignore_ascii_case(wanted))
        };
        let is_named = |name: &str| options::is_same_option(name, key);
        // Under the other engines a stored retraction is an error, which this option cures.
        let revives_rows = is_named("ignore-delete")
            && content.has_retractions
            && !["first-row", "partial-update"]
                .iter()
                .any(|engine| is(options::effective_value(&self.options, "merge-engine"), engine));
        let reshapes = options::shapes_merges(key) || key == "changelog-producer";
        let rule = if before == after {
            return Ok(());
        } else if FROZEN.split_whitespace().any(is_named)
            || !self.partition_keys.is_empty() && FROZEN_WITH_PARTITIONS.into_iter().any(is_named)
        {
            "change"
        } else if is_named("bucket") && (is(before, "-1") || is(after, "-1")) {
            "change to or from -1"
        } else if (is_named("ignore-delete") || is_named("ignore-update-before"))
            && is(before, "true")
            && !is(after, "true")
        {
            "be switched off"
        } else if content.has_unmerged_records && reshapes || revives_rows {
            return Err(Error::invalid_argument(format!(
                "option '{}' would apply to rows that are written already; stop the writers and run \
                 ⟨a full compaction⟩ first",
                key.escape_debug()
            )));
        } else {
            return Ok(());
        };
        Err(Error::invalid_argument(format!(
            "option '{key}' cannot {rule} once the table has data; copy the rows into a new table"
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::TableContent;
    use crate::{Alteration, TableDefinition};

    #[test]
    fn what_files_depend_on_is_frozen_by_the_first_commit() {
        let definition = TableDefinition::from_columns([("k", "INT"), ("op", "STRING")]).unwrap();
        let definition = definition
            .primary_key(["k"])
            .option("bucket", "2")
            .option("deduplicate.ignore-delete", "true");
        let schema = definition.into_schema(0).unwrap();
        let files = TableContent { has_data: true, ..TableContent::default() };
        for (key, value, is_allowed_later) in [
            ("bucket", "4", true),
            ("bucket", "-1", false),
            ("rowkind.field", "op", false),
            ("ignore-delete", "false", false),
            ("bucket-function.type", "default", true),
        ] {
            let alter =
                |content| schema.altered(&Alteration::default().set(key, value), content, 0);
            assert_eq!(alter(TableContent::default()).unwrap().options[key], value);
            assert_eq!(alter(files).is_ok(), is_allowed_later, "{key}");
        }
        assert!(schema.altered(&Alteration::default().reset("bucket"), files, 0).is_err());
    }
}
