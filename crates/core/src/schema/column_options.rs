//! The options that name columns, in their keys or values, and so must follow them.

use super::TableSchema;
use crate::options::OptionMap;

/// Their values list columns.
const LISTS: &str = "
    bucket-key sequence.field rowkind.field record-level.time-field clustering.columns upsert-key
    partial-update.remove-record-on-sequence-group changelog-producer.row-deduplicate-ignore-fields";

/// An option, taken apart around the lists of columns in its key and its value.
struct Mentions<'a> {
    key_start: &'a str,
    in_key: Vec<&'a str>,
    key_end: &'a str,
    /// `None` if the value is no list of columns.
    in_value: Option<Vec<&'a str>>,
}

impl<'a> Mentions<'a> {
    fn of(key: &'a str, value: &'a str) -> Self {
        let rest = key
            .strip_prefix("fields.")
            .or_else(|| Some(key.strip_prefix("file-index.")?.split_once('.')?.1));
        let names = rest.and_then(|rest| rest.rsplit_once('.')).map_or("", |(names, _)| names);
        let (key_start, rest) = key.split_at(key.len() - rest.map_or(0, str::len));
        let is_list = LISTS.split_whitespace().any(|name| name == key)
            || key.ends_with(".sequence-group")
            || key.starts_with("file-index.") && rest == "columns";
        Self {
            key_start,
            in_key: names.split(',').filter(|name| !name.is_empty()).collect(),
            key_end: &rest[names.len()..],
            in_value: is_list.then(|| value.split(',').collect()),
        }
    }

    fn is_any(&self) -> bool {
        !self.in_key.is_empty() || self.in_value.is_some()
    }
}

/// An index on one key of a map lists it as `column[key]`.
fn column_of(entry: &str) -> &str {
    entry.split('[').next().unwrap_or_default().trim()
}

impl TableSchema {
    /// These columns, under `current` options as far as those do not name columns.
    #[doc(hidden)]
    #[must_use]
    pub fn under_options(&self, current: &OptionMap) -> Self {
        let names_columns = |(key, value): &(&String, &String)| Mentions::of(key, value).is_any();
        let options = current
            .iter()
            .filter(|option| !names_columns(option))
            .chain(self.options.iter().filter(names_columns));
        Self {
            options: options.map(|(key, value)| (key.clone(), value.clone())).collect(),
            ..self.clone()
        }
    }

    pub(super) fn rename_in_options(&mut self, from: &str, to: &str) {
        let rename = |entries: &[&str]| {
            let renamed = |entry: &&str| {
                if column_of(entry) == from { entry.replacen(from, to, 1) } else { (*entry).into() }
            };
            entries.iter().map(renamed).collect::<Vec<_>>().join(",")
        };
        let option = |(key, value): (&String, &String)| {
            let Mentions { key_start, in_key, key_end, in_value } = Mentions::of(key, value);
            let key = format!("{key_start}{}{key_end}", rename(&in_key));
            (key, in_value.map_or_else(|| value.clone(), |entries| rename(&entries)))
        };
        self.options = self.options.iter().map(option).collect();
    }

    /// Takes a column out of the options that do as well without it. The others still name it, and
    /// so stop a drop.
    pub(super) fn forget_in_options(&mut self, name: &str) {
        let option = |(key, value): (&String, &String)| {
            let mut mentions = Mentions::of(key, value);
            let is_group = key.ends_with(".sequence-group");
            if mentions.in_key == [name] && !is_group {
                return None;
            }
            let can_lose =
                is_group || key.starts_with("file-index.") || key.ends_with("ignore-fields");
            let Some(entries) = mentions.in_value.as_mut().filter(|_| can_lose) else {
                return Some((key.clone(), value.clone()));
            };
            entries.retain(|entry| column_of(entry) != name);
            (!entries.is_empty()).then(|| (key.clone(), entries.join(",")))
        };
        self.options = self.options.iter().filter_map(option).collect();
    }

    /// The options under which this column's values choose a bucket or order records.
    pub(super) fn options_ordered_by(&self, name: &str) -> impl Iterator<Item = &String> {
        let names_it = move |(key, value): &(&String, &String)| {
            let mentions = Mentions::of(key, value);
            let entries = match key.as_str() {
                "bucket-key" | "sequence.field" => mentions.in_value.unwrap_or_default(),
                _ if key.ends_with(".sequence-group") => mentions.in_key,
                _ => Vec::new(),
            };
            entries.iter().any(|entry| column_of(entry) == name)
        };
        self.options.iter().filter(names_it).map(|(key, _)| key)
    }
}
