//! Where a type or an expression means something else in Flink than in DataFusion.

use std::sync::Arc;

use alluvium_core::{DataType as PaimonType, TypeKind};
use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::error::Result as PlanResult;
use datafusion::functions::datetime::to_local_time;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::logical_expr::{
    Cast, ColumnarValue, Expr, ExprSchemable, ScalarUDF, TryCast, Volatility, create_udf,
};
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::{self, TimezoneInfo};

use crate::error::external;
use crate::time_zone::TimeZone;

#[derive(Debug)]
pub(super) struct FlinkTypes(pub TimeZone);

#[derive(Debug)]
pub(super) struct FlinkMeanings;

impl TypePlanner for FlinkTypes {
    fn plan_type_field(&self, sql_type: &ast::DataType) -> PlanResult<Option<FieldRef>> {
        use ast::DataType::{Binary, Custom, Dec, Decimal, Numeric, Time, Timestamp, Varbinary};
        let text = match sql_type {
            Custom(name, arguments) if arguments.is_empty() => {
                name.0[0].as_ident().map_or_else(String::new, |name| name.value.clone())
            }
            // DataFusion has a unit for whole seconds.
            Timestamp(Some(0), _) => return Ok(None),
            Timestamp(_, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone)
            | Time(Some(_), _)
            | Binary(_)
            | Varbinary(_) => sql_type.to_string(),
            Dec(_) | Decimal(ast::ExactNumberInfo::None) | Numeric(ast::ExactNumberInfo::None) => {
                sql_type.to_string()
            }
            _ => return Ok(None),
        };
        let data_type = match text.parse::<PaimonType>().map_err(external)?.kind {
            kind @ TypeKind::TimestampLtz(_) => self.0.labelled(&kind.to_arrow()),
            kind => kind.to_arrow(),
        };
        Ok(Some(Arc::new(Field::new("", data_type, true))))
    }
}

impl FunctionRewrite for FlinkMeanings {
    fn name(&self) -> &str {
        "flink_meanings"
    }

    /// An instant becomes a TIMESTAMP as the session's wall clock shows it, and not as UTC's.
    fn rewrite(
        &self,
        mut expression: Expr,
        schema: &DFSchema,
        _: &ConfigOptions,
    ) -> PlanResult<Transformed<Expr>> {
        if let Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) =
            &mut expression
            && matches!(field.data_type(), DataType::Timestamp(_, None))
            && matches!(expr.get_type(schema), Ok(DataType::Timestamp(_, Some(_))))
        {
            **expr = to_local_time().call(vec![std::mem::take(expr)]);
            return Ok(Transformed::yes(expression));
        }
        Ok(Transformed::no(expression))
    }
}

/// In an endless statement the present moves on, where DataFusion's stays at the start.
pub(super) fn running_clock(zone: &TimeZone) -> ScalarUDF {
    let (name, data_type) = (
        zone.name().clone(),
        DataType::Timestamp(TimeUnit::Millisecond, Some(zone.name().clone())),
    );
    let now = move |_: &[ColumnarValue]| {
        Ok(ScalarValue::TimestampMillisecond(
            Some(chrono::Utc::now().timestamp_millis()),
            Some(name.clone()),
        )
        .into())
    };
    create_udf("now", Vec::new(), data_type, Volatility::Volatile, Arc::new(now))
        .with_aliases(["current_timestamp"])
}
