//! One change to one column, under Java's rules.

use super::definition::assign_ids;
use super::validation::validate_type;
use super::{ColumnPosition, TableSchema, field_index};
use crate::cast::{TypeChange, keeps_values};
use crate::options::{OptionMap, effective_value};
use crate::{DataType, Error, Field, Result, TypeKind, excerpt};

const NO_EXPLICIT_CASTS: &str = "disable-explicit-type-casting";
const NO_NOT_NULL: &str = "alter-column-null-to-not-null.disabled";

#[derive(Debug, Clone)]
pub(super) enum ColumnChange {
    Add(DataType),
    Drop,
    Rename(String),
    Retype(TypeKind),
    Move(ColumnPosition),
    Nullable(bool),
    Comment(Option<String>),
    Default(Option<String>),
}

impl TableSchema {
    /// `rules` are the options that say which changes are allowed.
    pub(super) fn change_column(
        &mut self,
        path: &str,
        change: &ColumnChange,
        rules: &OptionMap,
    ) -> Result<()> {
        let is = |key, value: &str| {
            effective_value(rules, key).is_some_and(|text| text.eq_ignore_ascii_case(value))
        };
        if let ColumnChange::Retype(to) = change {
            validate_type(to)?;
        }
        let path = split_path(path)?;
        let (name, parents) = path.split_last().ok_or_else(|| refusal("it has no name"))?;
        if parents.is_empty() {
            self.check_name_is_released(name, change)?;
            self.prepare_top_level(name, change)?;
        } else if let [column, _element] = parents {
            self.prepare_element_member(column, name, change)?;
        }
        match change {
            ColumnChange::Retype(to) => retype(
                &mut type_at(&mut self.fields, &path)?.kind,
                to,
                !is(NO_EXPLICIT_CASTS, "true"),
            ),
            &ColumnChange::Nullable(is_nullable) => {
                let data_type = type_at(&mut self.fields, &path)?;
                if data_type.nullable && !is_nullable && !is(NO_NOT_NULL, "false") {
                    return Err(refusal(format!(
                        "NOT NULL needs the option '{NO_NOT_NULL}' = 'false'"
                    )));
                }
                data_type.nullable = is_nullable;
                Ok(())
            }
            ColumnChange::Add(data_type) => {
                let goes_first = parents.is_empty() && is("add-column-before-partition", "true");
                self.add(parents, Field::new(0, name, data_type.clone()), goes_first)
            }
            _ => change_field(members_at(&mut self.fields, parents)?, name, change),
        }
    }

    /// A dropped column's role in an option must not pass to another that takes its name.
    fn check_name_is_released(&self, name: &str, change: &ColumnChange) -> Result<()> {
        let name = match change {
            ColumnChange::Add(_) => name,
            ColumnChange::Rename(to) => to,
            _ => return Ok(()),
        };
        match self.option_needing(name).filter(|_| self.column_index(name).is_err()) {
            Some(key) => Err(refusal(format!(
                "option '{}' needs the dropped column {}, and another cannot stand in for it",
                key.escape_debug(),
                excerpt(name)
            ))),
            None => Ok(()),
        }
    }

    /// The same for the members by which `nested_update` matches and orders an ARRAY's elements.
    fn prepare_element_member(
        &mut self,
        column: &str,
        name: &str,
        change: &ColumnChange,
    ) -> Result<()> {
        for option in ["nested-key", "nested-sequence-field"] {
            let key = format!("fields.{column}.{option}");
            let Some(list) = self.options.get_mut(&key) else { continue };
            let mut members: Vec<_> = list.split(',').map(str::trim).collect();
            let Some(member) = members.iter_mut().find(|member| **member == name) else { continue };
            match change {
                ColumnChange::Drop => {
                    return Err(refusal(format!("option '{}' needs it", key.escape_debug())));
                }
                ColumnChange::Rename(to) => *member = to,
                _ => continue,
            }
            *list = members.join(",");
        }
        Ok(())
    }

    /// Checks the column's roles, and carries the change into keys and options.
    fn prepare_top_level(&mut self, name: &String, change: &ColumnChange) -> Result<()> {
        let Ok(index) = self.column_index(name) else { return Ok(()) };
        let is_key = self.primary_keys.contains(name);
        let is_partition = self.partition_keys.contains(name);
        let role = if is_partition { "a partition column" } else { "a column of the primary key" };
        let from = &self.fields[index].data_type.kind;
        match change {
            ColumnChange::Retype(to) if to == from => {}
            ColumnChange::Drop if is_key || is_partition => {
                return Err(refusal(format!("{role} cannot be dropped")));
            }
            ColumnChange::Retype(_) if is_key || is_partition => {
                return Err(refusal(format!(
                    "{role} keeps its type; load the rows into a new table"
                )));
            }
            ColumnChange::Rename(_) if is_partition => {
                return Err(refusal(format!("{role} keeps its name")));
            }
            ColumnChange::Nullable(true) if is_key => {
                return Err(refusal("a column of the primary key stays NOT NULL"));
            }
            ColumnChange::Retype(to) => {
                let is_bound = |key: &&String| *key == "bucket-key" || !keeps_values(from, to);
                if let Some(key) = self.options_ordered_by(name).find(is_bound) {
                    return Err(refusal(format!(
                        "option '{}' has placed or ordered rows by its values",
                        key.escape_debug()
                    )));
                }
            }
            ColumnChange::Drop => self.forget_in_options(name),
            ColumnChange::Rename(to) => {
                for key in self.primary_keys.iter_mut().filter(|key| *key == name) {
                    key.clone_from(to);
                }
                self.rename_in_options(name, to);
            }
            _ => {}
        }
        Ok(())
    }

    fn add(&mut self, parents: &[String], field: Field, before_partitions: bool) -> Result<()> {
        if !field.data_type.nullable {
            return Err(refusal(
                "a new column cannot be NOT NULL, as the rows before it have no value",
            ));
        }
        let mut added = [field];
        let mut next_id = self.highest_field_id + 1;
        assign_ids(&mut added, &mut next_id);
        self.highest_field_id = next_id - 1;
        let members = members_at(&mut self.fields, parents)?;
        check_free(members, &added[0].name)?;
        let is_partition =
            |field: &Field| before_partitions && self.partition_keys.contains(&field.name);
        let position = members.iter().position(is_partition).unwrap_or(members.len());
        members.splice(position..position, added);
        Ok(())
    }
}

fn change_field(members: &mut Vec<Field>, name: &str, change: &ColumnChange) -> Result<()> {
    let index = field_index(members, name)?;
    match change {
        ColumnChange::Drop => drop(members.remove(index)),
        ColumnChange::Rename(to) if to != name => {
            check_free(members, to).map(|()| members[index].name.clone_from(to))?
        }
        ColumnChange::Comment(text) => members[index].description.clone_from(text),
        ColumnChange::Default(text) => members[index].default_value.clone_from(text),
        ColumnChange::Move(ColumnPosition::Before(other) | ColumnPosition::After(other))
            if other == name =>
        {
            return Err(refusal("it cannot move next to itself"));
        }
        ColumnChange::Move(position) => {
            let field = members.remove(index);
            let index = match position {
                ColumnPosition::First => 0,
                ColumnPosition::Last => members.len(),
                ColumnPosition::Before(other) => field_index(members, other)?,
                ColumnPosition::After(other) => field_index(members, other)? + 1,
            };
            members.insert(index, field);
        }
        _ => {}
    }
    Ok(())
}

fn retype(kind: &mut TypeKind, to: &TypeKind, allows_explicit: bool) -> Result<()> {
    match (&mut *kind, to) {
        (from, _) if from == to => Ok(()),
        (TypeKind::Array(element), TypeKind::Array(to)) => {
            retype(&mut element.kind, &to.kind, allows_explicit)
        }
        (TypeKind::Map(key, value), TypeKind::Map(to_key, to_value)) if key.kind == to_key.kind => {
            retype(&mut value.kind, &to_value.kind, allows_explicit)
        }
        (TypeKind::Row(_), TypeKind::Row(_)) => {
            Err(refusal("change a ROW's members one by one, each by its path"))
        }
        (from, _) => match TypeChange::between(from, to) {
            TypeChange::Impossible => Err(refusal(format!("Paimon cannot change {from} to {to}"))),
            TypeChange::Explicit if !allows_explicit => Err(refusal(format!(
                "option '{NO_EXPLICIT_CASTS}' forbids changing {from} to {to}"
            ))),
            _ => {
                kind.clone_from(to);
                Ok(())
            }
        },
    }
}

fn type_at<'a>(fields: &'a mut [Field], path: &[String]) -> Result<&'a mut DataType> {
    let member = |fields: &'a mut [Field], name: &str| {
        field_index(fields, name).map(|at| &mut fields[at].data_type)
    };
    path[1..].iter().try_fold(member(fields, &path[0])?, |outer, name| {
        match (&mut outer.kind, name.as_str()) {
            (TypeKind::Row(fields), _) => member(fields, name),
            (TypeKind::Array(inner), "element") | (TypeKind::Map(_, inner), "value") => {
                Ok(&mut **inner)
            }
            _ => Err(no_members()),
        }
    })
}

fn members_at<'a>(fields: &'a mut Vec<Field>, path: &[String]) -> Result<&'a mut Vec<Field>> {
    if path.is_empty() {
        return Ok(fields);
    }
    match &mut type_at(fields, path)?.kind {
        TypeKind::Row(members) => Ok(members),
        _ => Err(no_members()),
    }
}

/// Splits at the dots outside backticks, within which a doubled one stands for itself.
fn split_path(path: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    let mut name = String::new();
    let mut is_quoted = false;
    let mut characters = path.chars().peekable();
    while let Some(c) = characters.next() {
        match c {
            '`' if is_quoted && characters.next_if_eq(&'`').is_some() => name.push(c),
            '`' => is_quoted = !is_quoted,
            '.' if !is_quoted => names.push(std::mem::take(&mut name)),
            _ => name.push(c),
        }
    }
    names.push(name);
    if is_quoted { Err(refusal("a backtick is not closed")) } else { Ok(names) }
}

fn check_free(members: &[Field], name: &str) -> Result<()> {
    if members.iter().any(|field| field.name == name) {
        Err(refusal(format!("there is a column {} already", excerpt(name))))
    } else {
        Ok(())
    }
}

fn no_members() -> Error {
    refusal("a path leads only to a ROW's members, an ARRAY's `element` and a MAP's `value`")
}

fn refusal(cause: impl std::fmt::Display) -> Error {
    Error::invalid_argument(cause.to_string())
}
