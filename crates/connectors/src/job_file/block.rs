//! One mapping of a job file, whose keys are known beforehand.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use alluvium_core::{Error, Result, excerpt};

use super::secrets::substituted;
use super::yaml::{Content, Node, at};
use crate::suggestion::nearest;

#[derive(Clone, Copy)]
pub(super) struct Block<'n> {
    name: &'static str,
    line: usize,
    entries: &'n [(String, Node)],
    /// Relative paths start here.
    pub directory: &'n Path,
}

/// The value of one key.
#[derive(Clone, Copy)]
pub(super) struct Entry<'n> {
    key: &'n str,
    node: &'n Node,
    directory: &'n Path,
}

impl<'n> Block<'n> {
    pub(super) fn new(name: &'static str, node: &'n Node, directory: &'n Path) -> Result<Self> {
        let entries = match &node.content {
            Content::Map(entries) => &entries[..],
            Content::Null => &[],
            _ => {
                return Err(at(
                    node.line,
                    format!("{name} must have lines of the form `key: value`"),
                ));
            }
        };
        Ok(Self { name, line: node.line, entries, directory })
    }

    /// Each list has spaces between its keys. One that ends with a dot stands for all that start so.
    pub(super) fn check_keys(self, lists: &[&str]) -> Result<Self> {
        let known = || lists.iter().flat_map(|list| list.split_whitespace());
        for (key, node) in self.entries {
            if known().any(|own| own == key || own.ends_with('.') && key.starts_with(own)) {
                continue;
            }
            // A prefix is compared with as many parts of the key as it has.
            let is_near = |prefix: &&str| {
                let start = key.split_inclusive('.').take(prefix.matches('.').count());
                prefix.ends_with('.') && nearest(&String::from_iter(start), [*prefix]).is_some()
            };
            let hint = match nearest(key, known()).or_else(|| known().find(is_near)) {
                Some(own) => format!("did you mean `{own}`?"),
                None => format!("it takes {}", Vec::from_iter(known()).join(", ")),
            };
            return Err(at(
                node.line,
                format!("{} has no key {}; {hint}", self.name, excerpt(key)),
            ));
        }
        Ok(self)
    }

    /// A key without a value counts as absent.
    pub(super) fn get(self, key: &str) -> Option<Entry<'n>> {
        self.all().find(|entry| entry.key == key)
    }

    pub(super) fn require(self, key: &str) -> Result<Entry<'n>> {
        self.get(key).ok_or_else(|| at(self.line, format!("{} needs the key `{key}`", self.name)))
    }

    pub(super) fn text(self, key: &str) -> Result<Option<String>> {
        self.get(key).map(Entry::text).transpose()
    }

    pub(super) fn parsed<T: FromStr<Err = Error>>(self, key: &str) -> Result<Option<T>> {
        self.read(key, str::parse)
    }

    pub(super) fn read<T>(self, key: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(|entry| entry.read(parse)).transpose()
    }

    pub(super) fn flag(self, key: &str) -> Result<Option<bool>> {
        self.choice(key, &[("true", true), ("false", false)])
    }

    pub(super) fn number<T: FromStr>(self, key: &str) -> Result<Option<T>> {
        self.read(key, |text| {
            text.parse().map_err(|_| Error::invalid_argument("expected a whole number"))
        })
    }

    /// Letter case does not count.
    pub(super) fn choice<T: Copy>(self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        self.read(key, |text| {
            let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
            found.map(|(_, value)| *value).ok_or_else(|| {
                let names = Vec::from_iter(choices.iter().map(|(name, _)| *name));
                Error::invalid_argument(format!("expected {}", names.join(" or ")))
            })
        })
    }

    pub(super) fn names(self, key: &str) -> Result<Option<Vec<String>>> {
        self.get(key).map(Entry::names).transpose()
    }

    pub(super) fn path(self, key: &str) -> Result<Option<PathBuf>> {
        Ok(self.text(key)?.map(|text| self.directory.join(text)))
    }

    /// The keys that start with a prefix, without it.
    pub(super) fn under(self, prefix: &'n str) -> impl Iterator<Item = (&'n str, Entry<'n>)> {
        self.all().filter_map(move |entry| Some((entry.key.strip_prefix(prefix)?, entry)))
    }

    fn all(self) -> impl Iterator<Item = Entry<'n>> {
        let given = self.entries.iter().filter(|(_, node)| !matches!(node.content, Content::Null));
        given.map(move |(key, node)| Entry { key, node, directory: self.directory })
    }
}

impl<'n> Entry<'n> {
    /// Says which line and key an error is about.
    pub(super) fn placed(self, error: Error) -> Error {
        at(self.node.line, format!("`{}`: {error}", self.key.escape_debug()))
    }

    pub(super) fn refuse<T>(self, message: &str) -> Result<T> {
        Err(self.placed(Error::invalid_argument(message)))
    }

    /// As it is written, without any secret put in.
    pub(super) fn literal(self) -> Result<&'n str> {
        match &self.node.content {
            Content::Text(text) => Ok(text),
            _ => self.refuse("expected one value"),
        }
    }

    pub(super) fn text(self) -> Result<String> {
        substituted(self.literal()?, self.directory).map_err(|error| self.placed(error))
    }

    pub(super) fn read<T>(self, parse: impl Fn(&str) -> Result<T>) -> Result<T> {
        parse(self.text()?.trim()).map_err(|error| self.placed(error))
    }

    /// One text, or a list of them.
    pub(super) fn texts(self) -> Result<Vec<String>> {
        match &self.node.content {
            Content::List(items) => items.iter().map(|node| Self { node, ..self }.text()).collect(),
            _ => Ok(vec![self.text()?]),
        }
    }

    /// A list, or names with commas between them.
    pub(super) fn names(self) -> Result<Vec<String>> {
        let texts = self.texts()?;
        let names =
            texts.iter().flat_map(|text| text.split(',')).map(|name| name.trim().trim_matches('`'));
        Ok(names.filter(|name| !name.is_empty()).map(str::to_owned).collect())
    }

    /// A mapping, a list of `KEY=VALUE`, or one text that has those with a delimiter between them.
    pub(super) fn pairs(self, delimiter: Option<&str>) -> Result<Vec<(String, String)>> {
        if let Content::Map(entries) = &self.node.content {
            let pair = |(key, node): &'n (String, Node)| {
                Ok((key.clone(), Self { key, node, ..self }.text()?))
            };
            return entries.iter().map(pair).collect();
        }
        let mut pairs = Vec::new();
        for text in self.texts()? {
            let parts = delimiter.map_or(vec![&*text], |delimiter| text.split(delimiter).collect());
            for part in parts.into_iter().filter(|part| !part.trim().is_empty()) {
                // The text may be a secret, so it is not shown.
                let Some((key, value)) = part.split_once('=') else {
                    return self.refuse("expected KEY=VALUE, or lines of `key: value` below it");
                };
                pairs.push((key.trim().to_owned(), value.trim().to_owned()));
            }
        }
        Ok(pairs)
    }

    pub(super) fn block(self, name: &'static str) -> Result<Block<'n>> {
        Block::new(name, self.node, self.directory)
    }

    pub(super) fn blocks(self, name: &'static str) -> Result<Vec<Block<'n>>> {
        match &self.node.content {
            Content::List(items) => {
                items.iter().map(|node| Block::new(name, node, self.directory)).collect()
            }
            _ => self.refuse("expected a list; start each of its rules with `- `"),
        }
    }
}
