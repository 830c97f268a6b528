// Conjugate gradients for a screened Poisson equation, until the residual is small.
fn operator(x) {
    let p = pad(x, 1);
    4.05 * x - p[[..-2, 1..-1]] - p[[2.., 1..-1]] - p[[1..-1, ..-2]] - p[[1..-1, 2..]]
}

let job = |b| {
    let x = zeros_like(b);
    let r = b.copy();
    let p = b.copy();
    let squares = dot(r, r);
    let goal = 1e-10 * squares;
    while squares > goal {
        let q = operator(p);
        let alpha = squares / dot(p, q);
        x += alpha * p;
        r -= alpha * q;
        let before = squares;
        squares = dot(r, r);
        p = r + squares / before * p;
    }
    x
};
