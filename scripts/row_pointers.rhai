// Adds 8 x 8 matrices that the kernel takes as int**. The tables of row pointers are built on the device for it.
let row_pointers = kernel("../kernels/row_pointers.cu");
let side = 8;
let matrix = arange(side).expand_dims(1) + arange(side);
let total = empty([side, side], "i32");

row_pointers<<<1, [side, side]>>>(matrix, matrix, total, side, side);

assert_eq(total, 2 * matrix);
print(total);
