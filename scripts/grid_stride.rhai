// One block of 1024 threads adds arrays both shorter and longer than itself.
let grid_stride = kernel("../kernels/grid_stride.cu");

for count in [32, 5000] {
    let numbers = arange(count);
    let total = empty(count, "i32");
    grid_stride<<<1, 1024>>>(count, numbers, numbers, total);
    assert_eq(total, 2 * numbers);
    print(`${count} sums are right, and the last is ${total[-1]}`);
}
