//! Compares two sets of options: a table's with one run's, or with those of another schema.

use super::OptionMap;
use super::reader::OptionReader;
use super::registry::{self, Role, check_spelling, is_known};
use crate::{Error, Result, excerpt};

/// The stored options with one run's on top. Those that decide what is stored must not differ.
pub fn with_overrides(stored: &OptionMap, overrides: &OptionMap) -> Result<OptionMap> {
    let stored_reader = OptionReader::new(stored);
    let mut merged = stored.clone();
    for (key, value) in overrides {
        check_spelling(key)?;
        let key = registry::current_name(key);
        let stored_value = stored_reader.text(key);
        let (current, shown) = match registry::role_of(key) {
            Some(Role::Stored { default }) => (stored_value.or(default), stored_value.or(default)),
            // The message leaves out the value, which may be a catalog's credential.
            Some(Role::Iceberg) if stored_value != Some(value) => {
                return Err(Error::invalid_argument(format!(
                    "option '{}' cannot be set for one run; store it with `alluvium alter`",
                    key.escape_debug()
                )));
            }
            None => (stored_value, None),
            Some(_) => {
                merged.insert(key.to_owned(), value.clone());
                continue;
            }
        };
        if !current.is_some_and(|current| is_same_value(current, value)) {
            let state = match (shown, is_known(key)) {
                (Some(shown), _) => format!("is {} in this table", excerpt(shown)),
                (None, true) => "is not set in this table".to_owned(),
                (None, false) => "is not a Paimon option".to_owned(),
            };
            return Err(Error::invalid_argument(format!(
                "option '{}' {state}, so one run cannot set it to {}; leave it out",
                key.escape_debug(),
                excerpt(value)
            )));
        }
    }
    Ok(merged)
}

/// An option that decides what is stored, and differs between the two.
pub fn stored_difference<'a>(left: &'a OptionMap, right: &'a OptionMap) -> Option<&'a str> {
    let stored = left
        .keys()
        .chain(right.keys())
        .filter(|key| matches!(registry::role_of(key), Some(Role::Stored { .. })));
    stored.map(String::as_str).find(|key| effective_value(left, key) != effective_value(right, key))
}

/// Whether the option decides what a merge makes of stored records.
pub(crate) fn shapes_merges(key: &str) -> bool {
    let is_stored = matches!(registry::role_of(key), Some(Role::Stored { .. }));
    is_stored && (key.starts_with("fields.") || key.starts_with("sequence.field"))
}

/// Whether two keys are one option's names, old or new.
pub(crate) fn is_same_option(left: &str, right: &str) -> bool {
    registry::current_name(left) == registry::current_name(right)
}

/// An option's value, or else the default of one that decides what is stored.
pub(crate) fn effective_value<'a>(options: &'a OptionMap, key: &str) -> Option<&'a str> {
    let key = registry::current_name(key);
    OptionReader::new(options).text(key).or(match registry::role_of(key) {
        Some(Role::Stored { default }) => default,
        _ => None,
    })
}

/// Booleans and choices ignore letter case; column names and free text do not.
fn is_same_value(left: &str, right: &str) -> bool {
    const CHOICES: &str =
        "true false default mod hive ascending descending scan snapshot none input
                           lookup full-compaction deduplicate first-row partial-update aggregation";
    left == right
        || left.eq_ignore_ascii_case(right)
            && CHOICES.split_whitespace().any(|choice| choice.eq_ignore_ascii_case(left))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::tests::map;

    #[test]
    fn only_tuning_options_change_for_one_run() {
        let stored = map(&[("bucket", "2"), ("deduplicate.ignore-delete", "true")]);
        let same = map(&[("bucket", "2"), ("ignore-delete", "TRUE"), ("write-only", "true")]);
        assert_eq!(with_overrides(&stored, &same).unwrap()["write-only"], "true");
        for (key, value, expected) in [
            ("bucket", "3", "'bucket' is \"2\" in this table"),
            ("sequence.field", "s", "'sequence.field' is not set"),
            ("write-onyl", "true", "did you mean 'write-only'"),
            ("zzz", "1", "'zzz' is not a Paimon option"),
        ] {
            let error = with_overrides(&stored, &map(&[(key, value)])).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
