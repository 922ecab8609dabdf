//! Checks a new table's computed columns and watermark, and turns them into its options.

use std::ops::ControlFlow;

use alluvium_core::{DataType, Error, Field, Result, TypeKind, excerpt, quoted_name};
use datafusion::sql::sqlparser::ast::{Expr, visit_expressions};

use crate::environment::Environment;
use crate::plan::{Planner, Purpose};
use crate::syntax::{Column, CreateTable, flink_schema, stored_query};

pub(super) fn store_computed_columns(
    environment: &Environment,
    table: &mut CreateTable,
) -> Result<()> {
    let is_computed = |column: &Column| matches!(column, Column::Computed(_));
    if table.query.is_some() && (table.watermark.is_some() || table.columns.iter().any(is_computed))
    {
        return Err(Error::unsupported(
            "CREATE TABLE AS takes no computed column or WATERMARK; create the table, and then INSERT",
        ));
    }
    let mut fields = Vec::from_iter(table.columns.iter().filter_map(|column| match column {
        Column::Stored(field) => Some(field.clone()),
        Column::Computed(_) => None,
    }));
    let stored_count = fields.len();
    for (position, column) in table.columns.iter().enumerate() {
        let Column::Computed(column) = column else { continue };
        let place = format!("column {}", excerpt(&column.name));
        if fields.iter().any(|own| own.name == column.name) {
            return Err(Error::invalid_argument("it is there twice").context(place));
        }
        let data_type = type_of(environment, &column.source, &fields[..stored_count]);
        // A column that LIKE has copied may be one that only Flink can compute.
        let data_type = data_type.or_else(|error| column.stored_type.clone().ok_or(error));
        let data_type = data_type.map_err(|error| error.context(place))?;
        table.options.extend(flink_schema::column_options(position, column, &data_type));
        fields.push(Field::new(0, column.name.clone(), data_type));
    }
    let Some((name, expression)) = &table.watermark else { return Ok(()) };
    let is_time = |own: &&Field| {
        matches!(own.data_type.kind, TypeKind::Timestamp(..=3) | TypeKind::TimestampLtz(..=3))
    };
    let Some(field) = fields.iter().find(|own| own.name == *name).filter(is_time) else {
        return Err(Error::invalid_argument(format!(
            "a WATERMARK needs a column that is a timestamp with at most 3 digits, which {} is not",
            excerpt(name)
        )));
    };
    if !expression.to_lowercase().starts_with("source_watermark") {
        type_of(environment, expression, &fields).map_err(|own| own.context("the WATERMARK"))?;
    }
    table.options.extend(flink_schema::watermark_options(name, expression, &field.data_type));
    Ok(())
}

/// The expression's text has been parsed as one before.
fn type_of(environment: &Environment, expression: &str, columns: &[Field]) -> Result<DataType> {
    let null =
        |own: &Field| format!("CAST(NULL AS {}) AS {}", own.data_type.kind, quoted_name(&own.name));
    let row = Vec::from_iter(columns.iter().map(null)).join(", ");
    let query = stored_query(&format!("SELECT ({expression}) AS value FROM (SELECT {row})"))?;
    let planner = Planner::new(environment, Purpose::Query)?;
    let spans_rows = |part: &Expr| match part {
        Expr::Function(call) if call.over.is_some() => ControlFlow::Break(()),
        Expr::Function(call) if planner.is_aggregate(&call.name.to_string().to_lowercase()) => {
            ControlFlow::Break(())
        }
        Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    if visit_expressions(&query, spans_rows).is_break() {
        return Err(Error::invalid_argument(
            "it must follow from its own row, without an aggregate, OVER or a subquery",
        ));
    }
    let planned = planner.columns_of(query)?;
    Ok(Field::from_arrow(planned.field(0))?.data_type.kind.nullable())
}
