// The element types, under the names that scripts use. No CUDA header is included, since each would add
// far more to the compile time than the kernel itself.

#define DEVICE __device__ __forceinline__

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

enum : u32 { WHOLE_WARP = 0xffffffff };

// wide(x) is x in a type that C++ can compute with.
template <class T> DEVICE T wide(T x) { return x; }
