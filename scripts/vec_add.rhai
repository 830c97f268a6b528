// Adds floats with 256 threads a block, for lengths that do not fill the last block.
let vec_add = kernel("../kernels/vec_add.cu");

for count in [100, 512, 1000] {
    let left = rand(count);
    let right = rand(count);
    let total = empty(count);

    // count / 256 would round down, and leave the tail unwritten.
    let blocks = cdiv(count, 256);
    vec_add<<<blocks, 256>>>(left, right, total, count);

    assert_eq(total, left + right);
    print(`${count} sums are right, from a grid of ${blocks}`);
}
