//! Reads PostgreSQL's catalog, without a lock on any table.

use std::collections::{BTreeMap, HashMap};

use alluvium_core::{Result, excerpt};
use serde::Deserialize;

use super::check::Publication;
use super::{identifier, qualified};
use crate::cdc::SourceName;
use crate::cdc::database::shape::{Column, ColumnFacts};
use crate::cdc::database::{Codec, Shape, SourceTable};
use alluvium_database::postgres::Connection;

const NAMES: &str = "
    SELECT c.oid::int8, current_database() AS database, n.nspname AS schema, c.relname AS name
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition
      AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
      AND NOT EXISTS (SELECT FROM pg_depend d
        WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e')";

/// Each table and each of its partitions, at any depth.
const RELATIONS: &str = "
    WITH RECURSIVE tree AS (
      SELECT oid AS root, oid FROM pg_class WHERE oid = ANY ($oids)
      UNION ALL
      SELECT tree.root, c.oid FROM tree JOIN pg_inherits i ON i.inhparent = tree.oid
        JOIN pg_class c ON c.oid = i.inhrelid AND c.relispartition)
    SELECT tree.root::int8, c.oid::int8, c.oid::regclass::text AS name, c.relnamespace::int8 AS schema,
      c.relfilenode::int8 AS file, c.relkind AS kind, c.relpersistence = 'p' AS is_logged,
      c.relreplident = 'f' AS is_full, c.relnatts AS slot_count,
      greatest(c.reltuples, 0)::int8 AS row_count, c.relpages::int8 * 8192 AS size_bytes,
      has_schema_privilege(c.relnamespace, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AS is_readable,
      pg_has_role(c.relowner, 'USAGE') AS is_owned, row_security_active(c.oid) AS hides_rows,
      (SELECT xmin::text FROM pg_inherits WHERE inhrelid = c.oid AND c.relispartition) AS attachment,
      EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate)
        AS has_primary_key,
      (SELECT json_build_object('is_deferrable', NOT i.indimmediate, 'is_identity', i.indimmediate
           AND (i.indisreplident OR c.relreplident = 'd'),
         'id', coalesce((SELECT min(oid::int8) FROM pg_constraint
           WHERE conrelid = c.oid AND conindid = i.indexrelid AND contype <> 'f'), i.indexrelid::int8),
         'names', ARRAY(SELECT a.attname
           FROM unnest((i.indkey::int2[])[0:i.indnkeyatts - 1]) WITH ORDINALITY k (number, place)
           JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = k.number ORDER BY k.place))
       FROM pg_index i WHERE i.indrelid = c.oid AND i.indisvalid
         AND (i.indisprimary OR i.indisreplident AND c.relreplident = 'i')
       ORDER BY i.indisreplident DESC LIMIT 1) AS key,
      (SELECT coalesce(json_agg(json_build_object('name', a.attname, 'number', a.attnum,
         'type_oid', a.atttypid::int8, 'modifier', a.atttypmod, 'dimension_count', a.attndims,
         'generated', a.attgenerated, 'revision', a.xmin::text, 'has_backfill', a.atthasmissing)
         ORDER BY a.attnum), '[]')
       FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
         AND (c.oid = tree.root OR a.atthasmissing)) AS columns
    FROM tree JOIN pg_class c USING (oid)";

/// The types of those tables' columns, and all that they are made of.
const TYPES: &str = "
    WITH RECURSIVE used AS (
      SELECT atttypid AS oid FROM pg_attribute WHERE attrelid = ANY ($oids) AND attnum > 0
      UNION
      SELECT part FROM used JOIN pg_type t USING (oid), unnest(ARRAY[t.typbasetype, t.typelem]
        || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0)) part)
    SELECT t.oid::int8, t.typbasetype::int8 AS base, t.typtypmod AS modifier,
      (SELECT e.oid::int8 FROM pg_type e WHERE e.oid = t.typelem AND e.typarray = t.oid
         AND e.typdelim = ',') AS element,
      ARRAY(SELECT atttypid::int8 FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0
        ORDER BY attnum) AS parts,
      ARRAY(SELECT e.oid || ' ' || e.enumlabel FROM pg_enum e WHERE e.enumtypid = t.oid ORDER BY 1)
        || ARRAY(SELECT string_agg(a.attnum::text, ',' ORDER BY a.attnum) FROM pg_attribute a
             WHERE a.attrelid = t.typrelid AND a.attnum > 0 AND NOT a.attisdropped
             HAVING count(*) > 0) AS members
    FROM used JOIN pg_type t USING (oid)";

#[derive(Deserialize)]
struct Name {
    oid: u32,
    database: String,
    schema: String,
    name: String,
}

#[derive(Deserialize)]
pub(super) struct Relation {
    root: u32,
    pub oid: u32,
    /// It is quoted already.
    pub name: String,
    pub schema: u32,
    file: u32,
    kind: char,
    is_logged: bool,
    is_full: bool,
    slot_count: usize,
    row_count: u64,
    size_bytes: u64,
    is_readable: Option<bool>,
    pub is_owned: bool,
    hides_rows: bool,
    attachment: Option<String>,
    /// New partitions inherit it, and with it a replica identity.
    has_primary_key: bool,
    key: Option<Key>,
    columns: Vec<Attribute>,
}

#[derive(Deserialize)]
struct Key {
    is_deferrable: bool,
    /// The log names a changed row by it.
    is_identity: bool,
    id: u32,
    names: Vec<String>,
}

#[derive(Deserialize)]
struct Attribute {
    name: String,
    number: usize,
    type_oid: u32,
    modifier: i32,
    dimension_count: u32,
    /// `s` for stored, `v` for virtual, or nothing.
    generated: String,
    revision: String,
    has_backfill: bool,
}

#[derive(Deserialize)]
struct Type {
    oid: u32,
    /// Of a domain, or 0.
    base: u32,
    modifier: i32,
    element: Option<u32>,
    /// The types of a composite's members.
    parts: Vec<u32>,
    members: Vec<String>,
}

struct Catalog<'c> {
    types: HashMap<u32, Type>,
    publication: &'c Publication,
    user: String,
}

pub(super) fn tables(
    connection: &mut Connection,
    publication: &Publication,
    user: &str,
    is_wanted: &dyn Fn(&SourceName) -> bool,
) -> Result<Vec<SourceTable>> {
    connection.query("BEGIN ISOLATION LEVEL REPEATABLE READ")?;
    let named = connection.select::<Name>(NAMES)?.into_iter();
    let named =
        named.map(|own| (own.oid, SourceName([own.database, own.schema, own.name].map(Some))));
    let names = BTreeMap::from_iter(named.filter(|(_, name)| is_wanted(name)));
    let oids =
        format!("'{{{}}}'::oid[]", Vec::from_iter(names.keys().map(u32::to_string)).join(","));
    let relations = connection.select::<Relation>(&RELATIONS.replace("$oids", &oids))?;
    let types = connection.select::<Type>(&TYPES.replace("$oids", &oids))?;
    connection.query("COMMIT")?;

    let types = types.into_iter().map(|own| (own.oid, own)).collect();
    let catalog = Catalog { types, publication, user: identifier(user) };
    let mut trees = HashMap::<u32, Vec<Relation>>::new();
    for relation in relations {
        trees.entry(relation.root).or_default().push(relation);
    }
    let table = |(oid, name)| {
        let tree = trees.get(&oid)?;
        Some(catalog.table(name, tree.iter().find(|own| own.oid == oid)?, tree))
    };
    Ok(names.into_iter().filter_map(table).collect())
}

impl Relation {
    fn full_identity(&self) -> String {
        format!("ALTER TABLE {} REPLICA IDENTITY FULL;", self.name)
    }
}

impl Catalog<'_> {
    fn table(&self, name: SourceName, root: &Relation, tree: &[Relation]) -> SourceTable {
        let is_logged = |own: &&Attribute| {
            own.generated.is_empty()
                || own.generated == "s" && self.publication.has_generated_columns
        };
        let columns =
            Vec::from_iter(root.columns.iter().filter(is_logged).map(|own| self.column(own, tree)));
        let shape = Shape {
            name,
            id: root.oid.to_string(),
            columns,
            key: root.key.iter().flat_map(|key| key.names.clone()).collect(),
            key_id: root.key.as_ref().map(|key| key.id),
            attachments: tree
                .iter()
                .filter_map(|own| Some((own.oid, own.attachment.clone()?)))
                .collect(),
            is_key_deferrable: root.key.as_ref().is_some_and(|key| key.is_deferrable),
            has_whole_old_rows: tree.iter().all(|own| own.is_full),
            slot_count: root.slot_count,
            files: tree
                .iter()
                .filter(|own| own.kind == 'r')
                .map(|own| (own.oid, own.file))
                .collect(),
            membership: self.publication.membership(root),
        };
        let unlogged = Vec::from_iter(root.columns.iter().filter(|own| !is_logged(own)));
        let mut problems = self.problems(&shape, root, tree);
        // PostgreSQL 18 refuses an UPDATE whose old row would have a column that it does not publish.
        let is_identifying = |own: &&&Attribute| {
            shape.key.contains(&own.name)
                || self.publication.version >= 18 && tree.iter().any(|own| own.is_full)
        };
        problems.extend(unlogged.iter().find(is_identifying).map(|own| {
            format!(
                "its replica identity has the generated column {}, which the log lacks; give it a key of \
                 other columns, with REPLICA IDENTITY DEFAULT",
                excerpt(&own.name)
            )
        }));
        let omission = |own: &&Attribute| {
            format!("the log lacks its generated column {}, which is left out", excerpt(&own.name))
        };
        let mut omissions = Vec::from_iter(unlogged.iter().map(omission));
        if root.kind == 'p' && !root.has_primary_key && shape.membership != Some(0) {
            omissions.push(
                "it has no primary key for new partitions to inherit, so once it is published, each would \
                 refuse the application's UPDATE and DELETE until it gets REPLICA IDENTITY FULL"
                    .into(),
            );
        }
        SourceTable {
            shape,
            row_count: tree.iter().filter(|own| own.kind == 'r').map(|own| own.row_count).sum(),
            size_bytes: tree.iter().filter(|own| own.kind == 'r').map(|own| own.size_bytes).sum(),
            problems,
            omissions,
            whole_row_statements: tree
                .iter()
                .filter(|own| !own.is_full)
                .map(Relation::full_identity)
                .collect(),
        }
    }

    fn problems(&self, shape: &Shape, root: &Relation, tree: &[Relation]) -> Vec<String> {
        let user = &self.user;
        let mut problems = Vec::new();
        if root.is_readable != Some(true) {
            let schema = identifier(shape.name.parts()[1].unwrap_or_default());
            problems.push(format!(
                "the user cannot read it; run: GRANT USAGE ON SCHEMA {schema} TO {user}; \
                 GRANT SELECT ON {} TO {user};",
                qualified(&shape.name)
            ));
        }
        if root.hides_rows {
            problems.push(format!(
                "row security would hide rows from a copy; run: ALTER ROLE {user} BYPASSRLS;"
            ));
        }
        for own in tree.iter().filter(|own| own.kind == 'f' || !own.is_logged) {
            problems.push(match own.kind {
                'f' => format!("its partition {} is a foreign table, which has no log", own.name),
                _ => format!("it writes no log; run: ALTER TABLE {} SET LOGGED;", own.name),
            });
        }
        // A partition has an identity of its own, which decides what the log has of its old rows.
        let has_key =
            |key: &Key| key.is_identity && shape.key.iter().all(|own| key.names.contains(own));
        let has_identity = |own: &Relation| {
            own.is_full || !shape.key.is_empty() && own.key.as_ref().is_some_and(has_key)
        };
        let lacking = tree.iter().filter(|own| !has_identity(own));
        let statements = lacking.map(Relation::full_identity);
        let statements = Vec::from_iter(statements).join(" ");
        if !statements.is_empty() {
            problems.push(format!(
                "the log cannot name its rows by a key, and a published table without one makes the \
                 application's UPDATE and DELETE fail; run: {statements}"
            ));
        }
        // This comes last, as the statements before make the table fit to be published.
        problems.extend(self.publication.problem(root));
        problems
    }

    fn column(&self, attribute: &Attribute, tree: &[Relation]) -> Column {
        let mut members = Vec::new();
        let codec = self.codec(attribute.type_oid, attribute.modifier, &mut members);
        let mut namesakes =
            tree.iter().flat_map(|own| &own.columns).filter(|own| own.name == attribute.name);
        Column {
            name: attribute.name.clone(),
            codec: if attribute.dimension_count > 1 { Codec::utf8() } else { codec },
            facts: ColumnFacts {
                number: attribute.number,
                type_name: attribute.type_oid.to_string(),
                size: attribute.modifier.into(),
                revision: attribute.revision.clone(),
                has_backfill: namesakes.any(|own| own.has_backfill),
                members,
                is_required: false,
                is_unsorted_in_key: false,
            },
        }
    }

    fn codec(&self, oid: u32, modifier: i32, members: &mut Vec<String>) -> Codec {
        let Some(own) = self.types.get(&oid) else { return Codec::utf8() };
        members.extend(own.members.iter().cloned());
        for &part in &own.parts {
            self.codec(part, -1, members);
        }
        if own.base != 0 {
            return self.codec(own.base, own.modifier, members);
        }
        if let Some(element) = own.element {
            return Codec::Array(self.codec(element, modifier, members).into());
        }
        let precision = u8::try_from(modifier).unwrap_or(6);
        let integer = |size_bytes| Codec::Integer { size_bytes, is_unsigned: false };
        match oid {
            16 => Codec::Boolean,
            17 => Codec::Bytes(0),
            20 | 26 => integer(8),
            21 => integer(2),
            23 => integer(4),
            700 => Codec::Float,
            701 => Codec::Double,
            1082 => Codec::Date,
            1083 if precision <= 3 => Codec::Time(precision),
            1114 => Codec::Timestamp(precision),
            1184 => Codec::Instant(precision),
            1700 if modifier >= 4 => numeric(modifier - 4),
            _ => Codec::utf8(),
        }
    }
}

/// The scale has eleven bits with a sign. It may be negative, or exceed the precision.
fn numeric(modifier: i32) -> Codec {
    let scale = ((modifier & 0x7ff) ^ 0x400) - 0x400;
    let precision = (modifier >> 16).max(scale) - scale.min(0);
    Codec::Decimal { precision: precision as usize, scale: scale.max(0) as usize }
}
