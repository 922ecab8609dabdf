//! From scan options to scan tasks. Planning reads metadata, and no row.

pub(crate) mod bucket_keys;
pub(crate) mod buckets;
pub(crate) mod changed_files;
pub(crate) mod changes;
pub(crate) mod history;
pub(crate) mod overwrite;
pub(crate) mod pruning;
pub(crate) mod scan_plan;
pub(crate) mod scan_request;
pub(crate) mod task_list;
