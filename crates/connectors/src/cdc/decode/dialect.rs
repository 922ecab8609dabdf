//! The formats of messages, and how each writes the values that no schema describes.

use alluvium_core::TypeKind;

use super::wire::Wire;
use crate::cdc::event::{Conventions, Reader};
use crate::cdc::inferred::kind_of_value;
use crate::cdc::value::{Clock, Value};
use crate::cdc::{ChangeOptions, DecimalEncoding, TimeUnit};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Debezium,
    /// Debezium's rows without their envelope.
    Flattened,
    Canal,
    Maxwell,
    /// Any object is a row.
    Plain,
    #[cfg(feature = "kafka")]
    DebeziumAvro,
    #[cfg(feature = "kafka")]
    FlattenedAvro,
    #[cfg(feature = "kafka")]
    PlainAvro,
}

impl Dialect {
    /// What follows `format`. Jobs store it.
    pub(in crate::cdc) fn flags(self) -> &'static str {
        match self {
            Self::Debezium => "debezium-json",
            Self::Flattened => "debezium-json flattened",
            Self::Canal => "canal-json",
            Self::Maxwell => "maxwell-json",
            Self::Plain => "jsonl",
            #[cfg(feature = "kafka")]
            Self::DebeziumAvro => "debezium-avro",
            #[cfg(feature = "kafka")]
            Self::FlattenedAvro => "debezium-avro flattened",
            #[cfg(feature = "kafka")]
            Self::PlainAvro => "avro",
        }
    }

    /// The format that has the same messages in JSON.
    pub(super) fn in_json(self) -> Self {
        match self {
            #[cfg(feature = "kafka")]
            Self::DebeziumAvro => Self::Debezium,
            #[cfg(feature = "kafka")]
            Self::FlattenedAvro => Self::Flattened,
            #[cfg(feature = "kafka")]
            Self::PlainAvro => Self::Plain,
            json => json,
        }
    }

    pub(crate) fn is_avro(self) -> bool {
        self != self.in_json()
    }

    pub(in crate::cdc) fn is_debezium(self) -> bool {
        matches!(self.in_json(), Self::Debezium | Self::Flattened)
    }

    pub(crate) fn has_plain_rows(self) -> bool {
        self.in_json() == Self::Plain
    }
}

#[derive(Debug)]
pub(super) struct DialectConventions {
    pub dialect: Dialect,
    pub options: ChangeOptions,
}

impl DialectConventions {
    /// Without a schema, the column's own type and the options have to say how it is written.
    fn wire_of(&self, kind: &TypeKind) -> Wire {
        let is_debezium = self.dialect.is_debezium();
        let unit = |precision| self.options.time_unit.unwrap_or(TimeUnit::of_precision(precision));
        match kind {
            &TypeKind::Decimal { scale, .. } if is_debezium => {
                match self.options.decimal_encoding {
                    Some(DecimalEncoding::Base64) => Wire::Decimal(scale.into()),
                    Some(DecimalEncoding::Text) => Wire::Plain,
                    None => Wire::DecimalOrText(scale.into()),
                }
            }
            TypeKind::Date if !self.dialect.has_plain_rows() => Wire::Date,
            &TypeKind::Time(precision) if is_debezium => Wire::Time(unit(precision)),
            &(TypeKind::Timestamp(precision) | TypeKind::TimestampLtz(precision))
                if is_debezium =>
            {
                Wire::Timestamp(unit(precision), Clock::Unknown)
            }
            _ if kind.is_binary() && self.dialect == Dialect::Canal => Wire::Latin1,
            TypeKind::Array(element) => Wire::array(self.member_wire(&element.kind)),
            TypeKind::Map(key, value) => {
                Wire::map(self.member_wire(&key.kind), self.member_wire(&value.kind))
            }
            // Even a ROW of plain members is taken apart, as it may have a new one.
            TypeKind::Row(fields) => Wire::Row(
                (fields
                    .iter()
                    .map(|own| (own.name.clone(), self.member_wire(&own.data_type.kind))))
                .collect(),
            ),
            _ => Wire::Plain,
        }
    }

    fn member_wire(&self, kind: &TypeKind) -> Wire {
        let is_temporal = matches!(kind, TypeKind::Date | TypeKind::Time(_))
            || kind.timestamp_precision().is_some();
        match self.wire_of(kind) {
            Wire::Plain if is_temporal => Wire::TemporalText,
            wire => wire,
        }
    }
}

impl Conventions for DialectConventions {
    fn has_plain_rows(&self) -> bool {
        self.dialect.has_plain_rows()
    }

    fn clock_of_text(&self) -> Clock {
        if self.dialect == Dialect::Canal { Clock::Local } else { Clock::Unknown }
    }

    fn kind_of(&self, value: &Value) -> Option<TypeKind> {
        kind_of_value(value, self.dialect == Dialect::Maxwell)
    }

    fn reader(&self, kind: &TypeKind, earlier: &[&TypeKind]) -> Option<Reader> {
        let wire = self.wire_of(kind).after(earlier.iter().map(|kind| self.wire_of(kind)));
        if wire == Wire::Plain {
            return None;
        }
        Some(Box::new(move |value| wire.read(value)))
    }
}
