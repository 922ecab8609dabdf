//! The views of a Hive metastore, which are tables of their own type there.

use alluvium_core::Result;
use alluvium_core::options::OptionMap;
use alluvium_meta::{NamedQuery, View, ViewStore};

use super::table::field;
use super::thrift::{Struct, Value};
use super::{ALREADY_EXISTS, Hive, database_location, get_table};
use crate::registry::Registry;

const VIEW_TYPE: &str = "VIRTUAL_VIEW";
const COMMENT: &str = "comment";

impl ViewStore for Hive {
    fn views(&self, database: &str) -> Result<Vec<String>> {
        if database_location(&self.client, database)?.is_none() {
            return Ok(Vec::new());
        }
        let request = Struct::of(1, database).with(2, "*").with(3, VIEW_TYPE);
        let names = self.client.call("get_tables_by_type", request)?;
        Ok(names.list(0).iter().map(Value::text).collect())
    }

    fn find_view(&self, database: &str, name: &str) -> Result<Option<NamedQuery>> {
        let found = get_table(&self.client, (database, name))?;
        let Some(table) = found.filter(|own| own.text(field::TYPE) == VIEW_TYPE) else {
            return Ok(None);
        };
        let storage = table.child(field::STORAGE);
        Ok(Some(NamedQuery {
            text: table.text(field::EXPANDED_QUERY),
            columns: storage.list(field::COLUMNS).iter().map(|own| own.fields().text(1)).collect(),
            comment: table.map(field::PARAMETERS).shift_remove(COMMENT),
        }))
    }

    fn create_view(&self, database: &str, name: &str, view: &View) -> Result<bool> {
        let dialect = self.dialect()?;
        let columns = Vec::from_iter(view.fields.iter().map(|own| dialect.column(own)));
        let storage =
            Struct::of(field::COLUMNS, columns).with(field::SERDE, Struct::of(3, OptionMap::new()));
        let comment = view.comment.clone().map(|own| (COMMENT.into(), own));
        let table = Struct::of(field::NAME, name)
            .with(field::DATABASE, database)
            .with(field::OWNER, &*self.client.user)
            .with(field::CREATION_TIME, (self.client.context.clock().now_millis() / 1_000) as i32)
            .with(field::STORAGE, storage)
            .with(field::PARTITION_KEYS, Vec::<Struct>::new())
            .with(field::PARAMETERS, OptionMap::from_iter(comment))
            .with(field::ORIGINAL_QUERY, view.query())
            .with(field::EXPANDED_QUERY, view.query())
            .with(field::TYPE, VIEW_TYPE);
        let made = self.client.call_unless(ALREADY_EXISTS, "create_table", Struct::of(1, table))?;
        Ok(made.is_some())
    }

    fn drop_view(&self, database: &str, name: &str) -> Result<()> {
        self.unregister((database, name))
    }
}
