// Hopper's asynchronous instructions, as the matmul and the attention beside this file use them.
#pragma once
#include <cuda.h>
#include <cuda_bf16.h>

using bf16 = __nv_bfloat16;

// A swizzled row has 128 bytes, and the pattern repeats after 8 rows.
constexpr int ROW = 64, ROW_BYTES = 128, ATOM_BYTES = 1024;

__device__ inline unsigned shared_address(const void* p) { return __cvta_generic_to_shared(p); }

struct Barrier {
    unsigned long long state;

    __device__ void init(int arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory");
    }
    __device__ void arrive() {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
    }
    __device__ void arrive_at(int rank) {
        asm volatile("{ .reg .b32 peer; mapa.shared::cluster.u32 peer, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [peer]; }"
                     ::"r"(shared_address(this)), "r"(rank) : "memory");
    }
    __device__ void arrive_expecting(int bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes) : "memory");
    }
    // Phase -1 is over from the start, which lets a producer fill each stage once before any release.
    __device__ void wait(int phase) {
        asm volatile("{ .reg .pred over; again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1; @!over bra again; }"
                     ::"r"(shared_address(this)), "r"(phase & 1) : "memory");
    }
};

__device__ inline void sync_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }
__device__ inline void sync_warpgroup(int group) { asm volatile("bar.sync %0, 128;" ::"r"(group + 1) : "memory"); }
__device__ inline void fence_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Coordinates start with the array's last axis.
__device__ inline void load_box(void* to, const CUtensorMap& map, int x, int y, Barrier& landed) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(shared_address(to)), "l"(&map), "r"(x), "r"(y), "r"(shared_address(&landed)) : "memory");
}
__device__ inline void load_box(void* to, const CUtensorMap& map, int x, int y, int z, Barrier& landed) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], [%5];"
                 ::"r"(shared_address(to)), "l"(&map), "r"(x), "r"(y), "r"(z), "r"(shared_address(&landed)) : "memory");
}
__device__ inline void multicast_box(void* to, const CUtensorMap& map, int x, int y, Barrier& landed, short ranks) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                 " [%0], [%1, {%2, %3}], [%4], %5;"
                 ::"r"(shared_address(to)), "l"(&map), "r"(x), "r"(y), "r"(shared_address(&landed)), "h"(ranks) : "memory");
}
__device__ inline void store_box(const CUtensorMap& map, int x, int y, const void* from) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 ::"l"(&map), "r"(x), "r"(y), "r"(shared_address(from)) : "memory");
}
__device__ inline void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }
__device__ inline void wait_until_stores_have_read() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }

// A matrix of swizzled rows. Where those run along N, the next 64 columns lie `next_box` bytes further on.
__device__ inline unsigned long long describe(const void* start, unsigned next_box = 16) {
    return (shared_address(start) & 0x3FFFF) >> 4 | (next_box >> 4) << 16 | (ATOM_BYTES >> 4) * (1ull << 32) | 1ull << 62;
}

// Keeps the compiler from moving the uses of registers past the instructions around this.
template <int N> __device__ __forceinline__ void pin(float (&d)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) asm volatile("" : "+f"(d[i])::"memory");
}
__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING> __device__ inline void wait_for_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

#define SUMS_4(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_64(i) SUMS_16(i), SUMS_16(i + 16), SUMS_16(i + 32), SUMS_16(i + 48)
#define FIRST_64 \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, " \
    "%23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, " \
    "%44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define SECOND_64 \
    "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, " \
    "%85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, %103, %104, " \
    "%105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, " \
    "%122, %123, %124, %125, %126, %127"

// d = a × b + (adds ? d : 0), for 64 × 256 × 16, where the rows of b run along N.
__device__ __forceinline__ void multiply(float (&d)[128], unsigned long long a, unsigned long long b, bool adds) {
    asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %130, 0; wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16 "
                 "{" FIRST_64 ", " SECOND_64 "}, %128, %129, adds, 1, 1, 0, 1; }"
                 : SUMS_64(0), SUMS_64(64) : "l"(a), "l"(b), "r"(int(adds)));
}
// d = a × bᵀ + (adds ? d : 0), for 64 × 128 × 16.
__device__ __forceinline__ void multiply_transposed(float (&d)[64], unsigned long long a, unsigned long long b, bool adds) {
    asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %66, 0; wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 "
                 "{" FIRST_64 "}, %64, %65, adds, 1, 1, 0, 0; }"
                 : SUMS_64(0) : "l"(a), "l"(b), "r"(int(adds)));
}
// d += a × b, for 64 × 128 × 16, with a in registers.
__device__ __forceinline__ void multiply(float (&d)[64], const unsigned (&a)[4], unsigned long long b) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 {" FIRST_64 "}, {%64, %65, %66, %67}, %68, 1, 1, 1, 1;"
                 : SUMS_64(0) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));
}

__device__ inline unsigned pack(float low, float high) {
    __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
    return reinterpret_cast<unsigned&>(pair);
}
