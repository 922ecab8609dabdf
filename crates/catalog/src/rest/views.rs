//! The views of a REST catalog. A server need not offer any.

use alluvium_core::{ErrorKind, Result};
use alluvium_meta::{NamedQuery, View, ViewStore};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::Rest;
use super::http::Request;

impl ViewStore for Rest {
    fn views(&self, database: &str) -> Result<Vec<String>> {
        match self.list(self.path(&["databases", database, "views"])) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Unsupported) => {
                Ok(Vec::new())
            }
            listed => listed,
        }
    }

    fn find_view(&self, database: &str, name: &str) -> Result<Option<NamedQuery>> {
        #[derive(Deserialize)]
        struct Facts {
            schema: View,
        }
        let path = self.path(&["databases", database, "views", name]);
        let answer = self.http.send(&Request::new(Method::GET, path))?;
        if [404, 501].contains(&answer.status) {
            return Ok(None);
        }
        self.http.read(&answer).map(|facts: Facts| Some(facts.schema.into()))
    }

    fn create_view(&self, database: &str, name: &str, view: &View) -> Result<bool> {
        let body = json!({"identifier": {"database": database, "object": name}, "schema": view});
        self.send_unless(409, &Request::post(self.path(&["databases", database, "views"]), &body))
    }

    fn drop_view(&self, database: &str, name: &str) -> Result<()> {
        let path = self.path(&["databases", database, "views", name]);
        self.send_unless(404, &Request::new(Method::DELETE, path)).map(drop)
    }
}
