//! What a statement says about a table besides its name. It travels in the syntax tree, in the place
//! of SQL Server's table hints, so that a view keeps it.

use datafusion::sql::sqlparser::ast::{Expr, Ident, Value};

use super::Options;

const AS_OF: &str = "as of";
const FILE: &str = "file";
const TARGET: &str = "target";

#[derive(Debug, Clone, Default)]
pub(crate) struct TableHints {
    pub options: Options,
    /// A time, or for a lookup join the column that has the processing time.
    pub as_of: Option<Expr>,
    /// The name is a path.
    pub is_file: bool,
    /// The statement changes this table's rows.
    pub is_target: bool,
}

impl TableHints {
    pub(crate) fn decode(expressions: &[Expr]) -> Self {
        let mut hints = Self::default();
        for expression in expressions {
            let Expr::Named { expr, name } = expression else { continue };
            match (name.quote_style, name.value.as_str(), &**expr) {
                (Some(_), key, Expr::Value(value)) => hints
                    .options
                    .push((key.into(), value.clone().into_string().unwrap_or_default())),
                (_, AS_OF, time) => hints.as_of = Some(time.clone()),
                (_, FILE, _) => hints.is_file = true,
                _ => hints.is_target = true,
            }
        }
        hints
    }

    pub(crate) fn encode(self) -> Vec<Expr> {
        let named = |name, expr| Expr::Named { name, expr: Box::new(expr) };
        let options = self.options.into_iter().map(|(key, value)| {
            named(Ident::with_quote('`', key), Expr::value(Value::SingleQuotedString(value)))
        });
        let flags =
            [(FILE, self.is_file), (TARGET, self.is_target)].into_iter().filter(|flag| flag.1);
        options
            .chain(self.as_of.map(|time| named(Ident::new(AS_OF), time)))
            .chain(flags.map(|(name, _)| named(Ident::new(name), Expr::value(Value::Null))))
            .collect()
    }
}
