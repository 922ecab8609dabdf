//! The grammar of CREATE, DROP, ALTER and TRUNCATE.

use alluvium_core::{ColumnPosition, Error, Field, Result, excerpt};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::{Cursor, is_word};
use super::statement::StatementParser;
use super::{Column, CreateTable, Definition, Like, TableChange};

impl StatementParser {
    pub(super) fn definition(&mut self) -> Result<Option<Definition>> {
        let cursor = &mut self.cursor;
        Ok(Some(match () {
            () if cursor.takes("CREATE") => self.create()?,
            () if cursor.takes("DROP") => drop_of(cursor)?,
            () if cursor.takes("ALTER TABLE") => {
                let (is_lenient, name) = (cursor.takes("IF EXISTS"), cursor.name()?);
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
            return Err(match cursor.sees("OR REPLACE") {
                true => Error::unsupported("CREATE OR REPLACE is not supported"),
                false => cursor.unsupported("CREATE"),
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
                comment(cursor)?;
                cursor.expect("AS")?;
                Definition::CreateView { name, query: self.query()?, is_lenient, is_temporary }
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
            _ => {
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
                Definition::CreateFileTable { name, path, options, is_lenient }
            }
        })
    }

    fn table_body(&mut self, table: &mut CreateTable) -> Result<()> {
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
                () if cursor.takes("AS") => table.query = Some(self.query()?),
                () if cursor.is_at_end() => return Ok(()),
                () => return Err(cursor.unsupported("CREATE TABLE with")),
            }
        }
    }

    fn table_element(&mut self, table: &mut CreateTable) -> Result<()> {
        let cursor = &mut self.cursor;
        let key = if takes_primary_key(cursor)? {
            let key = cursor.list(Cursor::identifier)?;
            cursor.takes("NOT ENFORCED");
            key
        } else if cursor.takes("WATERMARK FOR") {
            cursor.identifier()?;
            cursor.expect("AS")?;
            table.has_watermark = true;
            return cursor.expression().map(drop);
        } else if cursor.sees("LIKE") {
            return Err(Error::unsupported(
                "LIKE goes after the columns and options, not among them",
            ));
        } else if cursor.sees("FOREIGN KEY") || cursor.sees("UNIQUE") {
            return Err(cursor.unsupported("the constraint"));
        } else if is_word(cursor.token(1), "AS") {
            let name = cursor.identifier()?;
            cursor.expect("AS")?;
            table.columns.push(Column::Computed(name, self.tree(Parser::parse_expr)?.into()));
            return comment(&mut self.cursor).map(drop);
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

fn comment(cursor: &mut Cursor) -> Result<Option<String>> {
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

/// And whether it is the primary key.
fn column(cursor: &mut Cursor) -> Result<(Field, bool)> {
    let name = cursor.identifier()?;
    let data_type =
        cursor.data_type().map_err(|error| error.context(format!("column {}", excerpt(&name))))?;
    let (mut field, mut is_key) = (Field::new(0, name, data_type), false);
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
                [like.primary_key, like.partitions, like.options, like.generated] = [is_copied; 4]
            }
            () if cursor.takes("GENERATED") => like.generated = is_copied,
            () if cursor.takes("CONSTRAINTS") => like.primary_key = is_copied,
            () if cursor.takes("PARTITIONS") => like.partitions = is_copied,
            () if cursor.takes("OPTIONS") => like.options = is_copied,
            // No table keeps these.
            () if cursor.takes("METADATA") || cursor.takes("WATERMARKS") => {}
            () => return Err(cursor.unsupported("LIKE with")),
        }
        cursor.takes_symbol(&Token::Comma);
    }
    Ok(like)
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
        _ => Definition::Drop {
            name: cursor.name()?,
            is_lenient,
            is_temporary: is_temporary || kind == "VIEW",
        },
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
        return Err(Error::unsupported("a computed column in a Paimon table is not supported"));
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
