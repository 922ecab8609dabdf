//! Types as a Hive metastore lists them.

use super::{DataType, Field, TypeKind};

impl TypeKind {
    /// Hive has a timestamp with a local time zone from release 3 on.
    #[doc(hidden)]
    pub fn hive_name(&self, has_local_time_zone: bool) -> String {
        let name = |own: &DataType| own.kind.hive_name(has_local_time_zone);
        match self {
            Self::Boolean => "boolean".into(),
            Self::TinyInt => "tinyint".into(),
            Self::SmallInt => "smallint".into(),
            Self::Int => "int".into(),
            Self::BigInt => "bigint".into(),
            Self::Float => "float".into(),
            Self::Double => "double".into(),
            Self::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
            Self::Char(length @ ..=255) => format!("char({length})"),
            Self::VarChar(length @ ..=65535) => format!("varchar({length})"),
            Self::Char(_) | Self::VarChar(_) | Self::Time(_) => "string".into(),
            Self::Binary(_) | Self::VarBinary(_) => "binary".into(),
            Self::Date => "date".into(),
            Self::TimestampLtz(_) if has_local_time_zone => "timestamp with local time zone".into(),
            Self::Timestamp(_) | Self::TimestampLtz(_) => "timestamp".into(),
            Self::Array(element) => format!("array<{}>", name(element)),
            Self::Multiset(element) => format!("map<{},int>", name(element)),
            Self::Map(key, value) => {
                format!("map<{},{}>", name(key), name(value))
            }
            Self::Row(fields) => {
                let member = |own: &Field| format!("{}:{}", own.name, name(&own.data_type));
                format!("struct<{}>", Vec::from_iter(fields.iter().map(member)).join(","))
            }
        }
    }
}
