//! The grammar of statements, apart from those that define things.

use alluvium_core::{Error, Result};
use datafusion::sql::sqlparser::ast::{self, Expr};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::cursor::{Cursor, is_word};
use super::parser::StatementParser;
use super::script::Source;
use super::{Command, Explain, Insert, Pattern, RowLevelStatement, Show, tokens};

const QUERY_WORDS: [&str; 5] = ["SELECT", "WITH", "VALUES", "FROM", "TABLE"];

pub(super) fn parse(tokens: Vec<TokenWithSpan>, source: Source) -> Result<Command> {
    let (tokens, hints) = tokens::prepare(tokens)?;
    let mut parser = StatementParser::new(tokens, hints);
    parser.source = source;
    let command = parser.command()?;
    if !parser.cursor.is_at_end() {
        return Err(parser.cursor.unexpected("the end of the statement"));
    }
    match parser.hints.first_key_value() {
        Some((place, _)) => Err(Error::invalid_argument(format!(
            "the OPTIONS hint or AS OF{place} must follow the name of a table that is read or written"
        ))),
        None => Ok(command),
    }
}

impl StatementParser {
    fn command(&mut self) -> Result<Command> {
        if let Some(definition) = self.definition()? {
            return Ok(Command::Define(definition));
        }
        if self.sees_query(0) || *self.cursor.token(0) == Token::LParen {
            return Ok(Command::Query(self.query()?));
        }
        let cursor = &mut self.cursor;
        Ok(match () {
            () if cursor.takes("EXPLAIN") => self.explain()?,
            () if cursor.takes("INSERT") => Command::Inserts(vec![self.insert()?]),
            () if cursor.takes("UPDATE") => Command::RowLevel(self.update()?.into()),
            () if cursor.takes("DELETE FROM") => {
                let table = self.tree(Parser::parse_table_factor)?;
                Command::RowLevel(
                    RowLevelStatement::Delete { table, condition: self.condition("DELETE")? }
                        .into(),
                )
            }
            () if cursor.sees("MERGE") => {
                let keyword = cursor.0.next_token();
                Command::RowLevel(
                    RowLevelStatement::Merge(
                        self.tree(|parser| parser.parse_merge(keyword))?.into(),
                    )
                    .into(),
                )
            }
            () if cursor.takes("SHOW") => Command::Show(self.show()?),
            () if cursor.takes("DESCRIBE") || cursor.takes("DESC") => {
                Command::Show(Show::Columns(cursor.name()?))
            }
            () if cursor.takes("CALL") => self.call()?,
            () if cursor.takes("USE CATALOG") => Command::UseCatalog(cursor.identifier()?),
            () if cursor.takes("USE") => Command::UseDatabase(cursor.name()?),
            () if cursor.takes("SET") => self.set()?,
            () if cursor.takes("RESET") => {
                Command::Reset((!self.cursor.is_at_end()).then(|| self.setting()).transpose()?)
            }
            () if cursor.takes("EXECUTE STATEMENT SET BEGIN")
                || cursor.takes("BEGIN STATEMENT SET") =>
            {
                Command::Inserts(self.statement_set()?)
            }
            () if cursor.takes("EXECUTE INSERT") => Command::Inserts(vec![self.insert()?]),
            () => return Err(cursor.unsupported("the statement")),
        })
    }

    fn statement_set(&mut self) -> Result<Vec<Insert>> {
        let mut inserts = Vec::new();
        loop {
            while self.cursor.takes_symbol(&Token::SemiColon) {}
            if self.cursor.takes("END") {
                return Ok(inserts);
            }
            if !self.cursor.takes("INSERT") {
                return Err(self.cursor.unexpected("INSERT or the END of the STATEMENT SET"));
            }
            inserts.push(self.insert()?);
        }
    }

    fn sees_query(&self, offset: usize) -> bool {
        QUERY_WORDS.iter().any(|word| is_word(self.cursor.token(offset), word))
    }

    fn explain(&mut self) -> Result<Command> {
        let cursor = &mut self.cursor;
        let analyze = cursor.takes("ANALYZE");
        let verbose = cursor.takes("VERBOSE");
        let _ = cursor.takes("PLAN FOR");
        let insert =
            (!analyze && self.cursor.takes("INSERT")).then(|| self.insert()).transpose()?;
        let query = match () {
            () if let Some(insert) = &insert => insert.query.clone(),
            () if self.sees_query(0) || *self.cursor.token(0) == Token::LParen => self.query()?,
            () => {
                return Err(self.cursor.unsupported(if analyze {
                    "EXPLAIN ANALYZE"
                } else {
                    "EXPLAIN"
                }));
            }
        };
        let statement = Box::new(ast::Statement::Explain {
            describe_alias: ast::DescribeAlias::Explain,
            analyze,
            verbose,
            query_plan: false,
            estimate: false,
            statement: ast::Statement::Query(query.clone()).into(),
            format: None,
            options: None,
        });
        Ok(Command::Explain(Explain { statement, query: (!analyze).then_some(query), insert }))
    }

    fn insert(&mut self) -> Result<Insert> {
        let cursor = &mut self.cursor;
        let is_overwrite = cursor.takes("OVERWRITE");
        if !is_overwrite {
            cursor.expect("INTO")?;
        }
        cursor.takes("TABLE");
        let table = cursor.name()?;
        let name_end = cursor.0.get_current_token().span.end;
        let hints = self.hints.remove(&name_end).unwrap_or_default();
        if hints.as_of.is_some() {
            return Err(Error::invalid_argument("an earlier state of a table cannot be written"));
        }
        let mut partition = Vec::new();
        let mut columns = None;
        loop {
            let starts_query = self.sees_query(1) || *self.cursor.token(1) == Token::LParen;
            if partition.is_empty() && self.cursor.takes("PARTITION") {
                partition = self.cursor.partition()?;
            } else if columns.is_none() && *self.cursor.token(0) == Token::LParen && !starts_query {
                columns = Some(self.cursor.list(Cursor::identifier)?);
            } else {
                let (query, text) = self.query_with_text()?;
                return Ok(Insert {
                    table,
                    options: hints.options,
                    is_overwrite,
                    partition,
                    columns,
                    query,
                    text,
                });
            }
        }
    }

    fn update(&mut self) -> Result<RowLevelStatement> {
        let table = self.tree(Parser::parse_table_factor)?;
        let mut assignments = Vec::new();
        self.cursor.expect("SET")?;
        while assignments.is_empty() || self.cursor.takes_symbol(&Token::Comma) {
            let column = self.cursor.name()?;
            self.cursor.expect_symbol(&Token::Eq)?;
            assignments.push((column, self.tree(Parser::parse_expr)?));
        }
        Ok(RowLevelStatement::Update { table, assignments, condition: self.condition("UPDATE")? })
    }

    fn condition(&mut self, statement: &str) -> Result<Option<Expr>> {
        let condition =
            self.cursor.takes("WHERE").then(|| self.tree(Parser::parse_expr)).transpose()?;
        match self.cursor.token(0) {
            Token::Word(_) => Err(self.cursor.unsupported(&format!("{statement} with"))),
            _ => Ok(condition),
        }
    }

    fn show(&mut self) -> Result<Show> {
        let cursor = &mut self.cursor;
        let has_parent = |cursor: &mut Cursor| cursor.takes("FROM") || cursor.takes("IN");
        let pattern = |cursor: &mut Cursor| {
            let is_negated = cursor.takes("NOT LIKE");
            let has_pattern = is_negated || cursor.takes("LIKE");
            has_pattern.then(|| cursor.text().map(|text| Pattern { text, is_negated })).transpose()
        };
        let only_views = cursor.takes("VIEWS");
        Ok(match () {
            () if only_views || cursor.takes("TABLES") => {
                let database = has_parent(cursor).then(|| cursor.name()).transpose()?;
                Show::Tables { database, pattern: pattern(cursor)?, only_views }
            }
            () if cursor.takes("DATABASES") => {
                let catalog = has_parent(cursor).then(|| cursor.identifier()).transpose()?;
                Show::Databases { catalog, pattern: pattern(cursor)? }
            }
            () if cursor.takes("CATALOGS") => Show::Catalogs,
            () if cursor.takes("CURRENT CATALOG") => Show::CurrentCatalog,
            () if cursor.takes("CURRENT DATABASE") => Show::CurrentDatabase,
            () if cursor.takes("COLUMNS FROM") || cursor.takes("COLUMNS IN") => {
                Show::Columns(cursor.name()?)
            }
            () if cursor.takes("CREATE TABLE") => Show::CreateTable(cursor.name()?),
            () if cursor.takes("CREATE VIEW") => Show::CreateView(cursor.name()?),
            () if cursor.takes("PARTITIONS") => {
                let table = cursor.name()?;
                Show::Partitions(
                    table,
                    if cursor.takes("PARTITION") { cursor.partition()? } else { Vec::new() },
                )
            }
            () if cursor.takes("PROCEDURES") => {
                has_parent(cursor).then(|| cursor.name()).transpose()?;
                Show::Procedures
            }
            () if cursor.takes("CREATE") => return Err(cursor.unsupported("SHOW CREATE")),
            () => return Err(cursor.unsupported("SHOW")),
        })
    }

    fn call(&mut self) -> Result<Command> {
        let procedure = self.cursor.name()?;
        let arguments = self.cursor.list(|cursor| {
            let name =
                (*cursor.token(1) == Token::RArrow).then(|| cursor.identifier()).transpose()?;
            cursor.takes_symbol(&Token::RArrow);
            Ok((name, cursor.literal()?))
        })?;
        Ok(Command::Call { procedure, arguments })
    }

    fn set(&mut self) -> Result<Command> {
        if self.cursor.is_at_end() {
            return Ok(Command::Show(Show::Settings));
        }
        let key = self.setting()?;
        self.cursor.expect_symbol(&Token::Eq)?;
        Ok(Command::Set(key, self.setting()?))
    }

    /// Flink's client also takes keys and values without quotes.
    fn setting(&mut self) -> Result<String> {
        let mut text = String::new();
        while !matches!(self.cursor.token(0), Token::Eq | Token::EOF) {
            match self.cursor.token(0) {
                Token::SingleQuotedString(_) if text.is_empty() => return self.cursor.text(),
                _ => text += &self.cursor.0.next_token().to_string(),
            }
        }
        if text.is_empty() {
            Err(self.cursor.unexpected("text in single quotes"))
        } else {
            Ok(text)
        }
    }
}
