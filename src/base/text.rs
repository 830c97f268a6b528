//! Numbers and lists as messages spell them.

/// `1 element`, `17 elements`.
pub fn count(number: impl Into<i128>, noun: &str) -> String {
    let number = number.into();
    let plural = if noun.ends_with("ch") || noun.ends_with("ss") { "es" } else { "s" };
    format!("{number} {noun}{}", if number == 1 { "" } else { plural })
}

/// A size in the largest binary unit that it fills: `512 B`, `1.5 GiB`.
pub fn byte_size(bytes: u64) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let power = bytes.max(1).ilog(1024);
    let amount = format!("{:.1}", bytes as f64 / 1024f64.powi(power as i32));
    format!("{} {}", amount.trim_end_matches(".0"), UNITS[power as usize])
}

/// `a`, `a and b`, `a, b and c`.
pub fn listing<S: AsRef<str>>(items: &[S]) -> String {
    let items: Vec<&str> = items.iter().map(AsRef::as_ref).collect();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// Up to three candidates that `name` may be a slip for, the likeliest first.
pub fn near_names<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let mut scored: Vec<_> = candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&name.to_lowercase(), &candidate.to_lowercase()), candidate))
        .filter(|(score, _)| *score > 0.84)
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.dedup();
    scored.into_iter().take(3).map(|(_, candidate)| candidate).collect()
}
