//! Cuts text into statements.

use std::sync::Arc;

use alluvium_core::{Error, Result};
use datafusion::sql::sqlparser::ast::{Expr, Query, SelectItem};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::cursor::is_word;
use super::tokens::is_blank;
use super::{Command, statement};

/// The statements of a text, in order. One that is malformed fails only when it is run.
#[derive(Debug)]
pub struct Script {
    tokens: std::vec::IntoIter<TokenWithSpan>,
    text: Arc<str>,
    /// What stopped the tokenizer, and on which line.
    failure: Option<(Error, u64)>,
}

/// One statement of a [`Script`].
#[derive(Debug, Clone)]
pub struct Statement {
    line: u64,
    tokens: Result<Vec<TokenWithSpan>>,
    script: Arc<str>,
}

/// A statement as it was typed.
#[derive(Debug, Default)]
pub(super) struct Source {
    script: Arc<str>,
    /// That of its last token.
    end: Option<Location>,
}

impl Source {
    /// Without an `end`, up to that of the statement.
    pub(super) fn between(&self, start: Location, end: Option<Location>) -> &str {
        let [start, end] = [Some(start), end.or(self.end)].map(|own| self.offset(own?));
        self.script.get(start.unwrap_or(0)..end.unwrap_or(self.script.len())).unwrap_or_default()
    }

    /// `None` at the end of the script.
    fn offset(&self, place: Location) -> Option<usize> {
        let lines = self.script.split_inclusive('\n').take(place.line.checked_sub(1)? as usize);
        let line_start: usize = lines.map(str::len).sum();
        let mut characters = self.script[line_start..].char_indices();
        Some(line_start + characters.nth(place.column.checked_sub(1)? as usize)?.0)
    }
}

impl Script {
    /// Statements are separated by semicolons.
    pub fn new(text: &str) -> Self {
        // The tokenizer ends a comment only at a line feed.
        let text = text.trim_start_matches('\u{feff}');
        let text = if text.contains('\n') { text.into() } else { text.replace('\r', "\n") };
        let mut tokens = Vec::new();
        let failure = Tokenizer::new(&GenericDialect, &text)
            .tokenize_with_location_into_buf(&mut tokens)
            .err()
            .map(|error| {
                let line = error.location.line;
                (Error::invalid_argument(error), line)
            });
        Self { tokens: tokens.into_iter(), text: text.into(), failure }
    }

    /// Whether the text ends with a semicolon, or has nothing but comments.
    pub fn is_complete(&self) -> bool {
        let last = self.tokens.as_slice().iter().rfind(|token| !is_blank(token));
        match &self.failure {
            Some((error, _)) => {
                !["Unterminated", "EOF"].iter().any(|word| error.to_string().contains(word))
            }
            None => {
                let statements =
                    Self { tokens: self.tokens.clone(), text: self.text.clone(), failure: None };
                let is_open = |own: Statement| own.tokens.is_ok_and(|own| is_open_set(&own));
                last.is_none_or(|last| last.token == Token::SemiColon)
                    && !statements.last().is_some_and(is_open)
            }
        }
    }
}

impl Iterator for Script {
    type Item = Statement;

    fn next(&mut self) -> Option<Statement> {
        let mut tokens: Vec<TokenWithSpan> = Vec::new();
        let mut is_ended = false;
        for token in self.tokens.by_ref() {
            is_ended =
                token.token == Token::SemiColon && !tokens.is_empty() && !is_open_set(&tokens);
            if is_ended {
                break;
            }
            if !tokens.is_empty() || !is_blank(&token) && token.token != Token::SemiColon {
                tokens.push(token);
            }
        }
        let line = tokens.first().map(|first| first.span.start.line);
        let script = self.text.clone();
        match self.failure.take_if(|_| !is_ended) {
            Some((error, at)) => {
                Some(Statement { line: line.unwrap_or(at), tokens: Err(error), script })
            }
            None => Some(Statement { line: line?, tokens: Ok(tokens), script }),
        }
    }
}

/// Whether the tokens start a STATEMENT SET and lack its END, so that a semicolon does not end them.
fn is_open_set(tokens: &[TokenWithSpan]) -> bool {
    let words = tokens.iter().filter(|own| !is_blank(own)).map(|own| &own.token);
    let starts =
        words.clone().skip(1).zip(["STATEMENT", "SET"]).filter(|(own, word)| is_word(own, word));
    let mut last = words.rev();
    let is_ended = last.next().is_some_and(|own| is_word(own, "END"))
        && last.next().is_some_and(|own| *own == Token::SemiColon || is_word(own, "BEGIN"));
    starts.count() == 2 && !is_ended
}

impl Statement {
    /// The line on which it starts, counted from 1.
    pub fn line(&self) -> u64 {
        self.line
    }

    pub(crate) fn parse(self) -> Result<Command> {
        let tokens = self.tokens?;
        let end = tokens.iter().rfind(|own| !is_blank(own)).map(|own| own.span.end);
        statement::parse(tokens, Source { script: self.script, end })
    }
}

/// Reads a query that a catalog has stored.
pub(crate) fn stored_query(text: &str) -> Result<Box<Query>> {
    let mut statements = Script::new(text);
    match (statements.next().map(Statement::parse).transpose()?, statements.next()) {
        (Some(Command::Query(query)), None) => Ok(query),
        _ => Err(Error::invalid_argument("its text is not one query")),
    }
}

/// Reads an expression that a table has stored.
pub(super) fn stored_expression(text: &str) -> Result<Expr> {
    let query = stored_query(&format!("SELECT ({text}\n) AS value"))?;
    match query.body.as_select().map(|own| &own.projection[..]) {
        Some([SelectItem::ExprWithAlias { expr: Expr::Nested(value), .. }]) => Ok(*value.clone()),
        _ => Err(Error::invalid_argument("its text is not one expression")),
    }
}
