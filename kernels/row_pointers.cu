// Each matrix is a table of pointers to its rows.
__global__ void row_pointers(const int* const* left, const int* const* right, int** total, int rows, int columns) {
    int row = threadIdx.y, column = threadIdx.x;
    if (row < rows && column < columns) total[row][column] = left[row][column] + right[row][column];
}
