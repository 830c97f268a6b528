let job = |q, k, v| matmul(softmax(matmul(q, k.transpose(1, 2)) / 8), v);
