// Lloyd's algorithm for 16 clusters.
let job = |points| {
    let centres = points[..16];
    for step in 0..10 {
        let nearest = argmin(sum((points.expand_dims(1) - centres) ** 2, 2), 1);
        let counts = zeros(16).add_at(nearest, 1);
        centres = zeros_like(centres).add_at(nearest, points) / maximum(counts, 1).expand_dims(1);
    }
    centres
};
