//! Takes out, or respells, those of Flink's tokens that DataFusion's parser has no grammar for.

use std::collections::BTreeMap;

use alluvium_core::{DataType, Error, Result, TypeKind};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{
    Location, Token, TokenWithSpan, Tokenizer, Whitespace,
};

use super::cursor::{Cursor, is_word, type_text};
use super::{Options, TableHints, json_clauses, windows};

const TIME_TRAVEL: [(&str, bool); 5] = [
    ("FOR SYSTEM_TIME AS OF", false),
    ("FOR TIMESTAMP AS OF", false),
    ("TIMESTAMP AS OF", false),
    ("FOR VERSION AS OF", true),
    ("VERSION AS OF", true),
];

/// The hints, by where the name that they follow ends.
pub(super) type PlacedHints = BTreeMap<Location, TableHints>;

/// The tokens without blanks, hints and time travel.
pub(super) fn prepare(tokens: Vec<TokenWithSpan>) -> Result<(Vec<TokenWithSpan>, PlacedHints)> {
    let mut hints = PlacedHints::new();
    let mut kept = Vec::new();
    for token in tokens {
        if let Token::Whitespace(Whitespace::MultiLineComment(comment)) = &token.token {
            let options = options_in(comment)
                .map_err(|error| error.context(format!("the hint{}", token.span.start)))?;
            if let Some(options) = options {
                after_last(&mut kept, &mut hints).options.extend(options);
            }
        } else if !is_blank(&token) {
            kept.push(token);
        }
    }
    let kept = without_time_travel(kept, &mut hints)?;
    Ok((respelled(json_clauses::as_arguments(windows::with_subqueries(kept))), hints))
}

/// The hints of the table that the tokens end with.
fn after_last<'a>(tokens: &mut [TokenWithSpan], hints: &'a mut PlacedHints) -> &'a mut TableHints {
    let hints =
        hints.entry(tokens.last().map_or(Location::empty(), |last| last.span.end)).or_default();
    // The parser keeps the place only of a name.
    if let Some(last) = tokens.last_mut()
        && let Token::SingleQuotedString(path) = &last.token
    {
        last.token = Token::make_word(path, Some('`'));
        hints.is_file = true;
    }
    hints
}

/// Flink's other hints choose how a query runs, and only a lookup's retries can change its result.
fn options_in(comment: &str) -> Result<Option<Options>> {
    let Some(text) = comment.strip_prefix('+') else { return Ok(None) };
    let tokens = Tokenizer::new(&GenericDialect, text)
        .tokenize()
        .map_err(|error| Error::invalid_argument(error.message))?;
    let mut cursor = Cursor::new(tokens.into_iter().map(TokenWithSpan::wrap).collect());
    let mut options = None::<Options>;
    while !cursor.is_at_end() {
        if cursor.takes("OPTIONS") {
            options.get_or_insert_default().extend(cursor.options()?)
        } else if *cursor.token(0) == Token::SingleQuotedString("retry-predicate".into()) {
            return Err(Error::unsupported(
                "a lookup cannot be retried ('retry-predicate'); a JOIN without FOR SYSTEM_TIME gives a row its partner whenever that comes",
            ));
        } else {
            cursor.0.advance_token()
        }
    }
    Ok(options)
}

fn without_time_travel(
    tokens: Vec<TokenWithSpan>,
    hints: &mut PlacedHints,
) -> Result<Vec<TokenWithSpan>> {
    let mut cursor = Cursor::new(tokens);
    let mut kept = Vec::new();
    while !cursor.is_at_end() {
        let may_start = (1..=2).any(|offset| is_word(cursor.token(offset + 1), "OF"));
        match TIME_TRAVEL.iter().find(|(words, _)| may_start && cursor.takes(words)) {
            Some((_, true)) => {
                let version = cursor.literal()?.unwrap_or_default();
                after_last(&mut kept, hints).options.push(("scan.version".into(), version));
            }
            Some((_, false)) => after_last(&mut kept, hints).as_of = Some(cursor.expression()?),
            None => kept.push(cursor.0.next_token()),
        }
    }
    Ok(kept)
}

/// Turns `MAP[k, v]` into a call, and a type that only Flink has, in a CAST, into one quoted name.
fn respelled(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut kept = Vec::<TokenWithSpan>::new();
    let mut openers = Vec::new();
    for mut token in tokens {
        let follows = |word| kept.last().is_some_and(|last| is_word(&last.token, word));
        match token.token {
            Token::LBracket if follows("MAP") => {
                if let Some(name) = kept.last_mut() {
                    name.token = Token::make_word("make_map", None);
                }
                token.token = Token::LParen;
                openers.push((kept.len(), false));
            }
            Token::LBracket | Token::LParen => {
                openers.push((kept.len(), follows("CAST") || follows("TRY_CAST")))
            }
            Token::RBracket | Token::RParen => match openers.pop() {
                Some((opener, true)) => quote_type(&mut kept, opener),
                Some((opener, false)) if kept[opener].token == Token::LParen => {
                    token.token = Token::RParen
                }
                _ => {}
            },
            _ => {}
        }
        kept.push(token);
    }
    kept
}

fn quote_type(tokens: &mut Vec<TokenWithSpan>, opener: usize) {
    let Some(start) = (opener + 1..tokens.len()).rfind(|&at| is_word(&tokens[at - 1].token, "AS"))
    else {
        return;
    };
    let text = type_text(tokens[start..].iter().map(|token| &token.token));
    let is_only_flinks =
        |kind: TypeKind| kind.is_nested() || matches!(kind, TypeKind::TimestampLtz(_));
    if text.parse::<DataType>().is_ok_and(|parsed| is_only_flinks(parsed.kind)) {
        tokens.truncate(start + 1);
        tokens[start].token = Token::make_word(&text, Some('`'));
    }
}

pub(super) fn is_blank(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::Whitespace(_))
}
