//! Rows that come from no Paimon table.

mod datagen;
mod files;
mod generator;

pub(crate) use datagen::Datagen;
pub(crate) use files::FileSpec;
