// What nvcc gets from the host's headers and NVRTC lacks. Each line stands alone and declares one name, and a
// program gets only the lines whose names it uses and does not declare itself.

typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef signed char int_least8_t;
typedef unsigned char uint_least8_t;
typedef signed char int_fast8_t;
typedef unsigned char uint_fast8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef short int_least16_t;
typedef unsigned short uint_least16_t;
typedef int int32_t;
typedef unsigned int uint32_t;
typedef int int_least32_t;
typedef unsigned int uint_least32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
typedef long long int_least64_t;
typedef unsigned long long uint_least64_t;
typedef long long int_fast64_t;
typedef unsigned long long uint_fast64_t;
typedef long long intptr_t;
typedef unsigned long long uintptr_t;
typedef long long intmax_t;
typedef unsigned long long uintmax_t;
typedef long ssize_t;
typedef long off_t;
typedef long time_t;
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef unsigned char u_char;
typedef unsigned short u_short;
typedef unsigned int u_int;
typedef unsigned long u_long;
typedef unsigned char u_int8_t;
typedef unsigned short u_int16_t;
typedef unsigned int u_int32_t;
typedef unsigned long long u_int64_t;
typedef signed char __int8_t;
typedef unsigned char __uint8_t;
typedef short __int16_t;
typedef unsigned short __uint16_t;
typedef int __int32_t;
typedef unsigned int __uint32_t;
typedef long long __int64_t;
typedef unsigned long long __uint64_t;
typedef float float_t;
typedef double double_t;
typedef decltype(nullptr) nullptr_t;

// These have 64 bits in glibc, but fewer in libcu++, which may have declared them already.
#define int_fast16_t ptrdiff_t
#define uint_fast16_t size_t
#define int_fast32_t ptrdiff_t
#define uint_fast32_t size_t

// From cuda.h and the host libraries.
typedef unsigned int cuuint32_t;
typedef unsigned long long cuuint64_t;
typedef unsigned long long CUdeviceptr;
typedef unsigned long long CUtexObject;
typedef unsigned long long CUsurfObject;
typedef struct alignas(64) CUtensorMap_st { unsigned long long opaque[16]; } CUtensorMap;
typedef float cufftReal;
typedef double cufftDoubleReal;
typedef float2 cufftComplex;
typedef double2 cufftDoubleComplex;

#define CUDA_VERSION CUDART_VERSION
#define __NVCC__ 1
#define __GNUC__ 12
#define __linux__ 1
#define __linux 1
#define __unix__ 1
#define CHAR_BIT 8
#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define UCHAR_MAX 255
#define CHAR_MIN (-128)
#define CHAR_MAX 127
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MIN (-2147483647 - 1)
#define INT_MAX 2147483647
#define UINT_MAX 4294967295U
#define LONG_MIN (-9223372036854775807L - 1)
#define LONG_MAX 9223372036854775807L
#define ULONG_MAX 18446744073709551615UL
#define LLONG_MIN (-9223372036854775807LL - 1)
#define LLONG_MAX 9223372036854775807LL
#define ULLONG_MAX 18446744073709551615ULL
#define INT8_MIN (-128)
#define INT8_MAX 127
#define UINT8_MAX 255
#define INT16_MIN (-32768)
#define INT16_MAX 32767
#define UINT16_MAX 65535
#define INT32_MIN (-2147483647 - 1)
#define INT32_MAX 2147483647
#define UINT32_MAX 4294967295U
#define INT64_MIN (-9223372036854775807LL - 1)
#define INT64_MAX 9223372036854775807LL
#define UINT64_MAX 18446744073709551615ULL
#define SIZE_MAX 18446744073709551615UL
#define PTRDIFF_MAX 9223372036854775807L
#define UINTPTR_MAX 18446744073709551615ULL
#define PTRDIFF_MIN (-9223372036854775807L - 1)
#define INTPTR_MIN (-9223372036854775807LL - 1)
#define INTPTR_MAX 9223372036854775807LL
#define INT8_C(x) x
#define UINT8_C(x) x
#define INT16_C(x) x
#define UINT16_C(x) x
#define INT32_C(x) x
#define UINT32_C(x) x##U
#define INT64_C(x) x##LL
#define UINT64_C(x) x##ULL
#define PRId8 "d"
#define PRIu8 "u"
#define PRIx8 "x"
#define PRId16 "d"
#define PRIu16 "u"
#define PRIx16 "x"
#define PRId32 "d"
#define PRIi32 "i"
#define PRIu32 "u"
#define PRIx32 "x"
#define PRIX32 "X"
#define PRId64 "lld"
#define PRIi64 "lli"
#define PRIu64 "llu"
#define PRIx64 "llx"
#define PRIX64 "llX"
#define PRIdPTR "lld"
#define PRIuPTR "llu"
#define PRIxPTR "llx"
#define FLT_RADIX 2
#define FLT_DIG 6
#define FLT_MANT_DIG 24
#define FLT_MIN_EXP (-125)
#define FLT_MAX_EXP 128
#define FLT_MIN_10_EXP (-37)
#define FLT_MAX_10_EXP 38
#define FLT_MIN 1.17549435082228750797e-38F
#define FLT_MAX 3.40282346638528859812e+38F
#define FLT_EPSILON 1.1920928955078125e-7F
#define FLT_TRUE_MIN 1.40129846432481707092e-45F
#define DBL_DIG 15
#define DBL_MANT_DIG 53
#define DBL_MIN_EXP (-1021)
#define DBL_MAX_EXP 1024
#define DBL_MIN_10_EXP (-307)
#define DBL_MAX_10_EXP 308
#define DBL_MIN 2.22507385850720138309e-308
#define DBL_MAX 1.79769313486231570815e+308
#define DBL_EPSILON 2.22044604925031308085e-16
#define DBL_TRUE_MIN 4.94065645841246544177e-324
#define MAXFLOAT 3.40282346638528859812e+38F
#define __FLT_MAX__ 3.40282346638528859812e+38F
#define __FLT_MIN__ 1.17549435082228750797e-38F
#define __FLT_EPSILON__ 1.1920928955078125e-7F
#define __DBL_MAX__ 1.79769313486231570815e+308
#define __INT_MAX__ 2147483647
#define INFINITY __INFINITY__
#define HUGE_VALF __INFINITY__
#define HUGE_VAL ((double)__INFINITY__)
#define NAN __NAN__
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#define M_PIf 3.14159265358979323846f

#define RAND_MAX 2147483647
#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#define CLOCKS_PER_SEC 1000000L
#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))

// GCC's extensions, which nvcc takes in device code.
#define __asm asm
#define __asm__ asm
#define __volatile__ volatile
#define __extension__
#define __builtin_huge_valf() __INFINITY__
#define __builtin_huge_val() ((double)__INFINITY__)
#define __builtin_inff() __INFINITY__
#define __builtin_inf() ((double)__INFINITY__)
#define __builtin_nanf(payload) __NAN__
#define __builtin_nan(payload) ((double)__NAN__)
#define __builtin_trap() __trap()
#define __builtin_memcpy memcpy
#define __builtin_memset memset
#define __builtin_fabsf fabsf
#define __builtin_fabs fabs
#define __builtin_bswap32(x) __byte_perm(x, 0, 0x0123)
constexpr int __builtin_clz(unsigned x) { if (!__builtin_is_constant_evaluated()) return __clz(x); int n = 32; for (; x; x /= 2) n--; return n; }
constexpr int __builtin_clzll(unsigned long long x) { if (!__builtin_is_constant_evaluated()) return __clzll(x); int n = 64; for (; x; x /= 2) n--; return n; }
constexpr int __builtin_ctz(unsigned x) { if (!__builtin_is_constant_evaluated()) return __ffs(x) - 1; int n = 32; for (; x; x *= 2) n--; return n; }
constexpr int __builtin_ctzll(unsigned long long x) { if (!__builtin_is_constant_evaluated()) return __ffsll(x) - 1; int n = 64; for (; x; x *= 2) n--; return n; }
constexpr int __builtin_popcount(unsigned x) { if (!__builtin_is_constant_evaluated()) return __popc(x); int n = 0; for (; x; x &= x - 1) n++; return n; }
constexpr int __builtin_popcountll(unsigned long long x) { if (!__builtin_is_constant_evaluated()) return __popcll(x); int n = 0; for (; x; x &= x - 1) n++; return n; }

// Programmatic dependent launch. These are in the runtime's header, but are single instructions.
#define cudaGridDependencySynchronize() asm volatile("griddepcontrol.wait;" ::: "memory")
#define cudaTriggerProgrammaticLaunchCompletion() asm volatile("griddepcontrol.launch_dependents;")

// Older tutorials use these, which CUDA has dropped.
#define register
#define __shfl(...) __shfl_sync(__activemask(), __VA_ARGS__)
#define __shfl_up(...) __shfl_up_sync(__activemask(), __VA_ARGS__)
#define __shfl_down(...) __shfl_down_sync(__activemask(), __VA_ARGS__)
#define __shfl_xor(...) __shfl_xor_sync(__activemask(), __VA_ARGS__)
#define __ballot(x) __ballot_sync(__activemask(), x)
#define __any(x) __any_sync(__activemask(), x)
#define __all(x) __all_sync(__activemask(), x)

// CUB 3 dropped these. Where CUB has its own, lookup finds those first.
namespace cub { namespace dropped { struct Sum { template <class T> T operator()(const T& a, const T& b) const { return a + b; } }; } using namespace dropped; }
namespace cub { namespace dropped { struct Min { template <class T> T operator()(const T& a, const T& b) const { return b < a ? b : a; } }; } using namespace dropped; }
namespace cub { namespace dropped { struct Max { template <class T> T operator()(const T& a, const T& b) const { return b > a ? b : a; } }; } using namespace dropped; }
namespace cub { namespace dropped { inline unsigned LaneId() { unsigned lane; asm("mov.u32 %0, %%laneid;" : "=r"(lane)); return lane; } } using namespace dropped; }

// These are constexpr functions of the host's library, which nvcc lets kernels call.
namespace std { template <class T> constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; } template <class T, class Less> constexpr const T& min(const T& a, const T& b, Less less) { return less(b, a) ? b : a; } template <class T> constexpr T min(initializer_list<T> all) { T m = *all.begin(); for (const T& x : all) m = x < m ? x : m; return m; } }
namespace std { template <class T> constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; } template <class T, class Less> constexpr const T& max(const T& a, const T& b, Less less) { return less(a, b) ? b : a; } template <class T> constexpr T max(initializer_list<T> all) { T m = *all.begin(); for (const T& x : all) m = m < x ? x : m; return m; } }
namespace std { template <class T> constexpr const T& clamp(const T& x, const T& low, const T& high) { return x < low ? low : high < x ? high : x; } }
namespace std { template <class T> constexpr void swap(T& a, T& b) { T old = static_cast<T&&>(a); a = static_cast<T&&>(b); b = static_cast<T&&>(old); } }
namespace std { template <class A, class B> constexpr auto gcd(A a, B b) { decltype(true ? A() : B()) x = a < 0 ? -a : a, y = b < 0 ? -b : b; while (y) { auto rest = x % y; x = y; y = rest; } return x; } }
namespace std { template <class T, size_t N> constexpr size_t size(const T (&)[N]) { return N; } template <class C> constexpr auto size(const C& all) -> decltype(all.size()) { return all.size(); } }
namespace std { template <class T, size_t N> constexpr T* begin(T (&all)[N]) { return all; } template <class C> constexpr auto begin(C& all) -> decltype(all.begin()) { return all.begin(); } }
namespace std { template <class T, size_t N> constexpr T* end(T (&all)[N]) { return all + N; } template <class C> constexpr auto end(C& all) -> decltype(all.end()) { return all.end(); } }
namespace thrust { template <class T> constexpr T min(const T& a, const T& b) { return b < a ? b : a; } }
namespace thrust { template <class T> constexpr T max(const T& a, const T& b) { return a < b ? b : a; } }

// A class may have these as members for its host side. They take the room that they do in libstdc++, and do nothing.
namespace std { template <class...> struct vector { void* __host_only[3]; }; }
namespace std { struct string { void* __host_only[4]; }; }
namespace std { template <class...> struct shared_ptr { void* __host_only[2]; }; }
namespace std { template <class...> struct unique_ptr { void* __host_only[1]; }; }
namespace std { template <class...> struct function { void* __host_only[4]; }; }
namespace std { template <class...> struct list { void* __host_only[3]; }; }
namespace std { template <class...> struct map { void* __host_only[6]; }; }
namespace std { template <class...> struct set { void* __host_only[6]; }; }
namespace std { template <class...> struct unordered_map { void* __host_only[7]; }; }
namespace std { template <class...> struct unordered_set { void* __host_only[7]; }; }
