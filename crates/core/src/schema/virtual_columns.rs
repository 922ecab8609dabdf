//! The columns that only Flink's SQL has, which a table keeps among its options.
//!
//! `schema.2.name` and `schema.2.expr` say that the third column is computed. The stored columns fill
//! the other positions.

use crate::options::OptionMap;
use crate::{Error, Field, Result, TableSchema, excerpt};

const PREFIX: &str = "schema.";

/// The position and the last part of a key such as `schema.2.name`.
fn split(key: &str) -> Option<(usize, &str)> {
    let (position, part) = key.strip_prefix(PREFIX)?.split_once('.')?;
    Some((position.parse().ok()?, part))
}

impl TableSchema {
    /// The position and the name of each column that is not stored, in order.
    #[doc(hidden)]
    pub fn virtual_columns(&self) -> Vec<(usize, &str)> {
        let named = self.options.iter().filter_map(|(key, name)| {
            let (position, part) = split(key)?;
            let is_defined = ["expr", "metadata"]
                .iter()
                .any(|own| self.options.contains_key(&format!("{PREFIX}{position}.{own}")));
            (part == "name" && is_defined).then_some((position, name.as_str()))
        });
        let mut all = Vec::from_iter(named);
        all.sort_unstable();
        all
    }

    /// Keeps the virtual columns in their places among the stored ones, as Flink fails on a gap.
    pub(super) fn keep_virtual_columns(&mut self, earlier: &Self) -> Result<()> {
        let has = |schema: &Self, name: &str| schema.fields.iter().any(|own| own.name == name);
        let is_taken = |own: &&(usize, &str)| has(self, own.1) && !has(earlier, own.1);
        if let Some((_, name)) = self.virtual_columns().iter().find(is_taken) {
            let message = format!("the table has a computed column {} already", excerpt(name));
            return Err(Error::invalid_argument(message));
        }
        let is_gone =
            |old: &&Field| self.field_by_id(old.id).is_none_or(|own| own.name != old.name);
        for field in earlier.fields.iter().filter(is_gone) {
            let uses_it = |(key, text): &(&String, &String)| {
                let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
                key.starts_with(PREFIX)
                    && (key.ends_with(".expr") || key.ends_with(".rowtime"))
                    && (words.any(|own| own == field.name)
                        || text.contains(&format!("`{}`", field.name)))
            };
            if let Some((key, _)) = self.options.iter().find(uses_it) {
                return Err(Error::invalid_argument(format!(
                    "column {} is used by a computed column or a watermark; first change option '{}'",
                    excerpt(&field.name),
                    key.escape_debug()
                )));
            }
        }
        let virtuals = earlier.virtual_columns();
        let moved = |position: usize| {
            let virtual_count = virtuals.iter().filter(|own| own.0 < position).count();
            let before = earlier.fields.iter().take(position.saturating_sub(virtual_count));
            position - before.filter(|own| self.field_by_id(own.id).is_none()).count()
        };
        let renumbered = self.options.iter().map(|(key, value)| match split(key) {
            Some((position, part)) if virtuals.iter().any(|own| own.0 == position) => {
                (format!("{PREFIX}{}.{part}", moved(position)), value.clone())
            }
            _ => (key.clone(), value.clone()),
        });
        self.options = OptionMap::from_iter(renumbered);
        Ok(())
    }
}
