// The edit distance of two strings of SIZE letters, with a launch for each antidiagonal of the table.
#include <cstdio>
#include <string>

__global__ void sweep(int* now, const int* last, const int* before, const char* a, const char* b, int diagonal) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, j = diagonal - i;
    if (i > SIZE || j < 0 || j > SIZE) return;
    now[i] = i == 0 || j == 0 ? diagonal : min(min(last[i - 1], last[i]) + 1, before[i - 1] + (a[i - 1] != b[j - 1]));
}

int main() {
    std::string text;
    for (long long i = 0; i < 2 * SIZE; i++) text += "ACGT"[i * i % 1009 % 4];
    char* letters;
    int *rows, distance;
    cudaMalloc(&letters, text.size());
    cudaMemcpy(letters, text.data(), text.size(), cudaMemcpyHostToDevice);
    cudaMalloc(&rows, 3 * (SIZE + 1) * sizeof(int));
    auto row = [&](int diagonal) { return rows + (diagonal + 3) % 3 * (SIZE + 1); };
    for (int d = 0; d <= 2 * SIZE; d++)
        sweep<<<SIZE / 256 + 1, 256>>>(row(d), row(d - 1), row(d - 2), letters, letters + SIZE, d);
    cudaMemcpy(&distance, row(2 * SIZE) + SIZE, sizeof distance, cudaMemcpyDeviceToHost);
    printf("%d\n", distance);
    cudaFree(letters);
    cudaFree(rows);
}
