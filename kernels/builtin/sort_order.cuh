// Sorting moves the elements' bits, as the unsigned type Key.
// IS_SIGNED and, for floats, INFINITY_BITS say what they mean.

// A number whose unsigned order is that of the element. NaN comes last, and the two zeros are equal.
DEVICE Key rank_of(Key key) {
    const Key SIGN = Key(1) << (8 * sizeof(Key) - 1);
#ifdef INFINITY_BITS
    if (Key(key & ~SIGN) > INFINITY_BITS) return Key(-1);
    return key < SIGN ? key + SIGN : -key;
#else
    return IS_SIGNED ? key ^ SIGN : key;
#endif
}

// The bits of an element that no other ranks after.
#ifdef INFINITY_BITS
constexpr Key PADDING = Key(-1);
#else
constexpr Key PADDING = Key(-1) >> IS_SIGNED;
#endif
