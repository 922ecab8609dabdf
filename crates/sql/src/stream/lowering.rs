//! From DataFusion's optimised plan to a [`Relation`], if the changes of all its operators can be derived.

use std::sync::Arc;

use alluvium_core::Error;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, DataFusionError, JoinType, UnnestOptions};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{self, Expr, LogicalPlan, TableScan, ident};

use super::plans::{self, columns};
use super::relation::{Join, Operator, Rank, Relation, Step};
use crate::PaimonTable;
use crate::error::{external, own};
use crate::provider::Role;

const RANKINGS: [&str; 3] = ["row_number", "rank", "dense_rank"];

/// Why a plan is no relation.
#[derive(Debug)]
pub(super) enum Obstacle {
    /// It has this, in words for EXPLAIN.
    Operator(String),
    Failure(Error),
}

type Lowered<T = Arc<Relation>> = Result<T, Obstacle>;

impl From<DataFusionError> for Obstacle {
    fn from(error: DataFusionError) -> Self {
        Self::Failure(own(error))
    }
}

impl Obstacle {
    /// For a plan that is known to be a relation.
    pub(super) fn into_failure(self) -> DataFusionError {
        external(match self {
            Self::Failure(error) => error,
            Self::Operator(what) => Error::internal(format!("a state cannot have {what}")),
        })
    }
}

fn obstacle<T>(what: &str) -> Lowered<T> {
    Err(Obstacle::Operator(what.into()))
}

/// The relation has the plan's columns, in order.
pub(super) fn lower(plan: &LogicalPlan) -> Lowered {
    Lowering::default().relation(plan)
}

pub(super) fn table_of(scan: &TableScan) -> Option<PaimonTable> {
    source_as_provider(&scan.source).ok()?.downcast_ref::<PaimonTable>().cloned()
}

/// An expression over a plan's columns, for the relation that has them under these names.
pub(super) fn renamed(expression: &Expr, schema: &DFSchema, names: &[String]) -> Lowered<Expr> {
    let is_subquery = |part: &Expr| {
        Ok(matches!(
            part,
            Expr::ScalarSubquery(_)
                | Expr::Exists(_)
                | Expr::InSubquery(_)
                | Expr::SetComparison(_)
        ))
    };
    if expression.exists(is_subquery)? {
        return obstacle("a subquery in an expression");
    }
    let rename = |part| {
        Ok(match part {
            Expr::Column(column) => {
                Transformed::yes(ident(&names[schema.index_of_column(&column)?]))
            }
            Expr::Alias(alias) => Transformed::yes(*alias.expr),
            other => Transformed::no(other),
        })
    };
    Ok(expression.clone().transform_up(rename).data()?)
}

#[derive(Default)]
struct Lowering {
    name_count: usize,
}

impl Lowering {
    fn names(&mut self, count: usize) -> Vec<String> {
        self.name_count += count;
        (self.name_count - count..self.name_count).map(|number| format!("#{number}")).collect()
    }

    fn relation(&mut self, plan: &LogicalPlan) -> Lowered {
        match plan {
            LogicalPlan::SubqueryAlias(alias) => self.relation(&alias.input),
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => self.relation(&sort.input),
            LogicalPlan::Sort(_) | LogicalPlan::Limit(_) => obstacle("a LIMIT"),
            LogicalPlan::Projection(projection) => {
                let input = self.relation(&projection.input)?;
                let values = all_renamed(&projection.expr, &projection.input, &input)?;
                Ok(self.project(input, values))
            }
            LogicalPlan::Filter(filter) => {
                let input = self.relation(&filter.input)?;
                let condition = renamed(&filter.predicate, filter.input.schema(), &input.columns)?;
                Ok(same_columns(input, Step::Filter(condition)))
            }
            LogicalPlan::Union(union) => {
                let inputs =
                    union.inputs.iter().map(|own| self.relation(own)).collect::<Lowered<_>>()?;
                Ok(Arc::new(Relation {
                    columns: self.names(plan.schema().fields().len()),
                    operator: Operator::Union(inputs),
                }))
            }
            LogicalPlan::TableScan(scan) if let Some(table) = table_of(scan) => {
                self.scan(scan, table)
            }
            LogicalPlan::TableScan(_) | LogicalPlan::Values(_) | LogicalPlan::EmptyRelation(_) => {
                let names = self.names(plan.schema().fields().len());
                let values = plan.schema().columns().into_iter().map(Expr::Column);
                let constant = plans::project(plan.clone(), values, &names)?;
                Ok(Arc::new(Relation {
                    columns: names,
                    operator: Operator::Constant(constant.into()),
                }))
            }
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::Window(window) => self.rank(window),
            LogicalPlan::Unnest(unnest) => self.unnest(unnest),
            LogicalPlan::Aggregate(_) => {
                obstacle("a GROUP BY of grouping sets, floats or nested values")
            }
            LogicalPlan::RecursiveQuery(_) => obstacle("a recursive query"),
            other => obstacle(&other.display().to_string()),
        }
    }

    fn project(&mut self, input: Arc<Relation>, values: Vec<Expr>) -> Arc<Relation> {
        let names = self.names(values.len());
        Relation::step_over(input, Step::Project(values), names)
    }

    /// The scan's filters become a step, which DataFusion pushes down again.
    fn scan(&mut self, scan: &TableScan, table: PaimonTable) -> Lowered {
        if scan.fetch.is_some() {
            return obstacle("a LIMIT");
        }
        let mut stored =
            Vec::from_iter(scan.projected_schema.fields().iter().map(|own| own.name().clone()));
        let returned_count = stored.len();
        let mut tested =
            Vec::from_iter(scan.filters.iter().flat_map(Expr::column_refs).map(|own| &own.name));
        tested.sort();
        for name in tested {
            stored.extend((!stored.contains(name)).then(|| name.clone()));
        }
        let names = self.names(stored.len());
        let rename = |part| match &part {
            Expr::Column(column)
                if let Some(index) = stored.iter().position(|own| *own == column.name) =>
            {
                Ok(Transformed::yes(ident(&names[index])))
            }
            _ => Ok(Transformed::no(part)),
        };
        let condition = scan.filters.iter().cloned().reduce(Expr::and);
        let condition = condition.map(|own| own.transform_up(rename).data()).transpose()?;
        let returned = columns(&names[..returned_count]);
        let relation =
            Arc::new(Relation { columns: names, operator: Operator::Scan(table.into(), stored) });
        Ok(match condition {
            Some(condition) => {
                self.project(same_columns(relation, Step::Filter(condition)), returned)
            }
            None => relation,
        })
    }

    fn join(&mut self, join: &logical_expr::Join) -> Lowered {
        use JoinType::*;
        let mut left = self.relation(&join.left)?;
        let mut right = self.relation(&join.right)?;
        let mut left_keys = all_renamed(join.on.iter().map(|own| &own.0), &join.left, &left)?;
        let mut right_keys = all_renamed(join.on.iter().map(|own| &own.1), &join.right, &right)?;
        let both = [&left.columns[..], &right.columns].concat();
        let schema = join.left.schema().join(join.right.schema())?;
        let filter = join.filter.as_ref().map(|own| renamed(own, &schema, &both)).transpose()?;
        let columns = match join.join_type {
            _ if join.null_aware => return obstacle("a NOT IN over values that may be null"),
            Inner => both,
            _ if join.on.is_empty() => return obstacle("an outer join without an equality"),
            Left | Right => both,
            LeftSemi | LeftAnti => left.columns.clone(),
            RightSemi | RightAnti => right.columns.clone(),
            Full => return obstacle("a FULL JOIN"),
            LeftMark | RightMark => return obstacle("a subquery in an expression"),
        };
        let mut join_type = join.join_type;
        let is_left_looked_up = join_type == Inner && left.has_table(Role::LookedUp);
        if is_left_looked_up || matches!(join_type, Right | RightSemi | RightAnti) {
            join_type = join_type.swap();
            std::mem::swap(&mut left, &mut right);
            std::mem::swap(&mut left_keys, &mut right_keys);
        }
        let own = Join {
            left,
            right,
            left_keys,
            right_keys,
            filter,
            join_type,
            nulls: join.null_equality,
            columns: columns.clone(),
        };
        Ok(Arc::new(Relation { columns, operator: Operator::Join(own.into()) }))
    }

    fn rank(&mut self, window: &logical_expr::Window) -> Lowered {
        let input = self.relation(&window.input)?;
        let names = self.names(window.window_expr.len());
        let mut partition = None;
        let mut functions = Vec::new();
        for (function, name) in
            all_renamed(&window.window_expr, &window.input, &input)?.into_iter().zip(&names)
        {
            let Expr::WindowFunction(function) = function else {
                return obstacle("an OVER clause");
            };
            let WindowFunction { fun, params } = &*function;
            if !RANKINGS.contains(&fun.name()) {
                return obstacle(&format!("{} with OVER", fun.name()));
            }
            if params.partition_by.is_empty()
                || *partition.get_or_insert(params.partition_by.clone()) != params.partition_by
            {
                return obstacle("a ranking without one PARTITION BY");
            }
            functions.push(Expr::WindowFunction(function).alias(name));
        }
        let columns = [input.columns.clone(), names].concat();
        let rank = Rank { input, functions, partition: partition.unwrap_or_default() };
        // The old rows are computed again, and must get the numbers that they had.
        let rank = rank.breaking_ties_by(&rank.input.columns);
        Ok(Arc::new(Relation { columns, operator: Operator::Rank(rank.into()) }))
    }

    fn unnest(&mut self, unnest: &logical_expr::Unnest) -> Lowered {
        let input = self.relation(&unnest.input)?;
        let is_in_place = unnest.dependency_indices.iter().copied().eq(0..input.columns.len());
        if !is_in_place
            || !unnest.struct_type_columns.is_empty()
            || unnest.list_type_columns.iter().any(|own| own.1.depth != 1)
        {
            return obstacle("an unnest of several levels");
        }
        let lists =
            unnest.list_type_columns.iter().map(|own| input.columns[own.0].clone()).collect();
        let options = UnnestOptions { recursions: Vec::new(), ..unnest.options.clone() };
        Ok(same_columns(input, Step::Unnest(lists, options)))
    }
}

fn same_columns(input: Arc<Relation>, step: Step) -> Arc<Relation> {
    let columns = input.columns.clone();
    Relation::step_over(input, step, columns)
}

fn all_renamed<'a>(
    expressions: impl IntoIterator<Item = &'a Expr>,
    plan: &LogicalPlan,
    relation: &Relation,
) -> Lowered<Vec<Expr>> {
    expressions.into_iter().map(|own| renamed(own, plan.schema(), &relation.columns)).collect()
}
