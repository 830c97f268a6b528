// Prices of Asian options at several strikes, from a row of normal numbers for each path.
let job = |noise| {
    let dt = 1.0 / noise.shape[1];
    let prices = 100 * exp(cumsum(0.03 * dt + 0.2 * sqrt(dt) * noise, 1));
    let strikes = linspace(80, 120, 9).expand_dims(1);
    exp(-0.05) * mean(maximum(mean(prices, 1) - strikes, 0), 1)
};
