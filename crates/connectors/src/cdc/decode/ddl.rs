//! What MySQL's `ALTER TABLE` does to a table's columns and rows.
//!
//! Only the start of each clause is matched, and the rest is searched for a few words. A full grammar
//! would stop a job at the first option that it lacks.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sqlparser::dialect::MySqlDialect;
use sqlparser::tokenizer::{Token, Tokenizer};
use twox_hash::XxHash64;

use super::{Dialect, mysql};
use crate::cdc::event::{AddedColumn, Backfill, Statement, TableName};
use crate::cdc::inferred::kind_of_value;
use crate::cdc::value::Value;

/// After a clause's verb, these reserved words say that the clause is not about a column.
const OTHER_OBJECTS: &str =
    "CHECK CONSTRAINT FOREIGN FULLTEXT INDEX KEY PARTITION PRIMARY SPATIAL UNIQUE";
/// So do these pairs, whose first word alone may be a column's name.
const OTHER_OBJECT_PAIRS: [[&str; 2]; 3] =
    [["PERIOD", "FOR IF"], ["SYSTEM", "VERSIONING"], ["VECTOR", "INDEX KEY"]];
/// Clauses that start with these leave the columns and the rows as they are.
const HARMLESS_CLAUSES: &str = "ALGORITHM ANALYZE AUTOEXTEND_SIZE AUTO_INCREMENT AVG_ROW_LENGTH \
    CHARACTER CHARSET CHECK CHECKSUM COALESCE COLLATE COMMENT COMPRESSION DEFAULT DISABLE ENABLE \
    ENCRYPTED ENCRYPTION ENGINE FORCE KEY_BLOCK_SIZE LOCK MAX_ROWS MIN_ROWS OPTIMIZE ORDER \
    PACK_KEYS PAGE_COMPRESSED PARTITION REBUILD REMOVE REORGANIZE ROW_FORMAT STATS_AUTO_RECALC \
    STATS_PERSISTENT STATS_SAMPLE_PAGES TABLESPACE WITH WITHOUT";

/// The tokens that are still to be read.
#[derive(Clone, Copy)]
pub(in crate::cdc) struct Words<'t>(pub &'t [Token]);

/// Those of the first statement, without spaces and comments.
pub(in crate::cdc) fn tokens(sql: &str) -> Option<Vec<Token>> {
    let all = Tokenizer::new(&MySqlDialect {}, sql).tokenize().ok()?.into_iter();
    let words = all.filter(|token| !matches!(token, Token::Whitespace(_)));
    Some(words.take_while(|token| *token != Token::SemiColon).collect())
}

/// `None` for a statement that does nothing beyond what the types in later messages show.
pub(in crate::cdc) fn read(sql: &str, dialect: Dialect) -> Option<Box<Statement>> {
    parse(sql, dialect).filter(|statement| statement.has_effect())
}

/// `None` for an `ALTER` that names no table.
pub(in crate::cdc) fn parse(sql: &str, dialect: Dialect) -> Option<Box<Statement>> {
    let mut statement = Box::<Statement>::default();
    statement.id = XxHash64::oneshot(0, sql.as_bytes());
    let Some(tokens) = tokens(sql) else {
        statement.unlogged_change = Some("a statement that cannot be read".into());
        return Some(statement);
    };
    let mut words = Words(&tokens);
    if words.take("DROP") && words.take("TABLE TABLES") {
        statement.tables.extend(words.items().iter_mut().filter_map(Words::table_name));
        statement.unlogged_change = Some("DROP TABLE".into());
    } else if words.take("RENAME") && words.take("TABLE TABLES") {
        for mut pair in words.items() {
            statement.tables.extend(pair.table_name());
            while !pair.0.is_empty() && !pair.take("TO") {
                pair.0 = &pair.0[1..];
            }
            statement.tables.extend(pair.table_name());
        }
        statement.unlogged_change = Some("RENAME TABLE".into());
    } else if words.take("ALTER") {
        while words.take("ONLINE IGNORE") {}
        words.take("TABLE").then_some(())?;
        let table = words.table_name()?;
        words.skip_wait();
        for clause in words.items() {
            let is_known = read_clause(clause, dialect, &mut statement).is_some();
            statement.may_retype |= !is_known;
        }
        if !statement.tables.is_empty() {
            statement.tables.insert(0, table);
        }
    }
    Some(statement)
}

/// `None` for a clause that it does not know.
fn read_clause(mut words: Words, dialect: Dialect, statement: &mut Statement) -> Option<()> {
    if words.0.is_empty() || words.is_at(HARMLESS_CLAUSES) {
        return Some(());
    }
    let verb = words.name()?.to_ascii_uppercase();
    let changes_rows = matches!(&*verb, "DROP" | "TRUNCATE" | "EXCHANGE" | "DISCARD" | "IMPORT");
    if changes_rows && words.is_at("PARTITION TABLESPACE") {
        statement.unlogged_change = Some(format!("{verb} {}", words.name()?.to_ascii_uppercase()));
        return Some(());
    }
    let says_column = words.take("COLUMN");
    if !says_column && words.is_at_other_object() {
        return matches!(&*verb, "ADD" | "ALTER" | "DROP" | "RENAME").then_some(());
    }
    words.skip_condition();
    statement.may_retype |= verb == "CHANGE" || verb == "MODIFY";
    match &*verb {
        "ADD" => {
            for item in words.group().map_or(vec![words], Words::items) {
                if !item.is_at_other_object() {
                    statement.added.push(read_column(item, dialect)?);
                }
            }
        }
        "DROP" => statement.dropped.push(words.name()?),
        "CHANGE" | "RENAME" if says_column || verb == "CHANGE" => {
            let old = words.name()?;
            words.take("TO");
            let column = read_column(words, dialect).filter(|_| verb == "CHANGE");
            let new = words.name()?;
            statement.renamed.extend((old != new).then_some([old, new]));
            statement.defaults.extend(column.map(|own| (own.name, own.backfill)));
        }
        "MODIFY" => statement
            .defaults
            .extend(read_column(words, dialect).map(|own| (own.name, own.backfill))),
        "ALTER" => {
            let name = words.name()?;
            if !words.is_at_pair(["SET", "VISIBLE INVISIBLE"]) {
                statement.defaults.push((name, read_new_default(words)?));
            }
        }
        "RENAME" => {
            words.take("TO AS");
            statement.tables.extend(words.table_name());
            statement.unlogged_change = Some("RENAME TO".into());
        }
        _ => return None,
    }
    Some(())
}

fn read_column(mut words: Words, dialect: Dialect) -> Option<AddedColumn> {
    let name = words.name()?;
    let mut column = Definition { type_name: words.name()?.to_ascii_lowercase(), ..<_>::default() };
    column.arguments = words.group().map(|group| group.0.iter().filter_map(literal).collect());
    column.is_computed = column.type_name == "serial";
    while !words.0.is_empty() {
        if words.take("NOT") {
            column.is_required |= words.take("NULL");
        } else if words.take("DEFAULT") {
            column.default = read_default(&mut words);
            column.is_computed |= column.default.is_none() && !words.take("NULL");
        } else if words.take("AFTER COMMENT COLLATE REFERENCES") {
            words.0 = words.0.get(1..).unwrap_or_default();
        } else if words.group().is_none() {
            column.is_computed |= words.is_at("AS AUTO_INCREMENT");
            column.is_unsigned |= words.is_at("UNSIGNED ZEROFILL");
            words.0 = &words.0[1..];
        }
    }
    let backfill = column.backfill(dialect);
    let kind = backfill.value.as_ref().and_then(|value| match dialect {
        Dialect::Maxwell => kind_of_value(&column.as_json(value), true),
        _ => Some(mysql::declared(&column.spelling()).column.kind),
    });
    Some(AddedColumn { name, kind, is_required: column.is_required, backfill })
}

/// `None` unless the words are `SET DEFAULT` and a value, or `DROP DEFAULT`.
fn read_new_default(mut words: Words) -> Option<Backfill> {
    (words.take("SET DROP") && words.take("DEFAULT")).then_some(())?;
    if words.0.is_empty() || words.is_at("NULL") {
        return Some(Backfill::default());
    }
    // Only the column's type would tell whether MySQL cuts trailing spaces.
    let default = read_default(&mut words).filter(|text| !text.ends_with(' '));
    Some(default.map_or(Backfill::UNKNOWN, Backfill::constant))
}

/// `None` for null, which is left unread, and for anything that is no constant.
fn read_default(words: &mut Words) -> Option<String> {
    if let Some(mut group) = words.group() {
        return read_default(&mut group).filter(|_| group.0.is_empty());
    }
    if words.is_at("TRUE FALSE") {
        return words.name().map(|word| u8::from(word.eq_ignore_ascii_case("true")).to_string());
    }
    let (text, rest) = match words.0 {
        [Token::Minus, Token::Number(digits, _), rest @ ..] => (format!("-{digits}"), rest),
        [Token::SingleQuotedByteStringLiteral(bits), rest @ ..] => {
            (u64::from_str_radix(bits, 2).ok()?.to_string(), rest)
        }
        // A character set may stand before a string, as in `_utf8mb4'new'`.
        [Token::Word(set), token, rest @ ..] if set.value.starts_with('_') => {
            (literal(token)?, rest)
        }
        [Token::Plus, token, rest @ ..] | [token, rest @ ..] => (literal(token)?, rest),
        [] => return None,
    };
    words.0 = rest;
    Some(text)
}

fn literal(token: &Token) -> Option<String> {
    match token {
        Token::Number(text, _)
        | Token::SingleQuotedString(text)
        | Token::DoubleQuotedString(text)
        | Token::NationalStringLiteral(text) => Some(text.clone()),
        _ => None,
    }
}

/// What follows a new column's name.
#[derive(Default)]
struct Definition {
    type_name: String,
    /// The type's precision and scale, or its labels.
    arguments: Option<Vec<String>>,
    is_unsigned: bool,
    is_required: bool,
    default: Option<String>,
    /// Each row gets a value of its own.
    is_computed: bool,
}

impl Definition {
    /// The type as Canal would have it in `mysqlType`.
    fn spelling(&self) -> String {
        let arguments = self.arguments.as_ref().map(|all| all.join(","));
        let sign = if self.is_unsigned { " unsigned" } else { "" };
        match (&*self.type_name, arguments) {
            ("bool" | "boolean", _) => "tinyint(1)".into(),
            ("decimal" | "numeric" | "dec" | "fixed", None) => "decimal(10,0)".into(),
            ("bit", None) => "bit(1)".into(),
            (name, Some(arguments)) => format!("{name}({arguments}){sign}"),
            (name, None) => format!("{name}{sign}"),
        }
    }

    fn is_number(&self) -> bool {
        mysql::declared(&self.spelling()).column.kind.to_arrow().is_numeric()
            || self.type_name == "bit"
    }

    /// The value that MySQL gives to the rows that are there, as a row would spell it.
    fn backfill(&self, dialect: Dialect) -> Backfill {
        if self.is_computed {
            return Backfill::UNKNOWN;
        }
        if self.default.is_none() && !self.is_required {
            return Backfill::default();
        }
        let name = &*self.type_name;
        let default = self.default.as_deref();
        let arguments = self.arguments.as_deref().unwrap_or_default();
        let value = match name {
            _ if self.is_number() => self.spelt_number(default.unwrap_or("0")),
            "enum" => {
                let mut labels = arguments.iter();
                labels
                    .find(|own| default.is_none_or(|text| own.eq_ignore_ascii_case(text)))
                    .cloned()
            }
            "set" if dialect == Dialect::Canal => Some(default.unwrap_or("").to_owned()),
            "char" => Some(default.unwrap_or("").trim_end_matches(' ').to_owned()),
            _ if name.ends_with("char") || name.ends_with("text") => {
                Some(default.unwrap_or("").to_owned())
            }
            _ if name == "varbinary" || name.ends_with("blob") => {
                Some(BASE64_STANDARD.encode(default.unwrap_or("")))
            }
            // Maxwell's are text, which matches only a default that is written out in full. A
            // `timestamp` is in the session's zone, which no message tells.
            "date" | "time" | "datetime" if dialect == Dialect::Canal || arguments.is_empty() => {
                let length = if name == "date" {
                    10
                } else if name == "time" {
                    8
                } else {
                    19
                };
                let is_usable = |text: &&str| {
                    !text.starts_with("0000") && (dialect == Dialect::Canal || text.len() == length)
                };
                default
                    .filter(is_usable)
                    .filter(|text| text.contains(['-', ':']))
                    .map(str::to_owned)
            }
            _ => None,
        };
        value.map_or(Backfill::UNKNOWN, Backfill::constant)
    }

    /// A number with the column's scale. `None` for a number that MySQL would round.
    fn spelt_number(&self, text: &str) -> Option<String> {
        text.parse::<f64>().ok()?;
        if ["float", "double", "real"].contains(&&*self.type_name) {
            return Some(text.to_owned());
        }
        let scale = self.arguments.iter().flatten().nth(1).map_or(Ok(0), |own| own.parse()).ok()?;
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let fraction = fraction.trim_end_matches('0');
        let point = if scale > 0 { "." } else { "" };
        (fraction.len() <= scale && scale <= 30)
            .then(|| format!("{whole}{point}{fraction:0<scale$}"))
    }

    /// A text, as Maxwell would write a value of the column.
    fn as_json<'v>(&self, text: &'v str) -> Value<'v> {
        if !self.is_number() {
            return Value::Text(text.into());
        }
        text.parse().map_or(Value::Number(text), Value::Integer)
    }
}

impl Words<'_> {
    /// Whether the next token is one of these keywords, which have spaces between them.
    pub(in crate::cdc) fn is_at(&self, keywords: &str) -> bool {
        let Some(Token::Word(word)) = self.0.first() else { return false };
        word.quote_style.is_none()
            && keywords.split(' ').any(|own| word.value.eq_ignore_ascii_case(own))
    }

    pub(in crate::cdc) fn take(&mut self, keywords: &str) -> bool {
        let is_there = self.is_at(keywords);
        self.0 = &self.0[usize::from(is_there)..];
        is_there
    }

    fn is_at_pair(mut self, [first, second]: [&str; 2]) -> bool {
        self.take(first) && self.is_at(second)
    }

    fn is_at_other_object(self) -> bool {
        self.is_at(OTHER_OBJECTS) || OTHER_OBJECT_PAIRS.into_iter().any(|own| self.is_at_pair(own))
    }

    /// Passes MariaDB's `NOWAIT` or `WAIT 5`, which may follow a table's name.
    pub(in crate::cdc) fn skip_wait(&mut self) {
        if !self.take("NOWAIT") && self.take("WAIT") {
            self.0 = self.0.strip_prefix(&[Token::Plus]).unwrap_or(self.0);
            self.0 = self.0.get(1..).unwrap_or_default();
        }
    }

    /// Passes MariaDB's `IF EXISTS` and `IF NOT EXISTS`.
    fn skip_condition(&mut self) {
        if self.take("IF") {
            while self.take("NOT EXISTS") {}
        }
    }

    pub(in crate::cdc) fn name(&mut self) -> Option<String> {
        let (first, rest) = self.0.split_first()?;
        self.0 = rest;
        match first {
            Token::Word(word) => Some(word.value.clone()),
            // Under `ANSI_QUOTES`.
            Token::DoubleQuotedString(name) => Some(name.clone()),
            _ => None,
        }
    }

    pub(in crate::cdc) fn table_name(&mut self) -> Option<TableName> {
        self.skip_condition();
        let first = self.name()?;
        let [Token::Period, rest @ ..] = self.0 else {
            return Some(TableName { database: None, table: first });
        };
        self.0 = rest;
        Some(TableName { database: Some(first), table: self.name()? })
    }

    /// Takes what stands in parentheses next.
    fn group(&mut self) -> Option<Self> {
        let [Token::LParen, rest @ ..] = self.0 else { return None };
        let end = self.depths().position(|depth| depth == 0)?;
        self.0 = &rest[end..];
        Some(Self(&rest[..end - 1]))
    }

    /// The parts between the commas that are in no parentheses.
    pub(in crate::cdc) fn items(self) -> Vec<Self> {
        let mut depths = self.depths();
        let is_separator = |token: &Token| depths.next() == Some(0) && *token == Token::Comma;
        self.0.split(is_separator).map(Self).collect()
    }

    /// How many parentheses are open after each token.
    fn depths(self) -> impl Iterator<Item = isize> {
        self.0.iter().scan(0, |depth, token| {
            *depth += isize::from(*token == Token::LParen) - isize::from(*token == Token::RParen);
            Some(*depth)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(clauses: &str) -> String {
        let sql = format!("/* a comment */ alter table `shop`.t {clauses};");
        let Some(statement) = read(&sql, Dialect::Canal) else { return String::new() };
        let mut parts = Vec::from_iter(statement.dropped.iter().map(|name| format!("-{name}")));
        parts.extend(statement.renamed.iter().map(|[old, new]| format!("{old}>{new}")));
        let added = statement.added.into_iter().map(|own| (format!("+{}", own.name), own.backfill));
        for (name, backfill) in added.chain(statement.defaults) {
            let value = if backfill.is_doubtful { Some("?".into()) } else { backfill.value };
            parts.push(format!("{name}={}", value.as_deref().unwrap_or("null")));
        }
        parts.extend(statement.tables.into_iter().map(|own| own.table));
        parts.extend(statement.unlogged_change);
        parts.join(" ")
    }

    #[test]
    fn each_clause_has_its_effect() {
        for (clauses, expected) in [
            (
                "RENAME COLUMN a TO b, CHANGE `c d` e int FIRST, CHANGE f f text",
                "a>b c d>e e=null f=null",
            ),
            ("DROP a, DROP COLUMN IF EXISTS `key`, DROP KEY k, ALGORITHM=INSTANT", "-a -key"),
            (
                "ADD a int, ADD (b int DEFAULT -1, c bool NOT NULL, KEY (b, c))",
                "+a=null +b=-1 +c=0",
            ),
            ("ADD a decimal(5,2) DEFAULT '1.5' COMMENT 'NOT NULL, AS'", "+a=1.50"),
            ("ADD a char(5) CHARACTER SET latin1 DEFAULT _latin1'it''s ' AFTER `as`", "+a=it's"),
            ("ADD a enum('x,y','z') NOT NULL, ADD b bit(3) DEFAULT b'101'", "+a=x,y +b=5"),
            (
                "ADD a text DEFAULT ('x'), ADD b int DEFAULT NULL CHECK (b IS NOT NULL)",
                "+a=x +b=null",
            ),
            (
                "ADD a datetime DEFAULT NOW(), ADD b int AS (c + 1), ADD d date NOT NULL",
                "+a=? +b=? +d=?",
            ),
            ("ADD a int DEFAULT (1 + 1), ADD b serial", "+a=? +b=?"),
            ("DROP PARTITION p0, p1", "DROP PARTITION"),
            ("RENAME TO u", "t u RENAME TO"),
            (
                "ALTER a SET DEFAULT 'x', ALTER COLUMN b DROP DEFAULT, ALTER c SET DEFAULT (f())",
                "a=x b=null c=?",
            ),
            ("MODIFY a int NOT NULL DEFAULT 3, CHANGE b c text DEFAULT ('y')", "b>c a=3 c=y"),
            ("RENAME INDEX i TO j, ADD PRIMARY KEY (a), ALTER a SET INVISIBLE", ""),
            (
                "CHANGE period term int, DROP system, ADD period int DEFAULT 5",
                "-system period>term +period=5 term=null",
            ),
            ("ADD PERIOD FOR p (a, b), DROP PERIOD IF EXISTS FOR q, DROP SYSTEM VERSIONING", ""),
            ("NOWAIT DROP PARTITION a", "DROP PARTITION"),
            ("WAIT 5 RENAME COLUMN a TO b", "a>b"),
        ] {
            assert_eq!(summary(clauses), expected, "{clauses}");
        }
    }

    #[test]
    fn only_known_clauses_are_harmless() {
        for (clauses, may_change_columns) in [
            ("ALTER a SET DEFAULT 1, ALTER b DROP DEFAULT, ALTER c SET INVISIBLE", false),
            ("ADD INDEX (a), ALTER INDEX i INVISIBLE, ENGINE = InnoDB, LOCK = NONE", false),
            ("NOWAIT DEFAULT CHARACTER SET latin1, COMMENT 'x'", false),
            ("MODIFY a int", true),
            ("CHANGE a a int", true),
            ("CONVERT TO CHARACTER SET latin1", true),
            ("SHUFFLE a", true),
            ("ALTER a TYPE int", true),
        ] {
            let statement = parse(&format!("ALTER TABLE t {clauses}"), Dialect::Canal).unwrap();
            assert_eq!(statement.may_change_columns(), may_change_columns, "{clauses}");
        }
    }
}
