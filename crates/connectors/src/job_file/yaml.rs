//! A YAML document as a tree of texts, each with its line.

use std::collections::HashMap;

use alluvium_core::{Error, Result, excerpt};
use saphyr_parser::{Event, Parser, ScalarStyle};

const MAX_DEPTH: usize = 16;
/// Aliases of aliases could make a short file a huge tree.
const MAX_NODE_COUNT: usize = 1_000_000;

#[derive(Debug, Clone)]
pub(super) struct Node {
    pub line: usize,
    pub content: Content,
}

/// YAML's numbers and truth values are left as text, so that `no` and `1.10` stay as they are written.
#[derive(Debug, Clone)]
pub(super) enum Content {
    Null,
    Text(String),
    List(Vec<Node>),
    /// Each value has the line of its key.
    Map(Vec<(String, Node)>),
}

struct Loader<'t> {
    parser: Parser<'t, saphyr_parser::StrInput<'t>>,
    /// Each anchored node, with how many nodes it has.
    anchors: HashMap<usize, (Node, usize)>,
    node_count: usize,
}

pub(super) fn parse(text: &str) -> Result<Node> {
    let mut loader =
        Loader { parser: Parser::new_from_str(text), anchors: HashMap::new(), node_count: 0 };
    let mut root = None;
    loop {
        match loader.next()? {
            (Event::StreamEnd, line) => {
                return Ok(root.unwrap_or(Node { line, content: Content::Null }));
            }
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, line) => match (loader.node(event, line, 0)?, &root) {
                (Node { content: Content::Null, .. }, _) => {}
                (node, None) => root = Some(node),
                _ => return Err(at(line, "a job file has one document")),
            },
        }
    }
}

pub(super) fn at(line: usize, message: impl std::fmt::Display) -> Error {
    Error::invalid_argument(format!("line {line}: {message}"))
}

impl<'t> Loader<'t> {
    fn next(&mut self) -> Result<(Event<'t>, usize)> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, span.start.line())),
            Some(Err(error)) => {
                let hint =
                    "put a value in quotes if it starts with *, ` or ', or has a colon and a space";
                Err(at(
                    error.marker().line(),
                    format!("this is not YAML: {}; indent with spaces, and {hint}", error.info()),
                ))
            }
            None => Err(Error::invalid_argument("the file ends too early")),
        }
    }

    fn node(&mut self, event: Event, line: usize, depth: usize) -> Result<Node> {
        let first_count = self.node_count;
        self.node_count += 1;
        let (content, anchor) = match event {
            _ if depth > MAX_DEPTH || self.node_count > MAX_NODE_COUNT => {
                return Err(at(line, "the file is nested too deeply, or too large"));
            }
            Event::Scalar(text, ScalarStyle::Plain, anchor, _)
                if ["", "~", "null"].contains(&&*text) =>
            {
                (Content::Null, anchor)
            }
            Event::Scalar(text, _, anchor, _) => (Content::Text(text.into_owned()), anchor),
            Event::SequenceStart(anchor, _) => (self.list(depth)?, anchor),
            Event::MappingStart(anchor, _) => (self.map(depth)?, anchor),
            Event::Alias(anchor) => {
                let (node, count) = self
                    .anchors
                    .get(&anchor)
                    .ok_or_else(|| at(line, "the alias is its own part"))?;
                self.node_count += count;
                (node.content.clone(), 0)
            }
            _ => return Err(at(line, "a value is missing")),
        };
        let node = Node { line, content };
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), self.node_count - first_count));
        }
        Ok(node)
    }

    fn list(&mut self, depth: usize) -> Result<Content> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Content::List(items)),
                (event, line) => items.push(self.node(event, line, depth + 1)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Content> {
        let mut entries = indexmap::IndexMap::<String, Node>::new();
        loop {
            let (key, line) = match self.next()? {
                (Event::MappingEnd, _) => return Ok(Content::Map(entries.into_iter().collect())),
                (Event::Scalar(key, ..), line) => (key.into_owned(), line),
                (_, line) => return Err(at(line, "a key must be text")),
            };
            if let Some(first) = entries.get(&key) {
                return Err(at(
                    line,
                    format!("key {} is on line {} already", excerpt(&key), first.line),
                ));
            }
            let (event, _) = self.next()?;
            entries.insert(key, self.node(event, line, depth + 1)?);
        }
    }
}
