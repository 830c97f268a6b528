// What kernels use of PyTorch, as far as it takes no time to compile. All of it stays within PyTorch's namespaces.

namespace c10 {

struct Half;
struct BFloat16;
struct Float8_e4m3fn;
struct Float8_e5m2;
struct Float8_e4m3fnuz;
struct Float8_e5m2fnuz;

namespace stand_in {

constexpr int THREADS_PER_SM = __CUDA_ARCH__ == 750 ? 1024
    : __CUDA_ARCH__ == 860 || __CUDA_ARCH__ == 870 || __CUDA_ARCH__ == 890 || __CUDA_ARCH__ >= 1100 ? 1536 : 2048;

template <class T> struct Is { using type = T; };
template <class T> using Undeduced = typename Is<T>::type;
template <bool, class T = int> struct If {};
template <class T> struct If<true, T> : Is<T> {};
template <bool HOLDS, class T = int> using Where = typename If<HOLDS, T>::type;

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class T, class... Others> constexpr bool among = (same<T, Others> || ... || false);
template <class T> constexpr bool is_narrow =
    among<T, Half, BFloat16, Float8_e4m3fn, Float8_e5m2, Float8_e4m3fnuz, Float8_e5m2fnuz>;
template <class T> constexpr bool is_real = among<T, float, double>;
template <class T> constexpr bool is_integer = among<T, char, signed char, unsigned char, short, unsigned short, int,
    unsigned, long, unsigned long, long long, unsigned long long>;

template <class T, bool = is_narrow<T>> struct Computed : Is<T> {};
template <class T> struct Computed<T, true> : Is<float> {};
template <class T, bool = is_integer<T>> struct Summed : Computed<T> {};
template <class T> struct Summed<T, true> : Is<long long> {};

template <int BYTES> struct Word;
template <> struct Word<1> : Is<unsigned char> {};
template <> struct Word<2> : Is<unsigned short> {};
template <> struct Word<4> : Is<unsigned> {};
template <> struct Word<8> : Is<unsigned long long> {};
template <class T> using Bits = typename Word<sizeof(T)>::type;

}  // namespace stand_in

template <class To, class From> __forceinline__ To bit_cast(const From& from) {
    static_assert(sizeof(To) == sizeof(From), "bit_cast needs two types of one size");
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class To, class From> __forceinline__ To convert(From from) { return static_cast<To>(from); }
template <class T> __forceinline__ T load(const T* from) { return *from; }

enum class ScalarType : signed char {
    Byte, Char, Short, Int, Long, Half, Float, Double, ComplexHalf, ComplexFloat, ComplexDouble, Bool, BFloat16 = 15,
    Float8_e5m2 = 23, Float8_e4m3fn, Float8_e5m2fnuz, Float8_e4m3fnuz, UInt16, UInt32, UInt64,
    Float8_e8m0fnu = 44, Float4_e2m1fn_x2, Undefined, NumOptions
};

template <class T> struct CppTypeToScalarType;
namespace impl {
template <ScalarType> struct ScalarTypeToCPPType;
template <ScalarType TYPE> using ScalarTypeToCPPTypeT = typename ScalarTypeToCPPType<TYPE>::type;
}

#define __SCALAR_TYPE(Name, T) \
    constexpr ScalarType k##Name = ScalarType::Name; \
    template <> struct CppTypeToScalarType<T> { static constexpr ScalarType value = k##Name; }; \
    template <> struct impl::ScalarTypeToCPPType<k##Name> { using type = T; };
__SCALAR_TYPE(Byte, unsigned char) __SCALAR_TYPE(Char, signed char) __SCALAR_TYPE(Short, short) __SCALAR_TYPE(Int, int)
__SCALAR_TYPE(Long, long long) __SCALAR_TYPE(Half, Half) __SCALAR_TYPE(Float, float) __SCALAR_TYPE(Double, double)
__SCALAR_TYPE(Bool, bool) __SCALAR_TYPE(BFloat16, BFloat16)
__SCALAR_TYPE(Float8_e5m2, Float8_e5m2) __SCALAR_TYPE(Float8_e4m3fn, Float8_e4m3fn)
__SCALAR_TYPE(Float8_e5m2fnuz, Float8_e5m2fnuz) __SCALAR_TYPE(Float8_e4m3fnuz, Float8_e4m3fnuz)
__SCALAR_TYPE(UInt16, unsigned short) __SCALAR_TYPE(UInt32, unsigned) __SCALAR_TYPE(UInt64, unsigned long long)
#undef __SCALAR_TYPE

namespace cuda::compat {
using ::abs, ::ceil, ::copysign, ::exp, ::floor, ::log, ::log1p, ::max, ::min, ::normcdf, ::pow, ::rsqrt, ::sincos, ::sqrt,
    ::tan, ::tanh;
}

}  // namespace c10

namespace at {

using namespace c10;

// A class may have one as a member for its host side.
struct Tensor { void* __host_only[1]; };

template <class T> struct OpMathType : stand_in::Computed<T> {};
template <class T> using opmath_type = typename OpMathType<T>::type;

template <class T, bool IS_CUDA> struct AccumulateType : stand_in::Summed<T> {};
template <> struct AccumulateType<float, false> : stand_in::Is<double> {};
template <class T, bool IS_CUDA> using acc_type = typename AccumulateType<T, IS_CUDA>::type;

template <class T> constexpr T ceil_div(T a, T b) { return (a + b - 1) / b; }
template <class T> constexpr T round_up(T a, T b) { return ceil_div(a, b) * b; }
template <class T> __forceinline__ bool _isnan(T x) { return x != x; }
template <class T> __forceinline__ bool _isinf(T x) { return !stand_in::is_integer<T> && ::isinf(double(x)); }

template <class T> struct DefaultPtrTraits { using PtrType = T*; };
template <class T> struct RestrictPtrTraits { using PtrType = T* __restrict__; };

// It holds copies of the sizes and strides, so that a kernel's parameter need not be put into local memory.
// A launch fills in these three members by their names.
template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits, class Index = long long>
class TensorAccessor {
public:
    using PtrType = typename PtrTraits<T>::PtrType;

    template <class Given> __forceinline__ TensorAccessor(PtrType data, const Given* sizes, const Given* strides) : data_(data) {
#pragma unroll
        for (size_t axis = 0; axis < N; axis++) sizes_[axis] = sizes[axis], strides_[axis] = strides[axis];
    }

    __forceinline__ T* data() const { return data_; }
    __forceinline__ Index size(Index axis) const { return sizes_[axis]; }
    __forceinline__ Index stride(Index axis) const { return strides_[axis]; }

    __forceinline__ decltype(auto) operator[](Index i) const {
        if constexpr (N == 1) return data_[strides_[0] * i];
        else return TensorAccessor<T, N - 1, PtrTraits, Index>(data_ + strides_[0] * i, sizes_ + 1, strides_ + 1);
    }

protected:
    PtrType data_;
    Index sizes_[N], strides_[N];
};

template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits, class Index = long long>
struct GenericPackedTensorAccessor : TensorAccessor<T, N, PtrTraits, Index> {
    using TensorAccessor<T, N, PtrTraits, Index>::TensorAccessor;

    __forceinline__ GenericPackedTensorAccessor transpose(Index first, Index second) const {
        GenericPackedTensorAccessor swapped = *this;
        swapped.sizes_[first] = this->sizes_[second], swapped.sizes_[second] = this->sizes_[first];
        swapped.strides_[first] = this->strides_[second], swapped.strides_[second] = this->strides_[first];
        return swapped;
    }
};

template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits, class Index = long long>
using PackedTensorAccessor = GenericPackedTensorAccessor<T, N, PtrTraits, Index>;
template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, N, PtrTraits, int>;
template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, N, PtrTraits, long long>;

namespace cuda {

template <class T> constexpr T ATenCeilDiv(T a, T b) { return ceil_div(a, b); }

namespace detail {

constexpr int CUDA_NUM_THREADS = 1024;

template <class T, class Index> struct TensorInfo {
    T* data;
    Index sizes[25], strides[25];
    int dims;
};

// The offset of the element that comes at `place` in row-major order. DIMS is -1 where only `info` knows.
template <class T, class Index, int DIMS> struct IndexToOffset {
    static Index get(Index place, const TensorInfo<T, Index>& info) {
        Index offset = 0;
        for (int axis = (DIMS < 0 ? info.dims : DIMS) - 1; axis > 0; place /= info.sizes[axis--])
            offset += place % info.sizes[axis] * info.strides[axis];
        return offset + place * info.strides[0];
    }
};

}  // namespace detail
}  // namespace cuda

namespace native::memory {
template <class T, int N> struct alignas(sizeof(T) * N) aligned_vector { T val[N]; };
}

namespace indexing {}

}  // namespace at

namespace torch {
using namespace at;
namespace headeronly { using namespace at; }
namespace stable { struct Tensor { void* __host_only[2]; }; }
namespace autograd {}
namespace nn {}
}
