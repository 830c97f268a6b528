// Adds two short lists with one block, and then resets the device.
set_device(0);
let add_lists = kernel("../kernels/add_lists.cu");
let left = [1, 2, 3, 4, 5];
let right = [10, 20, 30, 40, 50];

// The inputs are const, so plain lists will do.
let total = empty(5, "i32");
launch(add_lists.bind(total, left, right), 1, 5);
synchronize();

// The array outlives the context.
device_reset();
assert_eq(total, gpu_add(left, right));
print(`${left} + ${right} = ${total.to_array()}`);
