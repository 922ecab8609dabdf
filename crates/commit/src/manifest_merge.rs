//! Keeps the manifests few, so that reading a snapshot does not replay its whole history.

use alluvium_core::Result;
use alluvium_core::options::ManifestOptions;
use alluvium_format::{ManifestEntry, ManifestMeta, NewManifests, TableStore};
use indexmap::IndexMap;

/// The manifests for a new base list.
pub(crate) fn merge(
    store: &TableStore,
    manifests: &[ManifestMeta],
    new: &mut NewManifests,
) -> Result<Vec<ManifestMeta>> {
    let mut merged = Vec::new();
    for group in plan(manifests, &store.options().manifest) {
        match group {
            [only] => merged.push(only.clone()),
            _ => merged.extend(merge_group(store, group, new)?),
        }
    }
    Ok(merged)
}

/// Consecutive groups, each to become as few manifests as possible.
fn plan<'a>(manifests: &'a [ManifestMeta], options: &ManifestOptions) -> Vec<&'a [ManifestMeta]> {
    let is_untidy = |m: &&ManifestMeta| {
        m.deleted_file_count > 0 || m.file_size_bytes < options.target_size_bytes
    };
    let untidy_size: u64 = manifests.iter().filter(is_untidy).map(|m| m.file_size_bytes).sum();
    if untidy_size >= options.full_merge_size_bytes {
        return vec![manifests];
    }
    let (mut groups, mut start, mut size) = (Vec::new(), 0, 0);
    for (index, manifest) in manifests.iter().enumerate() {
        size += manifest.file_size_bytes;
        if size >= options.target_size_bytes {
            groups.push(&manifests[start..=index]);
            (start, size) = (index + 1, 0);
        }
    }
    let tail = &manifests[start..];
    groups.extend(tail.chunks(if tail.len() >= options.merge_min_count { usize::MAX } else { 1 }));
    groups
}

/// An ADD and a DELETE of one file cancel. A DELETE without one stays, for its ADD is in an
/// earlier manifest.
fn merge_group(
    store: &TableStore,
    group: &[ManifestMeta],
    new: &mut NewManifests,
) -> Result<Vec<ManifestMeta>> {
    let mut remaining = IndexMap::new();
    for manifest in group {
        for entry in store.manifests().entries(manifest)? {
            let slot =
                remaining.entry((entry.bucket.clone(), entry.file.identity())).or_insert(None);
            let earlier: Option<ManifestEntry> = slot.take();
            *slot = earlier.is_none_or(|earlier| earlier.kind == entry.kind).then_some(entry);
        }
    }
    new.write_entries(&remaining.into_values().flatten().collect::<Vec<_>>())
}
