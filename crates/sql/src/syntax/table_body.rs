//! The grammar of a table's columns, constraints and options.

use alluvium_core::{Error, Field, Result, excerpt};
use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::{Cursor, is_word};
use super::parser::StatementParser;
use super::{Column, Computed, CreateTable, Like};

impl StatementParser {
    pub(super) fn table_body(&mut self, table: &mut CreateTable) -> Result<()> {
        if self.cursor.takes_symbol(&Token::LParen) {
            self.table_element(table)?;
            while self.cursor.takes_symbol(&Token::Comma) {
                self.table_element(table)?;
            }
            self.cursor.expect_symbol(&Token::RParen)?;
        }
        loop {
            let cursor = &mut self.cursor;
            match () {
                () if cursor.sees("COMMENT") => table.comment = comment(cursor)?,
                () if cursor.takes("PARTITIONED BY") => {
                    table.partition_keys = cursor.list(Cursor::identifier)?
                }
                () if cursor.takes("WITH") => table.options.extend(cursor.options()?),
                () if cursor.takes("LIKE") => table.like = Some(like(cursor)?),
                () if cursor.takes("AS") => table.query = Some(self.query_with_text()?),
                () if cursor.is_at_end() => return Ok(()),
                () => return Err(cursor.unsupported("CREATE TABLE with")),
            }
        }
    }

    fn expression_with_source(&mut self) -> Result<(Expr, String)> {
        let start = self.cursor.0.peek_token_ref().span.start;
        let value = self.tree(Parser::parse_expr)?;
        let end = self.cursor.0.get_current_token().span.end;
        Ok((value, self.source.between(start, Some(end)).into()))
    }

    fn table_element(&mut self, table: &mut CreateTable) -> Result<()> {
        let cursor = &mut self.cursor;
        let key = if takes_primary_key(cursor)? {
            let key = cursor.list(Cursor::identifier)?;
            cursor.takes("NOT ENFORCED");
            key
        } else if cursor.takes("WATERMARK FOR") {
            let column = cursor.identifier()?;
            cursor.expect("AS")?;
            table.watermark = Some((column, self.expression_with_source()?.1));
            return Ok(());
        } else if cursor.sees("LIKE") {
            return Err(Error::unsupported(
                "LIKE goes after the columns and options, not among them",
            ));
        } else if cursor.sees("FOREIGN KEY") || cursor.sees("UNIQUE") {
            return Err(cursor.unsupported("the constraint"));
        } else if is_word(cursor.token(1), "AS") {
            let name = cursor.identifier()?;
            cursor.expect("AS")?;
            let (value, source) = self.expression_with_source()?;
            let comment = comment(&mut self.cursor)?;
            let computed = Computed { name, value: Ok(value), stored_type: None, source, comment };
            table.columns.push(Column::Computed(computed.into()));
            return Ok(());
        } else {
            let (field, is_key) = column(cursor)?;
            table.columns.push(Column::Stored(field.clone()));
            Vec::from_iter(is_key.then_some(field.name))
        };
        if !key.is_empty() && !std::mem::replace(&mut table.primary_key, key).is_empty() {
            return Err(Error::invalid_argument(
                "there are two primary keys; write PRIMARY KEY (a, b) for one of several columns",
            ));
        }
        Ok(())
    }
}

pub(super) fn comment(cursor: &mut Cursor) -> Result<Option<String>> {
    cursor.takes("COMMENT").then(|| cursor.text()).transpose()
}

fn takes_primary_key(cursor: &mut Cursor) -> Result<bool> {
    if cursor.takes("CONSTRAINT") {
        cursor.identifier()?;
        return if cursor.takes("PRIMARY KEY") {
            Ok(true)
        } else {
            Err(cursor.unsupported("the constraint"))
        };
    }
    Ok(cursor.takes("PRIMARY KEY"))
}

/// Reads a column, and whether it is the primary key.
pub(super) fn column(cursor: &mut Cursor) -> Result<(Field, bool)> {
    let name = cursor.identifier()?;
    let data_type =
        cursor.data_type().map_err(|error| error.context(format!("column {}", excerpt(&name))))?;
    let mut field = Field::new(0, name, data_type);
    let mut is_key = false;
    loop {
        match () {
            () if cursor.sees("COMMENT") => field.description = comment(cursor)?,
            // Paimon strips one pair of quotes, and does not unescape.
            () if cursor.takes("DEFAULT") => {
                let is_quoted = !matches!(cursor.token(0), Token::Number(..) | Token::Minus)
                    && !cursor.sees("TRUE")
                    && !cursor.sees("FALSE");
                field.default_value = cursor
                    .literal()?
                    .map(|text| if is_quoted { format!("'{text}'") } else { text });
            }
            () if cursor.takes("NOT NULL") => field.data_type.nullable = false,
            () if cursor.takes("NOT ENFORCED") => {}
            () if takes_primary_key(cursor)? => is_key = true,
            () if cursor.sees("METADATA") || cursor.sees("UNIQUE") => {
                return Err(cursor.unsupported("a column with"));
            }
            () => return Ok((field, is_key)),
        }
    }
}

fn like(cursor: &mut Cursor) -> Result<Like> {
    let mut like = Like {
        table: cursor.name()?,
        primary_key: true,
        partitions: true,
        options: true,
        generated: true,
        watermarks: true,
    };
    if !cursor.takes_symbol(&Token::LParen) {
        return Ok(like);
    }
    while !cursor.takes_symbol(&Token::RParen) {
        let is_copied = cursor.takes("INCLUDING") || cursor.takes("OVERWRITING");
        if !is_copied {
            cursor.expect("EXCLUDING")?;
        }
        match () {
            () if cursor.takes("ALL") => {
                [like.primary_key, like.partitions, like.options, like.generated, like.watermarks] =
                    [is_copied; 5]
            }
            () if cursor.takes("GENERATED") => like.generated = is_copied,
            () if cursor.takes("CONSTRAINTS") => like.primary_key = is_copied,
            () if cursor.takes("PARTITIONS") => like.partitions = is_copied,
            () if cursor.takes("OPTIONS") => like.options = is_copied,
            () if cursor.takes("WATERMARKS") => like.watermarks = is_copied,
            // No table here has such columns.
            () if cursor.takes("METADATA") => {}
            () => return Err(cursor.unsupported("LIKE with")),
        }
        cursor.takes_symbol(&Token::Comma);
    }
    Ok(like)
}
