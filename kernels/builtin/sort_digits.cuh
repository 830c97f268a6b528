// A radix sort orders long rows by one 8-bit digit at a time, the lowest first. For each digit:
//
//   sort_count.cu      counts the digit's values in each tile, into counts[row][value][tile]
//   scan_rows.cu       turns the counts into the position where each of those groups ends
//   sort_scatter.cu    moves the elements there, keeping the order of equals
//
// A block of THREADS threads takes a tile of ITEMS elements a thread. Position is wide enough to count all elements.

enum : int { DIGITS = 256, TILE = THREADS * ITEMS };

DEVICE u32 digit_of(Key key, u32 shift) { return rank_of(key) >> shift & (DIGITS - 1); }

struct Tile {
    u32 row, number, tiles, size;
    u64 start_in_row, start;

    DEVICE Tile(u64 length, u32 tiles) : row(blockIdx.x / tiles), number(blockIdx.x % tiles), tiles(tiles) {
        start_in_row = u64(number) * TILE;
        start = row * length + start_in_row;
        size = min(length - start_in_row, u64(TILE));
    }

    DEVICE u64 counter(u32 digit) const { return (u64(row) * DIGITS + digit) * tiles + number; }
};
