// Each node's distance from node 0, or -1. A row of `neighbours` has one node's edges.
let job = |neighbours| {
    let distance = full(neighbours.len, -1, "i32");
    distance[0] = 0;
    let frontier = gpu([0]);
    let level = 0;
    while frontier.len > 0 {
        level += 1;
        let reached = neighbours[frontier].flatten();
        distance[reached[distance[reached] < 0]] = level;
        frontier = nonzero(distance == level);
    }
    distance
};
