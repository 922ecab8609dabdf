//! Says what a job file would do, from a sample of its source. It writes nothing.

use std::collections::{BTreeMap, BTreeSet};

use alluvium_core::{Cancellation, Error, Field, Result, TableDefinition, TypeKind};
use serde::Serialize;

use super::job::{FiledJob, Front};
use super::record::Record;
use super::{AnyJob, Run};
use crate::cdc::rules::{Branch, Converter, Effect, Selection, TablePolicy};
use crate::cdc::survey::{Survey, TableSurvey};
use crate::cdc::{Dialect, SourceName};
use crate::job_file::as_keys;

const SAMPLE_MESSAGE_COUNT: u64 = 200_000;

/// What a job file would do.
#[derive(Debug, Serialize)]
pub struct JobPlan {
    /// The job's name.
    pub job: String,
    /// How many messages it has been found from. For a database, it is found from the catalog.
    pub sampled_messages: Option<u64>,
    /// Whether the source has more than those.
    pub is_partial: bool,
    /// By name.
    pub tables: Vec<TablePlan>,
    /// The source tables that go to no table.
    pub left_out: Vec<String>,
    /// Rules that match nothing.
    pub warnings: Vec<String>,
    /// What would stop the whole job.
    pub problem: Option<String>,
}

/// What a job file would do to one table.
#[derive(Debug, Default, Serialize)]
pub struct TablePlan {
    /// `database.table`.
    pub table: String,
    /// The source tables that it gets.
    pub sources: Vec<String>,
    /// What happens to it first, in a few words.
    pub action: &'static str,
    /// Each with its type, as far as the sample shows that.
    pub columns: Vec<String>,
    /// It is empty if the table has none.
    pub primary_key: Vec<String>,
    /// The partition columns.
    pub partition_keys: Vec<String>,
    /// As `KEY=VALUE`.
    pub options: Vec<String>,
    /// The transform's condition.
    pub filter: Option<String>,
    /// The transform's `converter-after-transform`.
    pub converter: Option<&'static str>,
    /// Why the table would stop.
    pub problem: Option<String>,
}

impl Run {
    /// Reads the start of the source, and compares it with the job's tables and its record.
    pub fn check(self) -> Result<JobPlan> {
        let plan = match self.job {
            AnyJob::Events(job) => FiledJob { file: job.file.until_end(), ..*job }.check(),
            AnyJob::Database(job) => job.check(),
        };
        plan.map_err(as_keys)
    }
}

impl FiledJob {
    fn check(&self) -> Result<JobPlan> {
        let front = self.front()?;
        let starts = self.held_starts(&front)?;
        let plan = self.plan(Selection::AllBut(BTreeSet::new()));
        let mut input = self.ingest()?.survey_input(&plan, None)?;
        input.max_message_count = SAMPLE_MESSAGE_COUNT;
        let survey = Survey::run(input, self.catalog.context(), &Cancellation::default())?;
        let sources = BTreeSet::from_iter(survey.sources.iter().chain(front.sources.keys()));
        let sources = Vec::from_iter(sources.into_iter().filter(|source| source.has_table()));

        let mut branches = BTreeMap::<String, Vec<(&SourceName, Branch)>>::new();
        let mut left_out = Vec::new();
        for &source in &sources {
            let own = self.rules().routing.branches(source);
            left_out.extend(own.is_empty().then(|| source.dotted()));
            for branch in own {
                branches.entry(branch.table.clone()).or_default().push((source, branch));
            }
        }
        let mut tables = Vec::new();
        for (name, branches) in branches {
            let mut table =
                TablePlan { table: name.clone(), action: "write", ..TablePlan::default() };
            let mut outcome = self.check_table(&mut table, &branches, survey.tables.get(&name));
            match starts.get(&name) {
                Some(Ok(true)) => table.action = "fill from the start of the source",
                Some(Ok(false)) => table.action = "catch up",
                Some(Err(error)) => outcome = Err(error.clone()),
                None => {}
            }
            match outcome {
                Err(error) if error.is_transient() => return Err(error),
                outcome => table.problem = outcome.err().map(|error| as_keys(error).to_string()),
            }
            tables.push(table);
        }
        let has_dead_letters = self.file.description.input.dead_letter.is_some();
        Ok(JobPlan {
            job: self.file.name.clone(),
            sampled_messages: Some(survey.message_count),
            is_partial: survey.message_count >= SAMPLE_MESSAGE_COUNT,
            tables,
            left_out,
            warnings: self.rules().routing.unused(&sources),
            problem: survey
                .failure
                .clone()
                .filter(|_| !has_dead_letters)
                .map(|own| as_keys(own).to_string()),
        })
    }

    /// For each table that would be held, whether it would be read from the source's start.
    fn held_starts(&self, front: &Front) -> Result<BTreeMap<String, Result<bool>>> {
        let mut all = BTreeMap::new();
        for group in &self.edited(Record::read(&self.storage)?, front)?.groups {
            let starts = self.starts(group, front)?.into_iter();
            all.extend(
                starts.map(|(table, start)| (table, start.map(|own| own.position.is_none()))),
            );
        }
        Ok(all)
    }

    fn check_table(
        &self,
        plan: &mut TablePlan,
        branches: &[(&SourceName, Branch)],
        survey: Option<&TableSurvey>,
    ) -> Result<()> {
        plan.sources = branches.iter().map(|(source, _)| source.dotted()).collect();
        let Some((_, branch)) = branches.first() else { return Ok(()) };
        branches.iter().try_for_each(|(_, branch)| branch.check_rules())?;
        let rules = self.rules();
        let effect =
            branch.transform.map(|index| rules.routing.text.transforms[index].effect.clone());
        let Effect { filter, converter, .. } = effect.unwrap_or_default();
        plan.filter = filter;
        plan.converter = converter.map(Converter::name);
        let policy = rules.policy(branch);
        plan.options =
            policy.spec.options.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let failure = survey.and_then(|own| own.failure.clone());
        let has_dead_letters = self.file.description.input.dead_letter.is_some();
        let is_set_aside =
            |own: &Error| has_dead_letters && own.kind() == alluvium::ErrorKind::InvalidInput;
        failure.filter(|own| !is_set_aside(own)).map_or(Ok(()), Err)?;

        let location = self.catalog.location(&plan.table)?;
        let table = match (location.find()?, survey.filter(|own| !own.columns.is_empty())) {
            (Some(table), _) => policy.apply_to(&table)?,
            (None, _) if !policy.spec.create => location.open()?,
            (None, survey) => {
                plan.action = "create";
                let Some(survey) = survey else { return Ok(()) };
                // A staged table exists only once it commits.
                location.stage(definition(&policy, survey, self.dialect)?)?
            }
        };
        let schema = table.schema();
        policy.check_key(&schema.primary_keys)?;
        plan.columns = schema
            .fields
            .iter()
            .map(|own| format!("{} {}", own.name, own.data_type.kind))
            .collect();
        plan.primary_key.clone_from(&schema.primary_keys);
        plan.partition_keys.clone_from(&schema.partition_keys);
        Ok(())
    }
}

fn definition(
    policy: &TablePolicy,
    survey: &TableSurvey,
    dialect: Dialect,
) -> Result<TableDefinition> {
    let spec = &policy.spec;
    let mut fields = Vec::new();
    for (name, seen) in &survey.columns {
        let kind = spec.type_of(name).map(|own| &own.kind).or(seen.kind()).cloned();
        fields.push(Field::new(0, name, kind.unwrap_or(TypeKind::STRING).nullable()));
    }
    let key = policy.key_of_new_table(survey.key.as_deref(), dialect.has_plain_rows())?.to_vec();
    crate::TableSpec {
        primary_key: spec.with_partition_columns(key, &spec.partition_by),
        ..spec.clone()
    }
    .definition_of(fields)
}
