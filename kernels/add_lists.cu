// One block, with one thread for each element.
__global__ void add_lists(int* total, const int* left, const int* right) {
    total[threadIdx.x] = left[threadIdx.x] + right[threadIdx.x];
}
