//! Functions that convert an expression to one column's type, or give its default, within a query.

use std::hash::{Hash, Hasher};

use alluvium_core::{Field, Result, TypeKind};
use alluvium_write::ColumnDefaults;
use arrow::datatypes::DataType;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::sql::sqlparser::ast::{Expr, Value};

use crate::error::external;
use crate::plan::Planner;
use crate::syntax::call;
use crate::types::assignment::assign_to;
use crate::types::time_zone::TimeZone;

/// Converts an expression to one column's type, within a query.
#[derive(Debug)]
struct Assignment {
    name: String,
    field: Field,
    zone: TimeZone,
    /// The columns' defaults, where a null stands for the default.
    defaults: Option<ColumnDefaults>,
    signature: Signature,
}

/// Lets a query call [`assigned`] for these columns.
pub(super) fn declare(planner: &mut Planner, fields: &[Field]) -> Result<()> {
    for (field, takes_default) in fields.iter().flat_map(|field| [(field, false), (field, true)]) {
        planner.add_function(assignment(field, takes_default, planner.relations.zone())?)?;
    }
    Ok(())
}

/// The function that converts a value to the column's type.
pub(crate) fn assignment(field: &Field, takes_default: bool, zone: &TimeZone) -> Result<ScalarUDF> {
    Ok(ScalarUDF::from(Assignment {
        name: function_name(field, takes_default),
        defaults: takes_default
            .then(|| ColumnDefaults::new(std::slice::from_ref(field)))
            .transpose()?,
        field: field.clone(),
        zone: zone.clone(),
        signature: Signature::any(1, Volatility::Immutable),
    }))
}

/// The type that a function converts to, if it is an [`assignment`] that does nothing else.
pub(crate) fn assigned_kind(function: &ScalarUDF) -> Option<&TypeKind> {
    let own = function.inner().downcast_ref::<Assignment>()?;
    own.defaults.is_none().then_some(&own.field.data_type.kind)
}

/// The value as the column's. The word DEFAULT, and a null where `takes_default`, give its default.
pub(super) fn assigned(field: &Field, value: Expr, takes_default: bool) -> Expr {
    match value {
        Expr::Identifier(word)
            if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("DEFAULT") =>
        {
            call(&function_name(field, true), Expr::value(Value::Null))
        }
        value => call(&function_name(field, takes_default), value),
    }
}

fn function_name(field: &Field, takes_default: bool) -> String {
    format!("{}_column_{}", if takes_default { "insert" } else { "assign" }, field.id)
}

impl ScalarUDFImpl for Assignment {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> PlanResult<DataType> {
        Ok(self.field.data_type.kind.to_arrow())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> PlanResult<ColumnarValue> {
        let values = assign_to(&call.args[0].to_array(call.number_rows)?, &self.field, &self.zone);
        let filled = values.and_then(|values| {
            self.defaults.iter().try_fold(values, |values, defaults| defaults.fill(0, values))
        });
        filled.map(ColumnarValue::Array).map_err(external)
    }
}

impl PartialEq for Assignment {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Assignment {}

impl Hash for Assignment {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
