//! The columns that tell a relation's rows apart, or nearly: the key of its first table.
//!
//! A query may not read them, so they are added where they are missing.

use std::sync::Arc;

use datafusion::logical_expr::ident;

use super::relation::{Join, Operator, Relation, Step};
use super::state_table::is_key_type;

impl Relation {
    /// The relation with at least its former columns, and the names of those that identify a row.
    pub(super) fn with_identity(self: &Arc<Self>) -> (Arc<Self>, Vec<String>) {
        let mut columns = self.columns.clone();
        let mut identity = Vec::new();
        let operator = match &self.operator {
            Operator::Scan(table, stored) => {
                let mut stored = stored.clone();
                let schema = table.table().schema();
                for key in schema.fields_named(&schema.primary_keys) {
                    if !is_key_type(&key.data_type.kind.to_arrow()) {
                        continue;
                    }
                    let position = stored.iter().position(|own| *own == key.name);
                    if position.is_none() {
                        columns.push(format!("#identity{}", identity.len()));
                        stored.push(key.name);
                    }
                    identity.push(columns[position.unwrap_or(columns.len() - 1)].clone());
                }
                Operator::Scan(table.clone(), stored)
            }
            Operator::Step(input, Step::Project(values)) => {
                let (input, below) = input.with_identity();
                let mut values = values.clone();
                for name in below {
                    let position = values.iter().position(|own| *own == ident(&name));
                    if position.is_none() {
                        values.push(ident(&name));
                        columns.push(name);
                    }
                    identity.push(columns[position.unwrap_or(columns.len() - 1)].clone());
                }
                Operator::Step(input, Step::Project(values))
            }
            Operator::Step(input, step) => {
                let (input, identity) = input.with_identity();
                return (
                    Self::step_over(input.clone(), step.clone(), input.columns.clone()),
                    identity,
                );
            }
            Operator::Join(join) => {
                let left;
                (left, identity) = join.left.with_identity();
                columns.extend_from_slice(&left.columns[join.left.columns.len()..]);
                Operator::Join(Join { left, columns: columns.clone(), ..Join::clone(join) }.into())
            }
            // More columns would change how a ranking breaks its ties.
            Operator::Rank(_) | Operator::Union(_) | Operator::Constant(_) => {
                return (self.clone(), identity);
            }
        };
        (Self { columns, operator }.into(), identity)
    }
}
