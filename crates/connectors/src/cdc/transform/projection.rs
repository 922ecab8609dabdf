//! The list of a transform's columns, as after `SELECT`.

use std::sync::LazyLock;

use alluvium_core::cast::loose_name;
use alluvium_core::{Error, Result, excerpt};
use regex::Regex;

const NAME: &str = r"(?:`((?:[^`]|``)+)`|([\p{L}_][\p{L}\p{N}_$]*))";
static PLAIN: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^{NAME}$")));
static ALIASED: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"(?is)^(.+?)\s+AS\s+{NAME}$")));
/// These look like columns.
const CONSTANTS: [&str; 8] = [
    "null",
    "true",
    "false",
    "localtime",
    "localtimestamp",
    "current_time",
    "current_date",
    "current_timestamp",
];

#[derive(Debug, PartialEq)]
pub(super) enum Written<'t> {
    AllColumns,
    Column { source: String, name: String },
    Expression { text: &'t str, name: String },
}

pub(super) fn parse(text: &str) -> Result<Vec<Written<'_>>> {
    let items = split(text)?.into_iter().map(item).collect::<Result<Vec<_>>>()?;
    let mut names = Vec::new();
    for item in &items {
        let name = match item {
            Written::AllColumns => "*",
            Written::Column { name, .. } | Written::Expression { name, .. } => name,
        };
        if names.contains(&loose_name(name)) {
            return Err(Error::invalid_argument(format!("column {} is repeated", excerpt(name))));
        }
        names.push(loose_name(name));
    }
    Ok(items)
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Cuts at the commas that are outside quotes and brackets.
fn split(text: &str) -> Result<Vec<&str>> {
    let mut items = Vec::new();
    let mut start = 0;
    let mut depth = 0;
    let mut quote = None;
    for (index, character) in text.char_indices() {
        match (quote, character) {
            (Some(open), _) => quote = (open != character).then_some(open),
            (None, '\'' | '`' | '"') => quote = Some(character),
            (None, '(' | '[') => depth += 1,
            (None, ')' | ']') => depth -= 1,
            (None, ',') if depth == 0 => {
                items.push(text[start..index].trim());
                start = index + 1;
            }
            _ => {}
        }
    }
    items.push(text[start..].trim());
    if depth != 0 || quote.is_some() {
        return Err(Error::invalid_argument("a quote or a bracket is not closed"));
    }
    if items.contains(&"") {
        return Err(Error::invalid_argument("a column is missing beside a comma"));
    }
    Ok(items)
}

fn item(text: &str) -> Result<Written<'_>> {
    if text == "*" || text == r"\*" {
        return Ok(Written::AllColumns);
    }
    if let Some(name) = column(text) {
        return Ok(Written::Column { source: name.clone(), name });
    }
    let Some(parts) = ALIASED.captures(text) else {
        return Err(Error::invalid_argument(format!(
            "{} needs a name; write AS and the name after it",
            excerpt(text)
        )));
    };
    let name = unquoted(parts.get(2), parts.get(3));
    let text = parts.get(1).map_or("", |own| own.as_str());
    Ok(match column(text) {
        Some(source) => Written::Column { source, name },
        None => Written::Expression { text, name },
    })
}

fn column(text: &str) -> Option<String> {
    let parts = PLAIN.captures(text).filter(|_| !CONSTANTS.contains(&&*text.to_lowercase()))?;
    Some(unquoted(parts.get(1), parts.get(2)))
}

fn unquoted(quoted: Option<regex::Match>, bare: Option<regex::Match>) -> String {
    quoted.or(bare).map_or("", |own| own.as_str()).replace("``", "`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_and_aliases_count_only_at_the_top() {
        let items =
            parse(r"\*, a as `b, c`, CAST(x AS DECIMAL(9, 2)) AS y, ', AS z' AS w").unwrap();
        let expected = [
            Written::AllColumns,
            Written::Column { source: "a".into(), name: "b, c".into() },
            Written::Expression { text: "CAST(x AS DECIMAL(9, 2))", name: "y".into() },
            Written::Expression { text: "', AS z'", name: "w".into() },
        ];
        assert_eq!(items, expected);
        for wrong in ["a + 1", "CAST(a AS INT)", "a, A", "a,", "f(a AS b", "localtime"] {
            parse(wrong).unwrap_err();
        }
    }
}
