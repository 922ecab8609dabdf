//! The small pieces that statements are made of.

use alluvium_core::{DataType, Error, Result, excerpt, quoted_name};
use datafusion::sql::sqlparser::ast::{Expr, UnaryOperator, Value};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{Name, Options, PartitionSpec, quoted_text};

/// Outside all brackets, these end a type.
const WORDS_AFTER_TYPE: [&str; 8] =
    ["COMMENT", "DEFAULT", "PRIMARY", "CONSTRAINT", "FIRST", "AFTER", "METADATA", "UNIQUE"];

pub(super) struct Cursor(pub Parser<'static>);

pub(super) fn malformed(error: ParserError) -> Error {
    match error {
        ParserError::TokenizerError(text) | ParserError::ParserError(text) => {
            Error::invalid_argument(text)
        }
        ParserError::RecursionLimitExceeded => Error::invalid_argument("it is nested too deeply"),
    }
}

pub(super) fn is_word(token: &Token, text: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(text))
}

/// The spelling that Paimon's type parser reads.
pub(super) fn type_text<'a>(tokens: impl Iterator<Item = &'a Token>) -> String {
    let text = |token: &Token| match token {
        Token::Word(word) if word.quote_style.is_some() => quoted_name(&word.value),
        Token::SingleQuotedString(text) => quoted_text(text),
        other => other.to_string(),
    };
    tokens.map(text).collect::<Vec<_>>().join(" ")
}

impl Cursor {
    pub(super) fn new(tokens: Vec<TokenWithSpan>) -> Self {
        Self(Parser::new(&GenericDialect).with_tokens_with_locations(tokens))
    }

    pub(super) fn token(&self, offset: usize) -> &Token {
        &self.0.peek_nth_token_ref(offset).token
    }

    pub(super) fn sees(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(offset, word)| is_word(self.token(offset), word))
    }

    /// Takes these words, if they all come next.
    pub(super) fn takes(&mut self, words: &str) -> bool {
        let is_next = self.sees(words);
        for _ in words.split(' ').filter(|_| is_next) {
            self.0.advance_token();
        }
        is_next
    }

    pub(super) fn expect(&mut self, words: &str) -> Result<()> {
        if self.takes(words) { Ok(()) } else { Err(self.unexpected(words)) }
    }

    pub(super) fn takes_symbol(&mut self, symbol: &Token) -> bool {
        self.0.consume_token(symbol)
    }

    pub(super) fn expect_symbol(&mut self, symbol: &Token) -> Result<()> {
        self.0.expect_token(symbol).map(drop).map_err(malformed)
    }

    pub(super) fn is_at_end(&self) -> bool {
        *self.token(0) == Token::EOF
    }

    pub(super) fn unexpected(&self, expected: &str) -> Error {
        let found = self.0.peek_token_ref();
        Error::invalid_argument(match found.token {
            Token::EOF => format!("expected {expected}, but the statement ends"),
            _ => format!(
                "expected {expected}, found {}{}",
                excerpt(&found.to_string()),
                found.span.start
            ),
        })
    }

    /// Refuses what comes next by its first word, after the words that were understood.
    pub(super) fn unsupported(&self, start: &str) -> Error {
        match self.token(0) {
            Token::Word(word) => {
                let words = format!("{start} {}", word.value.to_uppercase().escape_debug());
                Error::unsupported(format!("{} is not supported", words.trim()))
            }
            _ => self.unexpected("a keyword"),
        }
    }

    pub(super) fn identifier(&mut self) -> Result<String> {
        match self.token(0) {
            Token::Word(_) => Ok(self.0.parse_identifier().map_err(malformed)?.value),
            _ => Err(self.unexpected("a name")),
        }
    }

    pub(super) fn name(&mut self) -> Result<Name> {
        self.separated(&Token::Period, Self::identifier)
    }

    pub(super) fn text(&mut self) -> Result<String> {
        let Token::SingleQuotedString(text) = self.token(0).clone() else {
            return Err(self.unexpected("text in single quotes"));
        };
        self.0.advance_token();
        Ok(text)
    }

    pub(super) fn expression(&mut self) -> Result<Expr> {
        self.0.parse_expr().map_err(malformed)
    }

    /// A literal's text; `None` for NULL.
    pub(super) fn literal(&mut self) -> Result<Option<String>> {
        use datafusion::sql::sqlparser::ast::DataType::{BigInt, Int, Integer};
        fn text_of(expression: &Expr) -> Option<Option<String>> {
            Some(Some(match expression {
                Expr::Value(value) => match &value.value {
                    Value::Null => return Some(None),
                    Value::Number(..) | Value::Boolean(_) => value.to_string(),
                    other => other.clone().into_string()?,
                },
                Expr::TypedString(typed) => typed.value.value.clone().into_string()?,
                Expr::UnaryOp { op: UnaryOperator::Minus, expr } => format!("-{}", text_of(expr)??),
                Expr::Nested(expr) => return text_of(expr),
                Expr::Cast { expr, .. } if text_of(expr)?.is_none() => return Some(None),
                Expr::Cast { expr, data_type: BigInt(_) | Int(_) | Integer(_), .. } => {
                    text_of(expr)??.parse::<i64>().ok()?.to_string()
                }
                _ => return None,
            }))
        }
        // Without operators, as NOT NULL may follow a default.
        let expression = self.0.parse_prefix().map_err(malformed)?;
        text_of(&expression).ok_or_else(|| {
            Error::unsupported(format!(
                "only a constant can stand here, not {}",
                excerpt(&expression.to_string())
            ))
        })
    }

    pub(super) fn data_type(&mut self) -> Result<DataType> {
        let mut tokens = Vec::new();
        let mut depth = 0;
        loop {
            let token = self.token(0);
            let is_after = matches!(token, Token::Comma | Token::RParen)
                || WORDS_AFTER_TYPE.iter().any(|word| is_word(token, word));
            if *token == Token::EOF || depth <= 0 && is_after {
                break;
            }
            depth += match token {
                Token::LParen | Token::Lt => 1,
                Token::RParen | Token::Gt => -1,
                Token::ShiftRight => -2,
                _ => 0,
            };
            tokens.push(self.0.next_token().token);
        }
        if tokens.is_empty() {
            Err(self.unexpected("a type"))
        } else {
            type_text(tokens.iter()).parse()
        }
    }

    pub(super) fn separated<T>(
        &mut self,
        separator: &Token,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.takes_symbol(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// `(item, ...)`, which may be empty.
    pub(super) fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect_symbol(&Token::LParen)?;
        if self.takes_symbol(&Token::RParen) {
            return Ok(Vec::new());
        }
        let items = self.separated(&Token::Comma, item)?;
        self.expect_symbol(&Token::RParen).map(|()| items)
    }

    pub(super) fn one_or_list<T>(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if *self.token(0) == Token::LParen {
            self.list(item)
        } else {
            self.separated(&Token::Comma, item)
        }
    }

    /// `('key' = 'value', ...)`
    pub(super) fn options(&mut self) -> Result<Options> {
        self.list(|cursor| {
            let key = match cursor.token(0) {
                Token::Word(_) => cursor.name()?.join("."),
                _ => cursor.text()?,
            };
            cursor.takes_symbol(&Token::Eq);
            // The value may be a secret, so the error does not show it.
            let value = cursor.literal().map_err(|_| {
                let key = excerpt(&key);
                Error::invalid_argument(format!("option {key} needs a value in single quotes"))
            })?;
            let is_null = || Error::invalid_argument(format!("option {} is NULL", excerpt(&key)));
            Ok((key.clone(), value.ok_or_else(is_null)?))
        })
    }

    /// `(column = value, ...)`. A column without a value is left out.
    pub(super) fn partition(&mut self) -> Result<PartitionSpec> {
        let values = self.list(|cursor| {
            let name = cursor.identifier()?;
            cursor.takes_symbol(&Token::Eq).then(|| Ok((name, cursor.literal()?))).transpose()
        })?;
        Ok(values.into_iter().flatten().collect())
    }
}
