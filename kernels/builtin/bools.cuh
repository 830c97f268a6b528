// A bool in memory, where any byte but 0 is true.
struct b8 {
    u8 bits;
    b8() = default;
    template <class T> DEVICE explicit b8(T x) : bits(x != 0) {}
};

DEVICE bool wide(b8 x) { return x.bits != 0; }
