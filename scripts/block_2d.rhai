// Adds 17 random numbers with a block of 32 x 32 threads, and shows what the bounds check is for.
let block_2d = kernel("../kernels/block_2d.cu");
let count = 17;
let left = randint(0, 100, count);
let right = randint(0, 100, count);
let total = empty(count, "i32");

block_2d<<<cdiv(count, 1024), [32, 32]>>>(total, left, right, count);
assert_eq(total, left + right);
print(total);

// With a count that lets every thread through, the overrun is stopped and named.
let caught = ();
try {
    block_2d<<<1, [32, 32]>>>(total, left, right, 1024);
    synchronize();
} catch (error) {
    caught = error;
}
assert_eq(caught.kind, "out_of_bounds");
print(`without the bounds check: ${caught.message}`);
