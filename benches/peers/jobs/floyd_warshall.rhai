// The shortest paths between all pairs of nodes.
let job = |lengths| {
    let d = lengths;
    for k in 0..d.len {
        d = minimum(d, d[[.., k..k + 1]] + d[k]);
    }
    d
};
