//! Finds the name that a misspelt one was meant to be.

/// The nearest name, if it is near enough. Letter case and the kind of separator do not count.
pub(crate) fn nearest<'n>(name: &str, names: impl IntoIterator<Item = &'n str>) -> Option<&'n str> {
    let plain = |name: &str| name.to_lowercase().replace(['_', '.'], "-");
    let wanted = plain(name);
    let distances = names.into_iter().map(|own| (strsim::osa_distance(&plain(own), &wanted), own));
    let (distance, nearest) = distances.min()?;
    (distance <= (wanted.len() / 3).clamp(1, 4)).then_some(nearest)
}
