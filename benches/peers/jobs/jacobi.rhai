// Poisson's equation by Jacobi's iteration.
let job = |f| {
    let u = zeros_like(f);
    for step in 0..100 {
        let around = u[[..-2, 1..-1]] + u[[2.., 1..-1]] + u[[1..-1, ..-2]] + u[[1..-1, 2..]];
        u[[1..-1, 1..-1]] = 0.25 * (around + f[[1..-1, 1..-1]]);
    }
    u
};
