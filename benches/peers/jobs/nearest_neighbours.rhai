// Regression: each query gets the mean value of its five nearest points.
let job = |points, values, queries| {
    let closeness = 2 * matmul(queries, points.T) - sum(points ** 2, 1);
    mean(values[topk(closeness, 5).indices], 1)
};
