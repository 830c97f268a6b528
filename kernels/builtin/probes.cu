// Kernels that measure or check the device itself. Each strides over 16-byte words.

#define EACH_WORD(i, count) \
    for (size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x; i < count; i += gridDim.x * (size_t)blockDim.x)

extern "C" __global__ void nothing() {}

// Reading, unlike writing, leaves no dirty lines for the timed kernel to write back. The words are all zero.
extern "C" __global__ void evict(uint4* words, size_t count) {
    EACH_WORD(i, count) {
        uint4 word = words[i];
        if (word.x | word.y | word.z | word.w) words[i] = {};
    }
}

extern "C" __global__ void copy(uint4* to, const uint4* from, size_t count) {
    EACH_WORD(i, count) to[i] = from[i];
}

// It depends on the address, so two addresses that reach one cell show up. `flip` turns every bit over.
__device__ uint4 pattern(const uint4* place, unsigned flip) {
    size_t a = (size_t)place * 0x9E3779B97F4A7C15ull, b = a * 0xD1B54A32D192ED03ull;
    return {unsigned(a) ^ flip, unsigned(a >> 32) ^ flip, unsigned(b) ^ flip, unsigned(b >> 32) ^ flip};
}

extern "C" __global__ void write_pattern(uint4* words, size_t count, size_t flip) {
    EACH_WORD(i, count) words[i] = pattern(words + i, flip);
}

extern "C" __global__ void count_damage(unsigned long long* damaged, const uint4* words, size_t count, size_t flip) {
    EACH_WORD(i, count) {
        uint4 got = words[i], want = pattern(words + i, flip);
        if (got.x != want.x || got.y != want.y || got.z != want.z || got.w != want.w) atomicAdd(damaged, 1);
    }
}

extern "C" __global__ void squares(float* out, size_t count) {
    EACH_WORD(i, count) out[i] = float(i) * float(i);
}
