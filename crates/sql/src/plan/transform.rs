//! Plans the expressions of a job file's transforms, each on its own and for one batch at a time.

use std::ops::ControlFlow;
use std::sync::Arc;

use alluvium_connectors::{Evaluator, Expression, ExpressionParser};
use alluvium_core::{Error, Result, excerpt};
use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, plan_err};
use datafusion::error::Result as PlanResult;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    Cast, EmptyRelation, Expr, ExprSchemable, LogicalPlan, Projection, TryCast, Volatility, lit,
};
use datafusion::optimizer::Analyzer;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast;

use super::format_time::FormatTime;
use super::{dialect, floats};
use crate::environment::settings::{Settings, TIME_ZONE};
use crate::error::own;
use crate::execution::executor::with_deep_stack;
use crate::syntax::parse_transform_expression;
use crate::types::plain_types::plain_type;
use crate::types::time_zone::TimeZone;

/// The parser for a job file's expressions.
#[derive(Debug, Clone, Copy)]
pub struct TransformExpressions;

struct Parsed {
    tree: ast::Expr,
    inputs: Vec<String>,
    state: SessionState,
    zone: TimeZone,
    is_volatile: bool,
}

impl ExpressionParser for TransformExpressions {
    fn parse(&self, text: &str, time_zone: Option<&str>) -> Result<Box<dyn Expression>> {
        let mut settings = Settings::default();
        time_zone.map_or(Ok(()), |zone| settings.set(TIME_ZONE, zone))?;
        let (state, zone) = (session_state(&settings)?, settings.time_zone()?);
        with_deep_stack(|| {
            let tree = parse_transform_expression(text)?;
            let inputs = inputs_of(&tree, &state)?;
            let is_volatile = is_volatile(&tree, &state);
            Ok(Box::new(Parsed { tree, inputs, state, zone, is_volatile }) as Box<dyn Expression>)
        })
    }
}

impl Expression for Parsed {
    fn inputs(&self) -> &[String] {
        &self.inputs
    }

    fn is_volatile(&self) -> bool {
        self.is_volatile
    }

    fn bind(&self, columns: &SchemaRef) -> Result<Arc<Evaluator>> {
        // An instant has its date and its hour in the job's zone.
        let columns = self.zone.label(columns);
        let expression = with_deep_stack(|| self.plan(&columns).map_err(own))?;
        Ok(Arc::new(move |batch: &RecordBatch| {
            let arrays = batch.columns().iter().zip(columns.fields());
            let arrays = arrays.map(|(array, field)| cast(array, field.data_type()));
            let arrays = arrays.collect::<Result<_, _>>()?;
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            let batch = RecordBatch::try_new_with_options(columns.clone(), arrays, &options)?;
            let values =
                expression.evaluate(&batch).and_then(|own| own.into_array(batch.num_rows()));
            match values.map_err(own)? {
                nulls if *nulls.data_type() == DataType::Null => Ok(nulls),
                values => Ok(cast(&values, &plain_type(values.data_type()))?),
            }
        }))
    }
}

impl Parsed {
    fn plan(&self, columns: &SchemaRef) -> PlanResult<Arc<dyn PhysicalExpr>> {
        let schema = Arc::new(DFSchema::try_from(columns.clone())?);
        let tree = ast::ExprWithAlias { expr: self.tree.clone(), alias: None };
        let written = self.state.create_logical_expr_from_sql_expr(tree, &schema)?;
        let written = written.transform_up(|own| with_flink_types(own, &schema))?.data;
        // The rules for types take only a whole plan.
        let rows = LogicalPlan::EmptyRelation(EmptyRelation {
            produce_one_row: false,
            schema: schema.clone(),
        });
        let plan = LogicalPlan::Projection(Projection::try_new(vec![written], rows.into())?);
        let options = self.state.config_options();
        let typed = self.state.analyzer().execute_and_check(plan, options, |_, _| {})?;
        let context = SimplifyContext::builder()
            .with_schema(schema.clone())
            .with_config_options(options.clone());
        let typed = typed.expressions().swap_remove(0).unalias();
        self.state
            .create_physical_expr(ExprSimplifier::new(context.build()).simplify(typed)?, &schema)
    }
}

impl std::fmt::Debug for Parsed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.tree)
    }
}

fn session_state(settings: &Settings) -> Result<SessionState> {
    let zone = settings.time_zone()?;
    let mut analyzer_rules = Analyzer::new().rules;
    analyzer_rules.insert(0, Arc::new(floats::FloatsPrevail));
    let mut state = SessionStateBuilder::new()
        .with_analyzer_rules(analyzer_rules)
        .with_config(settings.datafusion(1, 0)?)
        .with_default_features()
        .with_type_planner(Arc::new(dialect::FlinkTypes(zone.clone())))
        .build();
    state.register_udf(dialect::clock(&zone, Volatility::Volatile).into()).map_err(own)?;
    state.register_udf(Arc::new(FormatTime::new(zone).into())).map_err(own)?;
    state.register_function_rewrite(Arc::new(dialect::FlinkMeanings)).map_err(own)?;
    Ok(state)
}

fn is_volatile(tree: &ast::Expr, state: &SessionState) -> bool {
    let search = ast::visit_expressions(tree, |expression| {
        let ast::Expr::Function(call) = expression else { return ControlFlow::Continue(()) };
        match state.udf(&call.name.to_string().to_lowercase()) {
            Ok(own) if own.signature().volatility != Volatility::Immutable => {
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        }
    });
    search.is_break()
}

/// The columns that an expression reads. It fails at anything that no types could make right.
fn inputs_of(tree: &ast::Expr, state: &SessionState) -> Result<Vec<String>> {
    let mut inputs = Vec::new();
    let refusal = ast::visit_expressions(tree, |expression| {
        let name = match expression {
            ast::Expr::Identifier(name) => Some(name),
            ast::Expr::CompoundIdentifier(parts) => parts.first(),
            ast::Expr::Function(call) => {
                let name = call.name.to_string();
                if state.udf(&name.to_lowercase()).is_err() {
                    return ControlFlow::Break(format!(
                        "there is no function {} of one row, and user-defined functions are not supported",
                        excerpt(&name)
                    ));
                }
                None
            }
            ast::Expr::Subquery(_) | ast::Expr::InSubquery { .. } | ast::Expr::Exists { .. } => {
                return ControlFlow::Break("a transform cannot have a query".to_owned());
            }
            _ => None,
        };
        inputs.extend(name.map(|name| name.value.clone()).filter(|name| !inputs.contains(name)));
        ControlFlow::Continue(())
    });
    refusal.break_value().map_or(Ok(inputs), |message| Err(Error::unsupported(message)))
}

/// A small number is an INT, so that it leaves an INT column one. A number is no time, as its unit is
/// unknown.
fn with_flink_types(expression: Expr, schema: &DFSchema) -> PlanResult<Transformed<Expr>> {
    match &expression {
        &Expr::Literal(ScalarValue::Int64(Some(number)), _) if i32::try_from(number).is_ok() => {
            Ok(Transformed::yes(lit(number as i32)))
        }
        Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field })
            if matches!(field.data_type(), DataType::Timestamp(..) | DataType::Date32)
                && expr.get_type(schema)?.is_numeric() =>
        {
            plan_err!(
                "a number cannot become a date or a time; use TO_TIMESTAMP_LTZ(number, 3) for milliseconds"
            )
        }
        _ => Ok(Transformed::no(expression)),
    }
}
