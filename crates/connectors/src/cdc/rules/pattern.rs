//! Flink CDC's patterns of table names.

use alluvium_core::{Error, Result, excerpt};
use regex::{Captures, Regex, RegexBuilder};

/// Regular expressions with commas between them. A `.` separates the names of database, schema and table,
/// and `\.` is any character. Letter case does not count.
#[derive(Debug, Clone)]
pub(crate) struct TablePattern(Regex);

impl TablePattern {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let mut expression = String::new();
        let mut brace_depth = 0;
        let mut characters = text.chars().filter(|own| !own.is_whitespace());
        while let Some(character) = characters.next() {
            match character {
                '\\' => match characters.next() {
                    Some(own @ ('.' | ',')) => expression.push(own),
                    other => expression.extend(['\\'].into_iter().chain(other)),
                },
                '.' => expression.push_str(r"\."),
                ',' if brace_depth == 0 => expression.push('|'),
                other => {
                    brace_depth += i32::from(other == '{') - i32::from(other == '}');
                    expression.push(other);
                }
            }
        }
        // It would repeat the dot between two names, and match no table.
        if text.replace(r"\.", "_").contains(".*") || text.trim_start().starts_with('*') {
            return Err(Error::invalid_argument(format!(
                r"in {}, write \.* for any name, as in shop.\.*; a plain . separates names",
                excerpt(text)
            )));
        }
        let regex =
            RegexBuilder::new(&format!("^(?:{expression})$")).case_insensitive(true).build();
        regex.map(Self).map_err(|error| {
            let cause = error.to_string();
            let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Error::invalid_argument(format!("{} is no pattern of tables: {cause}", excerpt(text)))
        })
    }

    pub(crate) fn matches(&self, dotted_name: &str) -> bool {
        self.0.is_match(dotted_name)
    }

    pub(super) fn captures<'n>(&self, dotted_name: &'n str) -> Option<Captures<'n>> {
        self.0.captures(dotted_name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dot_parts_names_and_an_escaped_one_is_any_character() {
        let matches = |pattern, name| TablePattern::parse(pattern).unwrap().matches(name);
        assert!(matches(r"shop.\.*", "shop.orders") && matches(r"shop.\.*", "SHOP.public.t"));
        assert!(!matches(r"shop.\.*", "shops.orders") && !matches("shop.t", "shop.t2"));
        assert!(
            matches(r"a.b, db_\d{1,2}.t", "db_12.t") && !matches(r"a.b, db_\d{1,2}.t", "db_123.t")
        );
        for wrong in ["shop.*", "*.t", "shop.(a"] {
            TablePattern::parse(wrong).unwrap_err();
        }
    }
}
