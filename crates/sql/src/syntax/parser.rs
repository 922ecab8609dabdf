//! The state of parsing one statement, and what it does to the trees that DataFusion's parser reads.

use std::ops::ControlFlow;

use alluvium_core::{Error, Result};
use datafusion::sql::sqlparser::ast::{self, Expr, Query, TableFactor, VisitMut, VisitorMut};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::column_names::name_items;
use super::cursor::{Cursor, malformed};
use super::script::Source;
use super::spellings::respell;
use super::tokens::PlacedHints;
use super::{functions, windows};

/// A chain such as `a OR b OR c` nests once for each operator.
const MAX_EXPRESSION_DEPTH: usize = 2_000;

pub(super) struct StatementParser {
    pub cursor: Cursor,
    /// The hints that no table has taken yet.
    pub hints: PlacedHints,
    /// It reads an expression of a job file, and no statement.
    pub is_transform: bool,
    pub source: Source,
    expression_depth: usize,
}

impl StatementParser {
    pub(super) fn new(tokens: Vec<TokenWithSpan>, hints: PlacedHints) -> Self {
        Self {
            cursor: Cursor::new(tokens),
            hints,
            is_transform: false,
            source: Source::default(),
            expression_depth: 0,
        }
    }

    /// Has DataFusion's parser read a piece, and gives that its hints and its functions' meanings.
    pub(super) fn tree<T: VisitMut>(
        &mut self,
        parse: impl FnOnce(&mut Parser<'static>) -> Result<T, ParserError>,
    ) -> Result<T> {
        let mut tree = parse(&mut self.cursor.0).map_err(malformed)?;
        tree.visit(self).break_value().map_or(Ok(tree), Err)
    }

    pub(super) fn query(&mut self) -> Result<Box<Query>> {
        self.tree(Parser::parse_query)
    }

    /// The text is the same however the query is laid out, and in whichever case its keywords are.
    pub(super) fn query_with_text(&mut self) -> Result<(Box<Query>, String)> {
        let start = self.cursor.0.index();
        let query = self.query()?;
        let parser = &self.cursor.0;
        let spelled = |index| match &parser.token_at(index).token {
            Token::Word(word) if word.keyword != Keyword::NoKeyword => word.value.to_uppercase(),
            Token::Word(word) => word.value.clone(),
            other => other.to_string(),
        };
        Ok((query, Vec::from_iter((start..parser.index()).map(spelled)).join(" ")))
    }
}

impl VisitorMut for StatementParser {
    type Break = Error;

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        let TableFactor::Table { name, alias, with_hints, partitions, args: None, .. } = table
        else {
            return ControlFlow::Continue(());
        };
        if !with_hints.is_empty() || !partitions.is_empty() {
            return ControlFlow::Break(Error::unsupported(
                "WITH and PARTITION after a table's name are not supported",
            ));
        }
        let last = name.0.last().and_then(|part| part.as_ident());
        for identifier in last.into_iter().chain(alias.iter().map(|alias| &alias.name)) {
            with_hints.extend(self.hints.remove(&identifier.span.end).unwrap_or_default().encode());
        }
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        match windows::respell(table) {
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => ControlFlow::Break(error),
        }
    }

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Error> {
        if select.into.is_some() {
            let message = "SELECT INTO is not supported; use CREATE TABLE AS";
            return ControlFlow::Break(Error::unsupported(message));
        }
        name_items(select);
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Error> {
        self.expression_depth += 1;
        if self.expression_depth > MAX_EXPRESSION_DEPTH {
            return ControlFlow::Break(malformed(ParserError::RecursionLimitExceeded));
        }
        if !self.is_transform
            && let Err(error) = functions::keep_precision(expression)
        {
            return ControlFlow::Break(error);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Error> {
        self.expression_depth -= 1;
        let own = if self.is_transform {
            Ok(None)
        } else {
            functions::tell_casts_apart(expression).and_then(|()| functions::respell(expression))
        };
        let respelled = match own {
            Ok(None) => respell(expression),
            other => other,
        };
        match respelled {
            Ok(Some(respelled)) => *expression = respelled,
            Ok(None) => {}
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }
}
