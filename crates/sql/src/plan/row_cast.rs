//! A CAST to a type with a ROW in it. Flink takes the members in order, and DataFusion only by name.

use std::sync::Arc;

use alluvium_core::{DataType as PaimonType, TypeKind};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::common::{internal_err, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, Projection, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Union, Volatility, lit,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::scalar::ScalarValue;

use crate::error::external;
use crate::types::assignment::assign;
use crate::types::time_zone::TimeZone;

/// `row_cast(value, 'type')`
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct RowCast {
    zone: TimeZone,
    signature: Signature,
}

impl RowCast {
    pub(super) fn new(zone: TimeZone) -> Self {
        Self { zone, signature: Signature::any(2, Volatility::Immutable) }
    }
}

impl ScalarUDFImpl for RowCast {
    fn name(&self) -> &str {
        "row_cast"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> PlanResult<DataType> {
        internal_err!("the type is that of the second argument's text")
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> PlanResult<FieldRef> {
        let kind = kind_in(call.scalar_arguments.get(1).copied().flatten())?;
        Ok(Arc::new(Field::new(self.name(), kind.to_arrow(), true)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> PlanResult<ColumnarValue> {
        let text = if let ColumnarValue::Scalar(text) = &call.args[1] { Some(text) } else { None };
        let values = assign(&call.args[0].to_array(call.number_rows)?, &kind_in(text)?, &self.zone);
        values.map(ColumnarValue::Array).map_err(external)
    }
}

fn kind_in(text: Option<&ScalarValue>) -> PlanResult<TypeKind> {
    match text.and_then(|text| text.try_as_str()?) {
        Some(text) => Ok(text.parse::<PaimonType>().map_err(external)?.kind),
        None => plan_err!("row_cast takes a type as constant text"),
    }
}

/// Has a UNION match the members of ROWs by position, where DataFusion goes by their names.
#[derive(Debug)]
pub(super) struct RowsByPosition(pub TimeZone);

impl AnalyzerRule for RowsByPosition {
    fn name(&self) -> &str {
        "rows_by_position"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> PlanResult<LogicalPlan> {
        let rewrite = |node| match &node {
            LogicalPlan::Union(union) => {
                self.aligned(union).map(|own| own.map_or(Transformed::no(node), Transformed::yes))
            }
            _ => Ok(Transformed::no(node)),
        };
        plan.transform_up_with_subqueries(rewrite).data()
    }
}

impl RowsByPosition {
    /// `ROW(…)` names its members `c0` and so on. Such a value gets the type of another input.
    fn aligned(&self, union: &Union) -> PlanResult<Option<LogicalPlan>> {
        let kind_of = |input: &LogicalPlan, index: usize| {
            Some(alluvium_core::Field::from_arrow(input.schema().field(index)).ok()?.data_type.kind)
        };
        let is_unnamed = |kind: &TypeKind| matches!(kind, TypeKind::Row(members) if members.first().is_some_and(|own| own.name == "c0"));
        let is_row = |kind: &TypeKind| matches!(kind, TypeKind::Row(_));
        let mut inputs = Vec::new();
        for input in &union.inputs {
            let mut values = Vec::from_iter(input.schema().columns().into_iter().map(Expr::Column));
            for (index, value) in values.iter_mut().enumerate() {
                let mut others = union.inputs.iter().filter_map(|own| kind_of(own, index));
                if kind_of(input, index).is_some_and(|own| own.contains(&is_unnamed))
                    && let Some(named) =
                        others.find(|own| own.contains(&is_row) && !own.contains(&is_unnamed))
                {
                    let cast = ScalarUDF::from(RowCast::new(self.0.clone()))
                        .call(vec![value.clone(), lit(named.to_string())]);
                    *value = cast.alias(input.schema().field(index).name());
                }
            }
            let is_same = values.iter().all(|own| own.try_as_col().is_some());
            inputs.push(if is_same {
                input.clone()
            } else {
                LogicalPlan::Projection(Projection::try_new(values, input.clone())?).into()
            });
        }
        (inputs != union.inputs)
            .then(|| Union::try_new_with_loose_types(inputs).map(LogicalPlan::Union))
            .transpose()
    }
}
