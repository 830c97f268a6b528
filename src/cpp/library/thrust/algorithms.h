// Thrust's algorithms for one thread, as nvcc runs them inside a kernel. The real ones need the host's headers.

namespace thrust {

namespace stand_in {

struct Policy {};

template <class Iterator> struct Element { using type = typename Iterator::value_type; };
template <class T> struct Element<T*> { using type = T; };
template <class T> struct Element<const T*> { using type = T; };
template <class Iterator> using Value = typename Element<Iterator>::type;

struct Less { template <class A, class B> bool operator()(const A& a, const B& b) const { return a < b; } };
struct Equal { template <class A, class B> bool operator()(const A& a, const B& b) const { return a == b; } };
struct Plus { template <class A, class B> auto operator()(const A& a, const B& b) const { return a + b; } };
struct Minus { template <class A, class B> auto operator()(const A& a, const B& b) const { return a - b; } };
struct Times { template <class A, class B> auto operator()(const A& a, const B& b) const { return a * b; } };

template <class I, class J> void exchange(I a, J b) { const Value<I> old = *a; *a = *b; *b = old; }

// The first place from `low` at which `holds` is false, given that it stays so.
template <class Test> ptrdiff_t bisect(ptrdiff_t low, ptrdiff_t high, Test holds) {
    while (low < high) {
        const ptrdiff_t middle = low + (high - low) / 2;
        if (holds(middle)) low = middle + 1;
        else high = middle;
    }
    return low;
}

// A stable merge sort with no memory of its own: two runs are merged by rotating their middle parts, which leaves two
// smaller merges. Each halves one of the runs, so no more than 64 wait.
template <class Before, class Swap> void sort_places(int count, Before before, Swap swap) {
    const auto reverse = [&](int low, int high) { while (low < --high) swap(low++, high); };
    struct Merge { int low, middle, high; } waiting[64];
    for (long long run = 1; run < count; run *= 2)
        for (long long start = 0; start + run < count; start += 2 * run) {
            int merges = 0;
            waiting[merges++] = {int(start), int(start + run), int(start + 2 * run < count ? start + 2 * run : count)};
            while (merges) {
                const Merge m = waiting[--merges];
                if (m.low == m.middle || m.middle == m.high || !before(m.middle, m.middle - 1)) continue;
                int left = m.low + (m.middle - m.low) / 2, right = m.middle + (m.high - m.middle) / 2;
                if (m.middle - m.low >= m.high - m.middle) right = bisect(m.middle, m.high, [&](int i) { return before(i, left); });
                else left = bisect(m.low, m.middle, [&](int i) { return !before(right, i); });
                reverse(left, m.middle), reverse(m.middle, right), reverse(left, right);
                const int joint = left + (right - m.middle);
                waiting[merges++] = {m.low, left, joint};
                waiting[merges++] = {joint, right, m.high};
            }
        }
}

// Walks two sorted ranges, and copies the elements of the first alone, of both, and of the second alone, as asked.
template <bool FIRST, bool BOTH, bool SECOND, class I, class J, class Out, class Order>
Out combine_sets(I a, I a_end, J b, J b_end, Out out, Order less) {
    while (a != a_end || b != b_end) {
        if (b == b_end || (a != a_end && less(*a, *b))) { if (FIRST) *out++ = *a; ++a; }
        else if (a == a_end || less(*b, *a)) { if (SECOND) *out++ = *b; ++b; }
        else { if (BOTH) *out++ = *a; ++a, ++b; }
    }
    return out;
}

}  // namespace stand_in

constexpr stand_in::Policy seq, device;
namespace cuda { constexpr stand_in::Policy par; }

// In a kernel it is a plain pointer.
template <class T> struct device_ptr {
    using value_type = stand_in::Value<T*>;
    T* raw;
    explicit device_ptr(T* raw = nullptr) : raw(raw) {}
    T* get() const { return raw; }
    operator T*() const { return raw; }
    device_ptr& operator++() { return ++raw, *this; }
    device_ptr& operator--() { return --raw, *this; }
    device_ptr operator++(int) { return device_ptr(raw++); }
    template <class N, class = decltype(N() % 1)> device_ptr operator+(N n) const { return device_ptr(raw + n); }
    template <class N, class = decltype(N() % 1)> device_ptr operator-(N n) const { return device_ptr(raw - n); }
};
template <class T> device_ptr<T> device_pointer_cast(T* raw) { return device_ptr<T>(raw); }
template <class T> T* raw_pointer_cast(device_ptr<T> pointer) { return pointer; }

#define __POLICY stand_in::Policy
#define __ORDER class Order = stand_in::Less

// Visiting and writing.

template <class I, class F> I for_each(__POLICY, I i, I end, F f) { for (; i != end; ++i) f(*i); return i; }
template <class I, class N, class F> I for_each_n(__POLICY p, I i, N n, F f) { return for_each(p, i, i + n, f); }
template <class I, class T> void fill(__POLICY, I i, I end, const T& value) { for (; i != end; ++i) *i = value; }
template <class I, class N, class T> I fill_n(__POLICY p, I i, N n, const T& value) { fill(p, i, i + n, value); return i + n; }
template <class I, class F> void generate(__POLICY, I i, I end, F f) { for (; i != end; ++i) *i = f(); }
template <class I, class F> void tabulate(__POLICY, I i, I end, F f) { for (ptrdiff_t k = 0; i != end; ++i) *i = f(k++); }
template <class I, class T = stand_in::Value<I>> void sequence(__POLICY p, I i, I end, T first = T(0), T step = T(1)) {
    tabulate(p, i, end, [&](ptrdiff_t k) { return first + step * T(k); });
}
template <class I, class Out, class F> Out transform(__POLICY, I i, I end, Out out, F f) {
    for (; i != end; ++i) *out++ = f(*i);
    return out;
}
template <class I, class J, class Out, class F> Out transform(__POLICY, I i, I end, J j, Out out, F f) {
    for (; i != end; ++i, ++j) *out++ = f(*i, *j);
    return out;
}
template <class I, class Test, class T> void replace_if(__POLICY, I i, I end, Test test, const T& by) {
    for (; i != end; ++i) if (test(*i)) *i = by;
}
template <class I, class T> void replace(__POLICY p, I i, I end, const T& old, const T& by) {
    replace_if(p, i, end, [=](const stand_in::Value<I>& x) { return x == old; }, by);
}

// Copying and reordering.

template <class I, class Out> Out copy(__POLICY, I i, I end, Out out) { for (; i != end; ++i) *out++ = *i; return out; }
template <class I, class N, class Out> Out copy_n(__POLICY p, I i, N n, Out out) { return copy(p, i, i + n, out); }
template <class I, class Stencil, class Out, class Test> Out copy_if(__POLICY, I i, I end, Stencil s, Out out, Test test) {
    for (; i != end; ++i, ++s) if (test(*s)) *out++ = *i;
    return out;
}
template <class I, class Out, class Test> Out copy_if(__POLICY p, I i, I end, Out out, Test test) { return copy_if(p, i, end, i, out, test); }
template <class I, class Test> I remove_if(__POLICY p, I i, I end, Test test) {
    return copy_if(p, i, end, i, [&](const stand_in::Value<I>& x) { return !test(x); });
}
template <class I, class T> I remove(__POLICY p, I i, I end, const T& value) {
    return remove_if(p, i, end, [=](const stand_in::Value<I>& x) { return x == value; });
}
template <class Map, class I, class Out> Out gather(__POLICY, Map m, Map end, I from, Out out) {
    for (; m != end; ++m) *out++ = from[*m];
    return out;
}
template <class I, class Map, class Out> void scatter(__POLICY, I i, I end, Map m, Out out) { for (; i != end; ++i, ++m) out[*m] = *i; }
template <class I, class J> J swap_ranges(__POLICY, I i, I end, J j) { for (; i != end; ++i, ++j) stand_in::exchange(i, j); return j; }
template <class I> void reverse(__POLICY, I i, I end) { for (; i != end && i != --end; ++i) stand_in::exchange(i, end); }
template <class I, class Out, class Same = stand_in::Equal> Out unique_copy(__POLICY, I i, I end, Out out, Same same = {}) {
    while (i != end) {
        const stand_in::Value<I> first = *i;
        *out++ = first;
        while (++i != end && same(first, *i)) {}
    }
    return out;
}
template <class I, class Same = stand_in::Equal> I unique(__POLICY p, I i, I end, Same same = {}) { return unique_copy(p, i, end, i, same); }

// Reducing and scanning.

template <class I, class F, class T, class Join> T transform_reduce(__POLICY, I i, I end, F f, T total, Join join) {
    for (; i != end; ++i) total = join(total, f(*i));
    return total;
}
template <class I, class T = stand_in::Value<I>, class Join = stand_in::Plus> T reduce(__POLICY, I i, I end, T total = T(), Join join = {}) {
    for (; i != end; ++i) total = join(total, *i);
    return total;
}
template <class I, class J, class T, class Join = stand_in::Plus, class F = stand_in::Times>
T inner_product(__POLICY, I i, I end, J j, T total, Join join = {}, F f = {}) {
    for (; i != end; ++i, ++j) total = join(total, f(*i, *j));
    return total;
}
template <class I, class Test> ptrdiff_t count_if(__POLICY, I i, I end, Test test) {
    ptrdiff_t found = 0;
    for (; i != end; ++i) found += bool(test(*i));
    return found;
}
template <class I, class T> ptrdiff_t count(__POLICY p, I i, I end, const T& value) {
    return count_if(p, i, end, [&](const stand_in::Value<I>& x) { return x == value; });
}
template <class I, class Out, class Join = stand_in::Plus> Out inclusive_scan(__POLICY, I i, I end, Out out, Join join = {}) {
    if (i == end) return out;
    stand_in::Value<I> total = *i;
    for (*out++ = total; ++i != end; *out++ = total) total = join(total, *i);
    return out;
}
template <class I, class Out, class T = stand_in::Value<I>, class Join = stand_in::Plus>
Out exclusive_scan(__POLICY, I i, I end, Out out, T total = T(), Join join = {}) {
    for (; i != end; ++i) {
        const T next = join(total, *i);
        *out++ = total, total = next;
    }
    return out;
}
template <class I, class Out, class F = stand_in::Minus> Out adjacent_difference(__POLICY, I i, I end, Out out, F f = {}) {
    if (i == end) return out;
    stand_in::Value<I> last = *i;
    for (*out++ = last; ++i != end;) {
        const stand_in::Value<I> next = *i;
        *out++ = f(next, last), last = next;
    }
    return out;
}
template <class K, class V, class Keys, class Values, class Same = stand_in::Equal, class Join = stand_in::Plus>
pair<Keys, Values> reduce_by_key(__POLICY, K k, K end, V v, Keys keys, Values values, Same same = {}, Join join = {}) {
    while (k != end) {
        const stand_in::Value<K> key = *k;
        stand_in::Value<V> total = *v++;
        while (++k != end && same(key, *k)) total = join(total, *v++);
        *keys++ = key, *values++ = total;
    }
    return {keys, values};
}
template <class K, class V, class Same = stand_in::Equal> pair<K, V> unique_by_key(__POLICY p, K k, K end, V v, Same same = {}) {
    return reduce_by_key(p, k, end, v, k, v, same, [](const stand_in::Value<V>& first, const stand_in::Value<V>&) { return first; });
}

// Searching.

template <class I, class Test> I find_if(__POLICY, I i, I end, Test test) { while (i != end && !test(*i)) ++i; return i; }
template <class I, class Test> I find_if_not(__POLICY, I i, I end, Test test) { while (i != end && test(*i)) ++i; return i; }
template <class I, class T> I find(__POLICY, I i, I end, const T& value) { while (i != end && !(*i == value)) ++i; return i; }
template <class I, class Test> bool all_of(__POLICY p, I i, I end, Test test) { return find_if_not(p, i, end, test) == end; }
template <class I, class Test> bool any_of(__POLICY p, I i, I end, Test test) { return find_if(p, i, end, test) != end; }
template <class I, class Test> bool none_of(__POLICY p, I i, I end, Test test) { return !any_of(p, i, end, test); }
template <class I, class J, class Same = stand_in::Equal> pair<I, J> mismatch(__POLICY, I i, I end, J j, Same same = {}) {
    while (i != end && same(*i, *j)) ++i, ++j;
    return {i, j};
}
template <class I, class J, class Same = stand_in::Equal> bool equal(__POLICY p, I i, I end, J j, Same same = {}) {
    return mismatch(p, i, end, j, same).first == end;
}
template <class I, __ORDER> I min_element(__POLICY, I i, I end, Order less = {}) {
    I best = i;
    for (; i != end; ++i) if (less(*i, *best)) best = i;
    return best;
}
template <class I, __ORDER> I max_element(__POLICY p, I i, I end, Order less = {}) {
    return min_element(p, i, end, [&](const stand_in::Value<I>& a, const stand_in::Value<I>& b) { return less(b, a); });
}
template <class I, __ORDER> pair<I, I> minmax_element(__POLICY p, I i, I end, Order less = {}) {
    return {min_element(p, i, end, less), max_element(p, i, end, less)};
}
template <class I, class T, __ORDER> I lower_bound(__POLICY, I i, I end, const T& value, Order less = {}) {
    return i + stand_in::bisect(0, end - i, [&](ptrdiff_t k) { return less(i[k], value); });
}
template <class I, class T, __ORDER> I upper_bound(__POLICY, I i, I end, const T& value, Order less = {}) {
    return i + stand_in::bisect(0, end - i, [&](ptrdiff_t k) { return !less(value, i[k]); });
}
template <class I, class T, __ORDER> pair<I, I> equal_range(__POLICY p, I i, I end, const T& value, Order less = {}) {
    return {lower_bound(p, i, end, value, less), upper_bound(p, i, end, value, less)};
}
template <class I, class T, __ORDER> bool binary_search(__POLICY p, I i, I end, const T& value, Order less = {}) {
    i = lower_bound(p, i, end, value, less);
    return i != end && !less(value, *i);
}

// Sorting, and sorted ranges.

template <class I, __ORDER> void stable_sort(__POLICY, I i, I end, Order less = {}) {
    stand_in::sort_places(end - i, [&](int a, int b) { return less(i[a], i[b]); }, [&](int a, int b) { stand_in::exchange(i + a, i + b); });
}
template <class K, class V, __ORDER> void stable_sort_by_key(__POLICY, K k, K end, V v, Order less = {}) {
    const auto swap = [&](int a, int b) { stand_in::exchange(k + a, k + b), stand_in::exchange(v + a, v + b); };
    stand_in::sort_places(end - k, [&](int a, int b) { return less(k[a], k[b]); }, swap);
}
template <class I, __ORDER> void sort(__POLICY p, I i, I end, Order less = {}) { stable_sort(p, i, end, less); }
template <class K, class V, __ORDER> void sort_by_key(__POLICY p, K k, K end, V v, Order less = {}) { stable_sort_by_key(p, k, end, v, less); }
template <class I, __ORDER> bool is_sorted(__POLICY p, I i, I end, Order less = {}) {
    return i == end || equal(p, i + 1, end, i, [&](const stand_in::Value<I>& a, const stand_in::Value<I>& b) { return !less(a, b); });
}
template <class I, class Test> I stable_partition(__POLICY p, I i, I end, Test test) {
    stable_sort(p, i, end, [&](const stand_in::Value<I>& a, const stand_in::Value<I>& b) { return test(a) && !test(b); });
    return find_if_not(p, i, end, test);
}
template <class I, class Test> I partition(__POLICY p, I i, I end, Test test) { return stable_partition(p, i, end, test); }
template <class I, class J, class Out, __ORDER> Out merge(__POLICY p, I a, I a_end, J b, J b_end, Out out, Order less = {}) {
    while (a != a_end && b != b_end) {
        if (less(*b, *a)) *out++ = *b++;
        else *out++ = *a++;
    }
    return copy(p, b, b_end, copy(p, a, a_end, out));
}

#define __SET(name, ...) \
    template <class I, class J, class Out, __ORDER> Out name(__POLICY, I a, I a_end, J b, J b_end, Out out, Order less = {}) { \
        return stand_in::combine_sets<__VA_ARGS__>(a, a_end, b, b_end, out, less); \
    }
__SET(set_union, true, true, true)
__SET(set_intersection, false, true, false)
__SET(set_difference, true, false, false)
__SET(set_symmetric_difference, true, false, true)
#undef __SET
#undef __ORDER
#undef __POLICY

}  // namespace thrust
