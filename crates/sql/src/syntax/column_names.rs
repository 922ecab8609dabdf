//! Flink lets a SELECT have one column twice, where DataFusion needs a name for each.

use std::collections::HashSet;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Select, SelectItem, SelectItemQualifiedWildcardKind as Kind,
};

/// A repeated item gets its name with a number, as in `SELECT a, a`, which gives `a` and `a0`.
pub(super) fn name_repeated_items(select: &mut Select) {
    let all: HashSet<_> = select.projection.iter().filter_map(name_of).collect();
    let wildcards: Vec<_> = select.projection.iter().filter_map(plain_wildcard).collect();
    let mut taken = HashSet::new();
    for item in &mut select.projection {
        let Some(name) = name_of(item) else { continue };
        let (expression, is_in_wildcard) = match item {
            SelectItem::UnnamedExpr(expression) => {
                (expression.clone(), wildcards.iter().any(|table| is_column_of(table, expression)))
            }
            SelectItem::ExprWithAlias { expr, .. } => (expr.clone(), false),
            _ => continue,
        };
        if taken.insert(name.clone()) && !is_in_wildcard {
            continue;
        }
        let mut numbered = (0..).map(|number| format!("{name}{number}"));
        if let Some(free) = numbered.find(|free| !all.contains(free) && taken.insert(free.clone()))
        {
            *item =
                SelectItem::ExprWithAlias { expr: expression, alias: Ident::with_quote('`', free) };
        }
    }
}

fn name_of(item: &SelectItem) -> Option<String> {
    match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(alias.value.clone()),
        SelectItem::UnnamedExpr(expression) => Some(match uncast(expression) {
            Expr::Identifier(name) => name.value.clone(),
            Expr::CompoundIdentifier(parts) => parts.last()?.value.clone(),
            other => other.to_string(),
        }),
        _ => None,
    }
}

/// For `*` an empty name, and for `t.*` that of the table.
fn plain_wildcard(item: &SelectItem) -> Option<String> {
    match item {
        SelectItem::Wildcard(options) if options.to_string().is_empty() => Some(String::new()),
        SelectItem::QualifiedWildcard(Kind::ObjectName(table), options)
            if options.to_string().is_empty() =>
        {
            Some(table.0.last()?.as_ident()?.value.clone())
        }
        _ => None,
    }
}

fn is_column_of(table: &str, expression: &Expr) -> bool {
    match uncast(expression) {
        Expr::Identifier(_) => table.is_empty(),
        Expr::CompoundIdentifier(parts) => matches!(&parts[..], [own, _] if own.value == table),
        _ => false,
    }
}

/// DataFusion names a cast after its operand.
fn uncast(mut expression: &Expr) -> &Expr {
    while let Expr::Cast { expr, .. } | Expr::Nested(expr) = expression {
        expression = expr;
    }
    expression
}
