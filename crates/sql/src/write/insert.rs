//! INSERT INTO, INSERT OVERWRITE and CREATE TABLE AS.

use std::sync::Arc;

use alluvium::{OverwriteScope, Table};
use alluvium_core::options::MergeEngine;
use alluvium_core::{Error, Field, Result, excerpt, field_index};
use alluvium_runtime::{CommitPolicy, Pipeline};
use alluvium_write::{ColumnDefaults, EditOutput};
use arrow::array::{ArrayRef, RecordBatch, StringArray, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::Schema;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion::sql::sqlparser::ast::{Expr, Query, SetExpr, Value};

use super::column_functions::{self, assigned};
use super::feed;
use crate::Written;
use crate::environment::Environment;
use crate::plan::{Planner, Purpose, updated_by};
use crate::syntax::{Insert, PartitionSpec};
use crate::types::assignment::assign_to;
use crate::types::plain_types::plain_type;

/// Where each of the table's columns gets its values.
pub(crate) struct Mapping {
    /// For the query's columns, in order.
    pub queried: Vec<Field>,
    /// Each with its one value.
    pub constants: Vec<(String, ArrayRef)>,
}

pub(crate) fn insert(environment: &Environment, mut insert: Insert) -> Result<Written> {
    let table =
        environment.open(&environment.namespace.current.table(&insert.table)?, insert.options)?;
    let mut planner = Planner::new(environment, Purpose::Write)?;
    let mapping = Mapping::new(&table, insert.columns.as_deref(), &insert.partition, &planner)?;
    // DataFusion would first find one type for each column of a VALUES list, and lose digits to it.
    if let SetExpr::Values(values) = &mut *insert.query.body {
        column_functions::declare(&mut planner, &mapping.queried)?;
        for row in &mut values.rows {
            mapping.check_count(row.content.len())?;
            for (value, field) in row.content.iter_mut().zip(&mapping.queried) {
                *value = assigned(field, std::mem::replace(value, Expr::value(Value::Null)), false);
            }
        }
    }
    let mut pipeline = Pipeline::new([table.clone()]);
    if insert.is_overwrite {
        let is_dynamic = table.options().commit.dynamic_partition_overwrite;
        pipeline = pipeline.overwrite(match partition_values(&table, &insert.partition) {
            values if is_dynamic || values.is_empty() => OverwriteScope::ByOption,
            values => OverwriteScope::Partitions(values),
        });
    }
    let plan = planner.plan_query(insert.query)?;
    if insert.is_overwrite && plan.boundedness().is_unbounded() {
        return Err(Error::invalid_argument(
            "INSERT OVERWRITE is one commit, and cannot take endless rows",
        ));
    }
    write(environment, &planner, plan, &table, pipeline, mapping)
}

/// `stage` gets the query's columns. The table appears with its rows, or not at all.
pub(crate) fn create_from_query(
    environment: &Environment,
    query: Box<Query>,
    stage: impl FnOnce(&Schema) -> Result<Table>,
) -> Result<Written> {
    let planner = Planner::new(environment, Purpose::Write)?;
    let plan = planner.plan_query(query)?;
    let schema = created_columns(&plan.schema());
    let table = stage(&schema)?;
    let names = Vec::from_iter(schema.fields().iter().map(|field| field.name().clone()));
    let mapping = Mapping::new(&table, Some(&names), &Vec::new(), &planner)?;
    write(environment, &planner, plan, &table, Pipeline::new([table.clone()]), mapping)
}

/// The columns of a table that is made from a query's.
pub(crate) fn created_columns(queried: &Schema) -> Schema {
    let nullable = |field: &Arc<arrow::datatypes::Field>| {
        arrow::datatypes::Field::new(field.name(), plain_type(field.data_type()), true)
    };
    Schema::new(queried.fields().iter().map(nullable).collect::<Vec<_>>())
}

/// The partition's values, as the library takes them.
pub(crate) fn partition_values(table: &Table, partition: &PartitionSpec) -> Vec<(String, String)> {
    let null = &table.options().partition.default_name;
    partition
        .iter()
        .map(|(name, text)| (name.clone(), text.as_ref().unwrap_or(null).clone()))
        .collect()
}

fn write(
    environment: &Environment,
    planner: &Planner,
    plan: Arc<dyn ExecutionPlan>,
    table: &Table,
    mut pipeline: Pipeline,
    mapping: Mapping,
) -> Result<Written> {
    mapping.check_count(plan.schema().fields().len())?;
    if let Some(keys) = updated_by(&plan)? {
        mapping.check_replaces_by(table, &keys)?;
    }
    if plan.boundedness().is_unbounded() {
        let interval = environment.settings.commit_interval()?;
        tracing::warn!(
            "the rows are endless: they are committed every {interval:?}, until an interrupt"
        );
        pipeline = pipeline
            .commit_policy(CommitPolicy { interval: Some(interval), ..CommitPolicy::default() });
    }
    let zone = planner.relations.zone().clone();
    let progress =
        feed::run(environment, table, pipeline, planner.rows(plan)?, move |rows, outlet| {
            for batch in rows {
                let batch = batch?;
                let queried = (mapping.queried.iter().zip(batch.columns()))
                    .map(|(field, values)| Ok((&field.name, assign_to(values, field, &zone)?)));
                let firsts = UInt32Array::from_value(0, batch.num_rows());
                let constants = mapping
                    .constants
                    .iter()
                    .map(|(name, value)| Ok((name, take(value, &firsts, None)?)));
                outlet.send(
                    RecordBatch::try_from_iter(
                        queried.chain(constants).collect::<Result<Vec<_>>>()?,
                    )?,
                    None,
                )?;
            }
            Ok(None)
        })?;
    Ok(Written {
        table: table.name().into(),
        row_count: progress.committed_row_count,
        snapshot_id: progress.snapshot_id,
    })
}

impl Mapping {
    pub(crate) fn new(
        table: &Table,
        columns: Option<&[String]>,
        partition: &PartitionSpec,
        planner: &Planner,
    ) -> Result<Self> {
        let schema = table.schema();
        let mut constants = Vec::new();
        for (name, text) in partition {
            if !schema.partition_keys.contains(name) {
                return Err(Error::invalid_argument(format!(
                    "{} is not a partition column of {}",
                    excerpt(name),
                    table.name()
                )));
            }
            let text: ArrayRef = Arc::new(StringArray::from(vec![text.clone()]));
            let field = &schema.fields[schema.column_index(name)?];
            constants.push((name.clone(), assign_to(&text, field, planner.relations.zone())?));
        }
        let is_static = |field: &Field| partition.iter().any(|(name, _)| *name == field.name);
        let queried: Vec<_> = match columns {
            Some(names) => names
                .iter()
                .map(|name| Ok(schema.fields[field_index(&schema.fields, name)?].clone()))
                .collect::<Result<_>>()?,
            None => schema.fields.iter().filter(|field| !is_static(field)).cloned().collect(),
        };
        let defaults = ColumnDefaults::new(&schema.fields)?;
        for (column, field) in schema.fields.iter().enumerate() {
            match queried.iter().filter(|other| *other == field).count()
                + partition.iter().filter(|(name, _)| *name == field.name).count()
            {
                0 => constants.push((
                    field.name.clone(),
                    defaults.fill(column, new_null_array(&field.data_type.kind.to_arrow(), 1))?,
                )),
                1 => {}
                _ => {
                    return Err(Error::invalid_argument(format!(
                        "column {} is given twice",
                        excerpt(&field.name)
                    )));
                }
            }
        }
        Ok(Self { queried, constants })
    }

    pub(crate) fn check_count(&self, count: usize) -> Result<()> {
        if count == self.queried.len() {
            return Ok(());
        }
        let names: Vec<_> = self.queried.iter().map(|field| excerpt(&field.name)).collect();
        Err(Error::invalid_argument(format!(
            "a row has {count} values for the {} columns {}",
            names.len(),
            names.join(", ")
        )))
    }

    /// A group's new totals must replace its old ones, and no other group's.
    fn check_replaces_by(&self, table: &Table, keys: &[usize]) -> Result<()> {
        let is_key = |name: &String| keys.iter().any(|&key| self.queried[key].name == *name);
        let is_fixed = |name: &String| {
            is_key(name) || self.constants.iter().any(|(constant, _)| constant == name)
        };
        let primary_keys = &table.schema().primary_keys;
        let options = &table.options().merge;
        if !primary_keys.iter().all(is_fixed)
            || !keys.iter().all(|&key| primary_keys.contains(&self.queried[key].name))
        {
            return Err(Error::unsupported(
                "a GROUP BY over endless rows needs a table whose primary key is the columns that it groups by",
            ));
        }
        match (&options.engine, options.sequence_columns.is_empty()) {
            (MergeEngine::Deduplicate, true) => Ok(()),
            (MergeEngine::Deduplicate, false) => Err(Error::unsupported(
                "option 'sequence.field' would not let new totals replace old ones",
            )),
            _ => Err(Error::unsupported(
                "option 'merge-engine' would not let new totals replace old ones",
            )),
        }
    }
}
