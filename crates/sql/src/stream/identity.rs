//! The columns that tell a relation's rows apart: the keys of the rows that they were made from.
//!
//! A query may not read them, so they are added where they are missing. Rows of a table without a key
//! get none.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use datafusion::common::{JoinType, ScalarValue};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{ident, lit};

use super::plans::columns;
use super::relation::{Join, Operator, Relation, Step};
use super::state_table::is_key_type;

/// A relation with at least its former columns, and those of them that identify a row.
struct Identified {
    relation: Arc<Relation>,
    identity: Vec<(String, DataType)>,
}

#[derive(Default)]
struct Identifier {
    name_count: usize,
}

/// The relation with at least its former columns, and the names of those that identify a row.
pub(super) fn with_identity(relation: &Arc<Relation>) -> PlanResult<(Arc<Relation>, Vec<String>)> {
    let Identified { relation, identity } = Identifier::default().identify(relation)?;
    Ok((relation, identity.into_iter().map(|(name, _)| name).collect()))
}

impl Identifier {
    fn name(&mut self) -> String {
        self.name_count += 1;
        format!("#identity{}", self.name_count)
    }

    fn identify(&mut self, relation: &Arc<Relation>) -> PlanResult<Identified> {
        let mut names = relation.columns.clone();
        let mut identity = Vec::new();
        let operator = match &relation.operator {
            Operator::Scan(table, stored) => {
                let mut stored = stored.clone();
                for key in table.identity.as_ref().unwrap_or(&table.table().schema().primary_keys) {
                    let data_type = table.schema().field_with_name(key)?.data_type().clone();
                    if !is_key_type(&data_type) {
                        continue;
                    }
                    let position = stored.iter().position(|own| own == key);
                    if position.is_none() {
                        names.push(self.name());
                        stored.push(key.clone());
                    }
                    identity.push((names[position.unwrap_or(names.len() - 1)].clone(), data_type));
                }
                Operator::Scan(table.clone(), stored)
            }
            Operator::Constant(_) => {
                return Ok(Identified { relation: relation.clone(), identity });
            }
            Operator::Step(input, Step::Project(values)) => {
                let input = self.identify(input)?;
                let mut values = values.clone();
                for (name, data_type) in input.identity {
                    let position = values.iter().position(|own| *own == ident(&name));
                    if position.is_none() {
                        values.push(ident(&name));
                        names.push(name);
                    }
                    identity.push((names[position.unwrap_or(names.len() - 1)].clone(), data_type));
                }
                Operator::Step(input.relation, Step::Project(values))
            }
            Operator::Step(input, step) => {
                let input = self.identify(input)?;
                identity = input.identity;
                names.clone_from(&input.relation.columns);
                Operator::Step(input.relation, step.clone())
            }
            Operator::Join(join) => {
                let mut join = Join::clone(join);
                let shows_right = matches!(join.join_type, JoinType::Inner | JoinType::Left);
                for side in
                    [&mut join.left].into_iter().chain(shows_right.then_some(&mut join.right))
                {
                    let own = self.identify(side)?;
                    names.extend_from_slice(&own.relation.columns[side.columns.len()..]);
                    identity.extend(own.identity);
                    *side = own.relation;
                }
                Operator::Join(Join { columns: names.clone(), ..join }.into())
            }
            Operator::Rank(rank) => {
                let input = self.identify(&rank.input)?;
                let added = &input.relation.columns[rank.input.columns.len()..];
                let mut rank = rank.breaking_ties_by(added);
                names.extend_from_slice(added);
                identity = input.identity;
                rank.input = input.relation;
                Operator::Rank(rank.into())
            }
            Operator::Union(inputs) => return self.identify_union(relation, inputs),
        };
        Ok(Identified { relation: Relation { columns: names, operator }.into(), identity })
    }

    /// Each input has columns of its own, which are null in the rows of the others.
    fn identify_union(
        &mut self,
        union: &Relation,
        inputs: &[Arc<Relation>],
    ) -> PlanResult<Identified> {
        let all = inputs.iter().map(|own| self.identify(own)).collect::<PlanResult<Vec<_>>>()?;
        let mut identity = vec![(self.name(), DataType::Int64)];
        for (_, data_type) in all.iter().flat_map(|own| &own.identity) {
            identity.push((self.name(), data_type.clone()));
        }
        let mut branches = Vec::new();
        for (index, input) in inputs.iter().enumerate() {
            let mut values = columns(&input.columns);
            values.push(lit(index as i64));
            for (owner, own) in all.iter().enumerate() {
                for (name, data_type) in &own.identity {
                    let null = lit(ScalarValue::try_new_null(data_type)?);
                    values.push(if owner == index { ident(name) } else { null });
                }
            }
            let names = values.iter().map(|_| self.name()).collect();
            let input = all[index].relation.clone();
            branches.push(Relation::step_over(input, Step::Project(values), names));
        }
        let added = identity.iter().map(|(name, _)| name.clone());
        let columns = union.columns.iter().cloned().chain(added).collect();
        let relation = Relation { columns, operator: Operator::Union(branches) };
        Ok(Identified { relation: relation.into(), identity })
    }
}
