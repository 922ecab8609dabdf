//! The grammar of CREATE, DROP, ALTER and TRUNCATE.

use alluvium_core::{ColumnPosition, Error, Field, Result};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::{Cursor, is_word};
use super::parser::StatementParser;
use super::table_body::{column, comment};
use super::{CreateTable, CreateView, Definition, TableChange};

impl StatementParser {
    pub(super) fn definition(&mut self) -> Result<Option<Definition>> {
        let cursor = &mut self.cursor;
        Ok(Some(match () {
            () if cursor.takes("CREATE") => self.create()?,
            () if cursor.takes("DROP") => drop_of(cursor)?,
            () if cursor.takes("ALTER TABLE") => {
                let is_lenient = cursor.takes("IF EXISTS");
                let name = cursor.name()?;
                Definition::Alter { name, change: table_change(cursor)?, is_lenient }
            }
            () if cursor.takes("ALTER") => return Err(cursor.unsupported("ALTER")),
            () if cursor.takes("TRUNCATE TABLE") || cursor.takes("TRUNCATE") => {
                let table = cursor.name()?;
                if cursor.sees("PARTITION") {
                    return Err(Error::unsupported(
                        "TRUNCATE of a partition is not supported; use ALTER TABLE DROP PARTITION",
                    ));
                }
                Definition::Truncate(table)
            }
            () => return Ok(None),
        }))
    }

    fn create(&mut self) -> Result<Definition> {
        let cursor = &mut self.cursor;
        let is_temporary = cursor.takes("TEMPORARY");
        let kinds = ["CATALOG", "DATABASE", "TABLE", "VIEW", "EXTERNAL TABLE"];
        let Some(kind) = kinds.into_iter().find(|kind| cursor.takes(kind)) else {
            return Err(if cursor.sees("OR REPLACE") {
                Error::unsupported("CREATE OR REPLACE is not supported")
            } else {
                cursor.unsupported("CREATE")
            });
        };
        let is_lenient = cursor.takes("IF NOT EXISTS");
        Ok(match kind {
            "CATALOG" => {
                let name = cursor.identifier()?;
                comment(cursor)?;
                cursor.expect("WITH")?;
                Definition::CreateCatalog { name, options: cursor.options()?, is_lenient }
            }
            "DATABASE" => match cursor.name()? {
                _ if cursor.sees("COMMENT") || cursor.sees("WITH") => {
                    return Err(Error::unsupported(
                        "a filesystem catalog stores no COMMENT or WITH options for a database",
                    ));
                }
                name => Definition::CreateDatabase { name, is_lenient },
            },
            "VIEW" => {
                let name = cursor.name()?;
                let mut columns = Vec::new();
                if cursor.takes_symbol(&Token::LParen) {
                    columns = cursor.separated(&Token::Comma, Cursor::identifier)?;
                    cursor.expect_symbol(&Token::RParen)?;
                }
                let comment = comment(cursor)?;
                cursor.expect("AS")?;
                let start = cursor.0.peek_token_ref().span.start;
                let (query, text) = self.query_with_text()?;
                let source = self.source.between(start, None).to_owned();
                let view = CreateView {
                    name,
                    columns,
                    comment,
                    query,
                    text,
                    source,
                    is_lenient,
                    is_temporary,
                };
                Definition::CreateView(view.into())
            }
            "TABLE" => {
                let mut table = CreateTable {
                    name: cursor.name()?,
                    is_lenient,
                    is_temporary,
                    ..CreateTable::default()
                };
                self.table_body(&mut table)?;
                Definition::CreateTable(table.into())
            }
            _ => external_table(cursor, is_lenient)?,
        })
    }
}

fn external_table(cursor: &mut Cursor, is_lenient: bool) -> Result<Definition> {
    let name = cursor.name()?;
    if *cursor.token(0) == Token::LParen {
        return Err(Error::unsupported(
            "an EXTERNAL TABLE takes its columns from its file, and not from a list",
        ));
    }
    cursor.expect("STORED AS")?;
    let mut options = vec![("format".into(), cursor.identifier()?.to_lowercase())];
    cursor.expect("LOCATION")?;
    let path = cursor.text()?;
    if cursor.takes("OPTIONS") {
        options.extend(cursor.options()?);
    }
    Ok(Definition::CreateFileTable { name, path, options, is_lenient })
}

fn drop_of(cursor: &mut Cursor) -> Result<Definition> {
    let is_temporary = cursor.takes("TEMPORARY");
    let Some(kind) =
        ["CATALOG", "DATABASE", "TABLE", "VIEW"].into_iter().find(|kind| cursor.takes(kind))
    else {
        return Err(cursor.unsupported("DROP"));
    };
    let is_lenient = cursor.takes("IF EXISTS");
    Ok(match kind {
        "CATALOG" => Definition::DropCatalog { name: cursor.identifier()?, is_lenient },
        "DATABASE" => {
            let name = cursor.name()?;
            Definition::DropDatabase {
                name,
                is_lenient,
                cascades: !cursor.takes("RESTRICT") && cursor.takes("CASCADE"),
            }
        }
        "VIEW" if !is_temporary => Definition::DropView { name: cursor.name()?, is_lenient },
        _ => Definition::Drop { name: cursor.name()?, is_lenient, is_temporary },
    })
}

fn table_change(cursor: &mut Cursor) -> Result<TableChange> {
    let Some(verb) = ["ADD", "MODIFY", "DROP", "RENAME", "SET", "RESET"]
        .into_iter()
        .find(|verb| cursor.takes(verb))
    else {
        return Err(cursor.unsupported("ALTER TABLE"));
    };
    if verb == "DROP" && (cursor.sees("PARTITION") || cursor.sees("IF EXISTS PARTITION")) {
        let is_lenient = cursor.takes("IF EXISTS");
        let partitions = cursor.separated(&Token::Comma, |cursor| {
            cursor.expect("PARTITION").and_then(|()| cursor.partition())
        })?;
        return Ok(TableChange::DropPartitions { partitions, is_lenient });
    }
    let names_column = cursor.takes("COLUMN") || cursor.takes("COLUMNS");
    if !names_column
        && ["PARTITION", "WATERMARK", "PRIMARY", "CONSTRAINT", "DISTRIBUTION", "IF"]
            .iter()
            .any(|word| cursor.sees(word))
    {
        return Err(cursor.unsupported(&format!("ALTER TABLE {verb}")));
    }
    Ok(match verb {
        "ADD" => TableChange::Add(cursor.one_or_list(placed_column)?),
        "MODIFY" => TableChange::Modify(cursor.one_or_list(placed_column)?),
        "DROP" => TableChange::Drop(cursor.one_or_list(Cursor::name)?),
        "RENAME" if !names_column && cursor.takes("TO") => TableChange::RenameTable(cursor.name()?),
        "RENAME" => {
            let column = cursor.name()?;
            cursor.expect("TO")?;
            TableChange::RenameColumn(column, cursor.identifier()?)
        }
        "SET" => TableChange::Set(cursor.options()?),
        _ => TableChange::Reset(cursor.list(Cursor::text)?),
    })
}

fn placed_column(cursor: &mut Cursor) -> Result<(Field, Option<ColumnPosition>)> {
    if is_word(cursor.token(1), "AS") {
        return Err(Error::unsupported("adding a computed column to a table is not supported"));
    }
    let (field, is_key) = column(cursor)?;
    if is_key {
        return Err(Error::unsupported("a table's PRIMARY KEY cannot change"));
    }
    let position = match () {
        () if cursor.takes("FIRST") => Some(ColumnPosition::First),
        () if cursor.takes("AFTER") => Some(ColumnPosition::After(cursor.identifier()?)),
        () => None,
    };
    Ok((field, position))
}
