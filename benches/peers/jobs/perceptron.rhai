// Trains a classifier with one hidden layer by gradient descent, and gives its last loss on each example.
let job = |x, labels, first, second| {
    let w1 = first * 0.1;
    let w2 = second * 0.1;
    let bias = zeros(w1.shape[1]);
    let wanted = eye(w2.shape[1])[labels];
    let p = ();
    for step in 0..20 {
        let hidden = tanh(matmul(x, w1) + bias);
        p = softmax(matmul(hidden, w2));
        let error = (p - wanted) / x.len;
        let back = matmul(error, w2.T) * (1 - hidden ** 2);
        w2 -= 0.5 * matmul(hidden.T, error);
        w1 -= 0.5 * matmul(x.T, back);
        bias -= 0.5 * sum(back, 0);
    }
    -log(p[[arange(x.len), labels]])
};
