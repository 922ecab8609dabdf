//! Turns the clauses of the JSON functions into arguments, as the parser has no grammar for them.
//!
//! ```text
//! JSON_VALUE(j, '$.a' RETURNING INT DEFAULT 0 ON EMPTY)
//! CAST(JSON_VALUE(j, '$.a', 'VALUE', 0, 'VALUE', NULL) AS INT)
//! ```

use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::cursor::is_word;

const FUNCTIONS: [&str; 3] = ["JSON_VALUE", "JSON_QUERY", "JSON_EXISTS"];
const CLAUSE_STARTS: [&str; 10] = [
    "RETURNING",
    "WITH",
    "WITHOUT",
    "NULL",
    "ERROR",
    "DEFAULT",
    "EMPTY",
    "TRUE",
    "FALSE",
    "UNKNOWN",
];

/// A call whose clauses make no sense is left for the parser to refuse.
pub(super) fn as_arguments(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut kept = Vec::<TokenWithSpan>::new();
    // For each open bracket, where it is, and where the last comma within it is.
    let mut open = Vec::<(usize, Option<usize>)>::new();
    for token in tokens {
        match token.token {
            Token::LParen | Token::LBracket => open.push((kept.len(), None)),
            Token::Comma if let Some((_, comma)) = open.last_mut() => *comma = Some(kept.len()),
            Token::RParen | Token::RBracket => {
                if let Some((bracket @ 1.., Some(comma))) = open.pop()
                    && let Some(name) =
                        FUNCTIONS.iter().find(|own| is_word(&kept[bracket - 1].token, own))
                {
                    let is_clause = |own: &TokenWithSpan| {
                        CLAUSE_STARTS.iter().any(|word| is_word(&own.token, word))
                    };
                    let start = (comma + 2..kept.len())
                        .find(|&index| is_clause(&kept[index]))
                        .unwrap_or(kept.len());
                    let clauses = Vec::from_iter(kept[start..].iter().map(|own| own.token.clone()));
                    if let Some(clauses) = Clauses::parse(name, &clauses) {
                        kept.truncate(start);
                        clauses.append_to(&mut kept, bracket - 1, token.span);
                        continue;
                    }
                }
            }
            _ => {}
        }
        kept.push(token);
    }
    kept
}

struct Clauses {
    /// For ON EMPTY and ON ERROR, the value to give, or `None` to fail.
    fallbacks: [Option<Vec<Token>>; 2],
    wrapper: Option<&'static str>,
    returned_type: Option<Vec<Token>>,
}

fn text(text: &str) -> Token {
    Token::SingleQuotedString(text.into())
}

impl Clauses {
    fn parse(name: &str, mut rest: &[Token]) -> Option<Self> {
        let null = Token::make_keyword("NULL");
        let usual = if name == "JSON_EXISTS" { text("FALSE") } else { null.clone() };
        let mut clauses = Self {
            fallbacks: [Some(vec![usual.clone()]), Some(vec![usual])],
            wrapper: (name == "JSON_QUERY").then_some("NONE"),
            returned_type: None,
        };
        let position = |tokens: &[Token], word| tokens.iter().position(|own| is_word(own, word));
        while let [first, after @ ..] = rest {
            if is_word(first, "RETURNING") && name == "JSON_VALUE" {
                let end = CLAUSE_STARTS
                    .iter()
                    .filter_map(|word| position(after, word))
                    .min()
                    .unwrap_or(after.len());
                clauses.returned_type = Some(after[..end].to_vec());
                rest = &after[end..];
            } else if is_word(first, "WITH") || is_word(first, "WITHOUT") {
                let end = position(after, "WRAPPER")?;
                *clauses.wrapper.as_mut()? = match position(&after[..end], "CONDITIONAL") {
                    _ if is_word(first, "WITHOUT") => "NONE",
                    Some(_) => "CONDITIONAL",
                    None => "UNCONDITIONAL",
                };
                rest = &after[end + 1..];
            } else {
                let on = position(after, "ON")?;
                let case = ["EMPTY", "ERROR"]
                    .iter()
                    .position(|word| after.get(on + 1).is_some_and(|own| is_word(own, word)))?;
                clauses.fallbacks[case] = match (&*first.to_string().to_uppercase(), &after[..on]) {
                    ("ERROR", []) => None,
                    ("NULL" | "UNKNOWN", []) => Some(vec![null.clone()]),
                    (truth @ ("TRUE" | "FALSE"), []) => Some(vec![text(truth)]),
                    ("EMPTY", [kind]) => {
                        Some(vec![text(if is_word(kind, "ARRAY") { "[]" } else { "{}" })])
                    }
                    ("DEFAULT", value) => Some(value.to_vec()),
                    _ => return None,
                };
                rest = &after[on + 2..];
            }
        }
        Some(clauses)
    }

    /// Completes the call that starts at `start`.
    fn append_to(self, tokens: &mut Vec<TokenWithSpan>, start: usize, span: Span) {
        let mut more = Vec::new();
        for fallback in self.fallbacks {
            more.extend([
                Token::Comma,
                text(if fallback.is_some() { "VALUE" } else { "ERROR" }),
                Token::Comma,
            ]);
            more.extend(fallback.unwrap_or(vec![Token::make_keyword("NULL")]));
        }
        more.extend(self.wrapper.into_iter().flat_map(|own| [Token::Comma, text(own)]));
        more.push(Token::RParen);
        let placed = |token| TokenWithSpan::new(token, span);
        if let Some(returned) = self.returned_type {
            tokens.splice(start..start, [Token::make_keyword("CAST"), Token::LParen].map(placed));
            more.push(Token::make_keyword("AS"));
            more.extend(returned);
            more.push(Token::RParen);
        }
        tokens.extend(more.into_iter().map(placed));
    }
}
