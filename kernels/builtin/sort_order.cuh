// Sorting moves the elements' bits, as the unsigned type Key.
// IS_SIGNED and, for floats, INFINITY_BITS say what they mean.

// A number whose unsigned order is that of the element. NaN comes last, and the two zeros are equal.
DEVICE Key rank_of(Key key) {
    const Key SIGN = Key(1) << (8 * sizeof(Key) - 1);
#ifdef INFINITY_BITS
    const Key magnitude = key & Key(~SIGN);
    if (magnitude > INFINITY_BITS) return Key(-1);
    return key & SIGN ? SIGN - magnitude : SIGN + magnitude;
#else
    return IS_SIGNED ? key ^ SIGN : key;
#endif
}
