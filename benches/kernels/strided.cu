// 10,000 accesses in a row, at distances that only the launch knows. x has 10,000 × stride elements.
#define TEN(code) code code code code code code code code code code

// As assembly, since NVRTC would take minutes over as many loads in C++.
#define STEP "ld.global.f32 value, [%1]; add.f32 %0, %0, value; add.s64 %1, %1, %2;\n"

__global__ void strided(float* sums, const float* x, int stride) {
    float sum = 0;
    x += threadIdx.x;
    asm("{ .reg .f32 value;\n" TEN(TEN(TEN(TEN(STEP)))) "}" : "+f"(sum), "+l"(x) : "l"(4LL * stride));
    sums[threadIdx.x] = sum;
}
