//! The query that finds what a statement changes. UPDATE and DELETE are a MERGE without a source:
//!
//! ```sql
//! SELECT CASE WHEN matched AND ... THEN 0 ... END,  -- the clause that applies
//!        t.a, t.b,                                  -- the stored row, or its number
//!        CASE clause WHEN 0 THEN ... ELSE t.a END, ...
//! FROM t JOIN s ON ... WHERE clause IS NOT NULL ORDER BY the stored row, nulls last
//! ```

use std::ops::ControlFlow;

use alluvium::Table;
use alluvium_core::{Error, Field, Result, excerpt, field_index};
use datafusion::sql::sqlparser::ast::{
    AssignmentTarget, Expr, Ident, Merge, MergeAction, MergeClause, MergeClauseKind,
    MergeInsertKind, MergeUpdateKind, Query, TableAlias, TableFactor, Value, VisitMut, VisitorMut,
};

use super::changes::Action;
use crate::syntax::{Name, Options, Revise, TableHints, Template, name_of};
use crate::write::column_functions::assigned;

/// True in each of a source's rows, and so null where an outer join has none.
const SOURCE_MARK: &str = "`the source has a row`";

pub(super) struct ChangeQuery {
    pub query: Box<Query>,
    pub clauses: Vec<Clause>,
    /// The columns of the stored row that follow the clause's number.
    pub stored_count: usize,
    /// Those of them that tell it from all others.
    pub identity: Vec<usize>,
    pub is_merge: bool,
}

pub(super) struct Clause {
    pub action: Action,
    /// By column.
    pub values: Vec<Option<Expr>>,
    kind: MergeClauseKind,
    pub condition: Option<Expr>,
}

struct Builder<'a> {
    fields: &'a [Field],
    alias: Ident,
    source_alias: Option<Ident>,
}

pub(super) fn target_of(statement: &Revise) -> Result<(Name, Options)> {
    let table = match statement {
        Revise::Update { table, .. } | Revise::Delete { table, .. } => table,
        Revise::Merge(merge) => &merge.table,
    };
    let TableFactor::Table { name, with_hints, args: None, .. } = table else {
        return Err(Error::invalid_argument("only a table's rows can be changed"));
    };
    match TableHints::decode(with_hints) {
        TableHints { as_of: None, options, .. } => Ok((name_of(name)?, options)),
        _ => Err(Error::invalid_argument("an earlier state of a table cannot be changed")),
    }
}

impl ChangeQuery {
    pub(super) fn has(&self, action: Action) -> bool {
        self.clauses.iter().any(|clause| clause.action == action)
    }

    /// `scanned` are the table's columns, and without a key the row's number.
    pub(super) fn new(statement: Revise, table: &Table, scanned: &[Field]) -> Result<Self> {
        let (schema, mut template) = (table.schema(), Template::default());
        let builder = |table: &TableFactor| {
            Ok::<_, Error>(Builder {
                fields: &schema.fields,
                alias: alias_of(table).ok_or_else(|| Error::internal("no name"))?,
                source_alias: None,
            })
        };
        let only = |action, values, condition| {
            vec![Clause { action, values, kind: MergeClauseKind::Matched, condition }]
        };
        let is_merge = matches!(statement, Revise::Merge(_));
        let (builder, clauses, from) = match statement {
            Revise::Update { table, assignments, condition } => {
                let builder = builder(&table)?;
                let clauses = only(Action::Update, builder.values(assignments)?, condition);
                (builder, clauses, template.hold_table(as_target(table)))
            }
            Revise::Delete { table, condition } => (
                builder(&table)?,
                only(Action::Delete, Vec::new(), condition),
                template.hold_table(as_target(table)),
            ),
            Revise::Merge(merge) => {
                let builder =
                    Builder { source_alias: alias_of(&merge.source), ..builder(&merge.table)? };
                let clauses: Vec<_> = merge
                    .clauses
                    .iter()
                    .map(|clause| builder.clause(clause))
                    .collect::<Result<_>>()?;
                let from = builder.join(*merge, &clauses, &mut template)?;
                (builder, clauses, from)
            }
        };
        let (stored, identity) = match table.kind().has_key() {
            true => {
                let is_in_key = |name| {
                    schema.primary_keys.contains(name) || schema.partition_keys.contains(name)
                };
                let mut identity = Vec::from_iter(
                    (0..scanned.len()).filter(|&column| is_in_key(&scanned[column].name)),
                );
                identity.sort_by_key(|&column| scanned[column].data_type.nullable);
                (scanned, identity)
            }
            false => (&scanned[schema.fields.len()..], vec![0]),
        };
        let mut columns: Vec<_> =
            stored.iter().map(|field| template.hold(builder.column(field))).collect();
        let (choice, condition) =
            choice(&clauses, is_merge.then(|| columns[identity[0]].as_str()), &mut template);
        if clauses.iter().any(|clause| clause.action != Action::Delete) {
            columns.extend(
                (0..schema.fields.len())
                    .map(|column| builder.new_value(column, &clauses, &choice, &mut template)),
            );
        }
        let columns = columns
            .iter()
            .enumerate()
            .map(|(index, column)| format!(", {column} AS `value {index}`"));
        let mut text = format!(
            "SELECT {choice} AS `clause number`{} FROM {from} WHERE {condition}",
            String::from_iter(columns)
        );
        // The order brings a row's repeats together, lets files be rewritten in one pass, and puts an
        // insert after a delete of its key.
        if (is_merge || !table.kind().has_key())
            && clauses.iter().any(|clause| clause.action != Action::Insert)
        {
            text += &format!(
                " ORDER BY {}",
                Vec::from_iter(identity.iter().map(|index| format!("`value {index}` NULLS LAST")))
                    .join(", ")
            );
        }
        Ok(Self {
            query: template.query(&text)?,
            clauses,
            stored_count: stored.len(),
            identity,
            is_merge,
        })
    }
}

/// The text of the number of the clause that applies, and of whether there is one. `key` is null
/// where a join has no stored row.
fn choice(clauses: &[Clause], key: Option<&str>, template: &mut Template) -> (String, String) {
    let mut condition = |clause: &Clause| {
        clause.condition.clone().map_or("TRUE".into(), |condition| template.hold(condition))
    };
    let Some(key) = key else { return ("0".into(), condition(&clauses[0])) };
    let has_mark = clauses.iter().any(|clause| clause.kind == MergeClauseKind::NotMatchedBySource);
    let branches = clauses.iter().enumerate().map(|(index, clause)| {
        let sides = match clause.kind {
            MergeClauseKind::Matched if has_mark => format!("{key} IS NOT NULL AND {SOURCE_MARK}"),
            MergeClauseKind::Matched => format!("{key} IS NOT NULL"),
            MergeClauseKind::NotMatchedBySource => format!("{SOURCE_MARK} IS NULL"),
            _ => format!("{key} IS NULL"),
        };
        format!("WHEN {sides} AND {} THEN {index} ", condition(clause))
    });
    let choice = format!("CASE {}END", String::from_iter(branches));
    (choice.clone(), format!("{choice} IS NOT NULL"))
}

fn alias_of(table: &TableFactor) -> Option<Ident> {
    match table {
        TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. } => Some(alias.name.clone()),
        TableFactor::Table { name, .. } => {
            name.0.last()?.as_ident().map(|name| Ident::with_quote('`', &name.value))
        }
        _ => None,
    }
}

fn as_target(mut table: TableFactor) -> TableFactor {
    if let TableFactor::Table { with_hints, .. } = &mut table {
        *with_hints = TableHints { is_target: true, ..TableHints::default() }.encode();
    }
    table
}

impl Builder<'_> {
    fn column(&self, field: &Field) -> Expr {
        Expr::CompoundIdentifier(vec![self.alias.clone(), Ident::with_quote('`', &field.name)])
    }

    fn source_alias(&self) -> Result<Ident> {
        self.source_alias.clone().ok_or_else(|| {
            Error::invalid_argument("the source of this MERGE needs a name: USING (...) AS s")
        })
    }

    fn values(&self, assignments: Vec<(Name, Expr)>) -> Result<Vec<Option<Expr>>> {
        let mut values = vec![None; self.fields.len()];
        for (name, value) in assignments {
            let column = match &name[..] {
                [column] => column,
                [table, column] if *table == self.alias.value => column,
                _ => {
                    return Err(Error::unsupported(format!(
                        "setting a part of a column, {}, is not supported",
                        excerpt(&name.join("."))
                    )));
                }
            };
            if values[field_index(self.fields, column)?].replace(value).is_some() {
                return Err(Error::invalid_argument(format!(
                    "column {} is set twice",
                    excerpt(column)
                )));
            }
        }
        Ok(values)
    }

    fn clause(&self, clause: &MergeClause) -> Result<Clause> {
        let same_named = || {
            let source = self.source_alias()?;
            let column = |field: &Field| {
                Some(Expr::CompoundIdentifier(vec![
                    source.clone(),
                    Ident::with_quote('`', &field.name),
                ]))
            };
            Ok::<_, Error>(self.fields.iter().map(column).collect())
        };
        let (action, mut values) = match &clause.action {
            MergeAction::Delete { .. } => (Action::Delete, Vec::new()),
            MergeAction::Update(update)
                if update.update_predicate.is_none() && update.delete_predicate.is_none() =>
            {
                match &update.kind {
                    MergeUpdateKind::Wildcard => (Action::Update, same_named()?),
                    MergeUpdateKind::Set(assignments) => {
                        let pairs = assignments.iter().map(|assignment| match &assignment.target {
                            AssignmentTarget::ColumnName(name) => {
                                Ok((name_of(name)?, assignment.value.clone()))
                            }
                            AssignmentTarget::Tuple(_) => {
                                Err(Error::unsupported("SET (a, b) is not supported"))
                            }
                        });
                        (Action::Update, self.values(pairs.collect::<Result<_>>()?)?)
                    }
                }
            }
            MergeAction::Insert(insert) if insert.insert_predicate.is_none() => {
                match &insert.kind {
                    MergeInsertKind::Values(list) => {
                        let mut names: Vec<_> =
                            insert.columns.iter().map(name_of).collect::<Result<_>>()?;
                        if names.is_empty() {
                            names.extend(self.fields.iter().map(|field| vec![field.name.clone()]));
                        }
                        let row = list
                            .rows
                            .first()
                            .filter(|row| list.rows.len() == 1 && row.content.len() == names.len());
                        let row = row.ok_or_else(|| {
                            Error::invalid_argument(format!(
                                "this INSERT takes one row of {} values",
                                names.len()
                            ))
                        })?;
                        (
                            Action::Insert,
                            self.values(names.into_iter().zip(row.content.clone()).collect())?,
                        )
                    }
                    _ => (Action::Insert, same_named()?),
                }
            }
            other => {
                return Err(Error::unsupported(format!(
                    "{} is not supported in a MERGE",
                    excerpt(&other.to_string())
                )));
            }
        };
        // Where only one side has a row, a bare column is that side's.
        let (kind, mut condition) = (clause.clause_kind, clause.predicate.clone());
        let side = match kind {
            MergeClauseKind::Matched => None,
            MergeClauseKind::NotMatchedBySource => Some(self.alias.clone()),
            _ => self.source_alias.clone(),
        };
        if let Some(table) = side {
            let mut qualifier = Qualifier { table, query_depth: 0 };
            let _ = (values.visit(&mut qualifier), condition.visit(&mut qualifier));
        }
        Ok(Clause { action, values, kind, condition })
    }

    fn join(&self, merge: Merge, clauses: &[Clause], template: &mut Template) -> Result<String> {
        if clauses.is_empty() || merge.output.is_some() {
            return Err(Error::unsupported(
                "a MERGE needs a WHEN clause, and takes no OUTPUT or RETURNING",
            ));
        }
        let keeps_source = clauses.iter().any(|clause| clause.action == Action::Insert);
        let keeps_target =
            clauses.iter().any(|clause| clause.kind == MergeClauseKind::NotMatchedBySource);
        let mut source = merge.source;
        if keeps_target {
            let mut inner = Template::default();
            let text = format!("SELECT *, TRUE AS {SOURCE_MARK} FROM {}", inner.hold_table(source));
            let alias = TableAlias {
                explicit: true,
                name: self.source_alias()?,
                columns: Vec::new(),
                at: None,
            };
            source = TableFactor::Derived {
                lateral: false,
                subquery: inner.query(&text)?,
                alias: Some(alias),
                sample: None,
            };
        }
        let kind = ["INNER", "LEFT", "RIGHT", "FULL"]
            [usize::from(keeps_source) + 2 * usize::from(keeps_target)];
        let (source, target) =
            (template.hold_table(source), template.hold_table(as_target(merge.table)));
        Ok(format!("{source} {kind} JOIN {target} ON {}", template.hold(*merge.on)))
    }

    fn new_value(
        &self,
        column: usize,
        clauses: &[Clause],
        choice: &str,
        template: &mut Template,
    ) -> String {
        let field = &self.fields[column];
        let mut branches = String::new();
        for (index, clause) in clauses.iter().enumerate() {
            let is_insert = clause.action == Action::Insert;
            if let Some(value) = clause
                .values
                .get(column)
                .cloned()
                .flatten()
                .or(is_insert.then(|| Expr::value(Value::Null)))
            {
                branches += &format!(
                    "WHEN {index} THEN {} ",
                    template.hold(assigned(field, value, is_insert))
                );
            }
        }
        match branches.is_empty() {
            true => template.hold(self.column(field)),
            false => format!(
                "CASE {choice} {branches}ELSE {} END",
                template.hold(assigned(field, self.column(field), false))
            ),
        }
    }
}

/// Puts a table's name before the bare columns outside subqueries.
struct Qualifier {
    table: Ident,
    query_depth: usize,
}

impl VisitorMut for Qualifier {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.query_depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.query_depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<()> {
        if let Expr::Identifier(name) = expression
            && self.query_depth == 0
            && !(name.quote_style.is_none() && name.value.eq_ignore_ascii_case("DEFAULT"))
        {
            *expression = Expr::CompoundIdentifier(vec![self.table.clone(), name.clone()]);
        }
        ControlFlow::Continue(())
    }
}
