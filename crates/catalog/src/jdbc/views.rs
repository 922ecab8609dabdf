//! The views of a JDBC catalog, each a row of JSON.

use alluvium_core::{Error, Result};
use alluvium_database::Engine;
use alluvium_meta::{NamedQuery, View, ViewStore};

use super::{Jdbc, MAX_NAME_LENGTH, VIEWS};

/// MySQL would cut a longer TEXT short.
const MAX_MYSQL_SIZE_BYTES: usize = 65_535;

impl Jdbc {
    fn view_json(&self, database: &str, name: &str) -> Result<Option<String>> {
        let rows = self.of_table(VIEWS, (database, name));
        Ok(self.pool.query(&format!("SELECT view_schema {rows}"))?.concat().pop())
    }
}

impl ViewStore for Jdbc {
    fn views(&self, database: &str) -> Result<Vec<String>> {
        let rows = self.of_database(VIEWS, database);
        Ok(self.pool.query(&format!("SELECT view_name {rows}"))?.concat())
    }

    fn find_view(&self, database: &str, name: &str) -> Result<Option<NamedQuery>> {
        let Some(json) = self.view_json(database, name)? else { return Ok(None) };
        serde_json::from_str(&json)
            .map(|view: View| Some(view.into()))
            .map_err(|error| Error::corrupt(error).context(format!("view {database}.{name}")))
    }

    fn create_view(&self, database: &str, name: &str, view: &View) -> Result<bool> {
        let json = ascii(&serde_json::to_string(view).map_err(Error::internal)?);
        let is_mysql = self.pool.address.engine == Engine::Mysql;
        if name.chars().count() > MAX_NAME_LENGTH || is_mysql && json.len() > MAX_MYSQL_SIZE_BYTES {
            return Err(Error::invalid_argument(
                "the view's name or query is longer than a JDBC catalog can store",
            ));
        }
        let values = [&self.key, database, name, &json].map(|own| self.pool.literal(own));
        let row = format!("{VIEWS} VALUES ({})", values.join(", "));
        self.pool.change(&[self.pool.insertion(&row)])?;
        Ok(self.view_json(database, name)? == Some(json))
    }

    fn drop_view(&self, database: &str, name: &str) -> Result<()> {
        self.pool.change(&[format!("DELETE {}", self.of_table(VIEWS, (database, name)))])
    }
}

/// The same JSON with escapes, as the column's character set may lack some characters.
fn ascii(json: &str) -> String {
    let spelled = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json.encode_utf16().map(spelled).collect()
}
