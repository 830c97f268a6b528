// Two layers of a causal transformer with four heads. Each has six square matrices of weights.
fn normalised(x) {
    let last = #{axis: -1, keepdims: true};
    (x - mean(x, last)) * rsqrt(variance(x, last) + 1e-5)
}

fn heads(x) { x.reshape([x.len, 4, -1]).transpose(0, 1) }

let unseen = -inf;
let job = |tokens, weights| {
    let x = tokens;
    let visible = tril(ones([x.len, x.len], "bool"));
    for w in weights / sqrt(x.shape[1]) {
        let h = normalised(x);
        let q = heads(matmul(h, w[0]));
        let scores = matmul(q, heads(matmul(h, w[1])).transpose(1, 2)) / sqrt(q.shape[2]);
        let mixed = matmul(softmax(where(visible, scores, unseen)), heads(matmul(h, w[2])));
        x = x + matmul(mixed.transpose(0, 1).reshape(x.shape), w[3]);
        let up = matmul(normalised(x), w[4]);
        x = x + matmul(up * sigmoid(up), w[5]);
    }
    x
};
