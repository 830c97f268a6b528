// PageRank. Edge i goes from node i / 8 to `to[i]`.
let job = |to| {
    let n = to.len / 8;
    let from = arange(to.len) / 8;
    let degree = zeros(n).add_at(from, 1);
    let rank = full(n, 1.0 / n);
    for step in 0..30 {
        rank = 0.15 / n + 0.85 * zeros(n).add_at(to, (rank / degree)[from]);
    }
    rank
};
