/* Unpacks a block of quantized weights into a byte for each weight, and floats for their scales.
 *
 * Whatever its format, a weight becomes scale * (byte - zero) + middle. The dot products that include
 * this file say in what form they take the bytes, with SUMS_PAIRS and SIGNED_WEIGHTS. */

/* A part is the rows of a tile that one vector covers. Two parts share each load of an activation. */
enum { PARTS = 2, TILE_PARTS = TILE_ROWS / LANES, TILES_AT_ONCE = (PARTS + TILE_PARTS - 1) / TILE_PARTS };

/* An integer is moved to the top of this many bits, because an activation block has `starts` for only
 * one zero for each kind of span. Sums of pairs need it small: theirs are 16, and 32 for a half. */
INLINE int byte_bits(int format) {
    if (!SUMS_PAIRS) return 8;
    return format == NUCLEO_Q3_K ? 6 : level_bits(format);
}

/* Whether a byte has its zero subtracted already. */
INLINE bool has_signed_bytes(int format) {
    return SIGNED_WEIGHTS || (SUMS_PAIRS && level_bits(format) == 8 && format != NUCLEO_Q8_BOUNDED);
}

/* Sums of pairs are multiplied to widen them, which applies a K format's integer scales at no cost.
 * The products are then counted in units of the header's factor. */
INLINE bool has_integer_scales(int format) { return SUMS_PAIRS && header_bytes(format) && level_bits(format) < 8; }

INLINE int zero_of(int format) {
    return has_integer_scales(format) && byte_bits(format) <= 4 ? 0 : 1 << (byte_bits(format) - 1);
}

/* What a scale is multiplied by, to make up for the moving of its integers. */
INLINE float scale_factor(int format) { return 1.0f / (float)(1 << (byte_bits(format) - level_bits(format))); }

INLINE int span_steps(int format) { return BLOCK_STEPS / FORMATS[format].spans; }

/* A span's place in an activation block's `sums` and `starts`. */
INLINE int span_index(int format, int span) { return FORMATS[format].spans == 1 ? 0 : 1 + span; }

/* The kernel's position in its first tile. */
typedef struct {
    const uint8_t *header, *block;
    size_t tile_bytes;
    int first_part; /* Nonzero only where a tile has more than PARTS. */
    /* Only with integer scales: the products' units, and what a minimum's integer is worth in those. */
    floats units[PARTS], minimum_units[PARTS];
} cursor;

typedef struct {
    bytes integers[BLOCK_STEPS][PARTS];
    /* For each span. Only formats with minimums have middles. */
    floats scales[2][PARTS], middles[2][PARTS];
    /* Only for dot_pairs.h. */
    ints integer_scales[2][PARTS], starts[PARTS];
    bytes signs[BLOCK_STEPS][PARTS];
} unpacked_block;

/* Hides where a copy is. With too few registers, the compiler would keep it there and spill the sums. */
INLINE unpacked_block *in_memory(unpacked_block *copy) {
    __asm__ volatile("" : "+r"(copy));
    return copy;
}

/* A block as one group of rows sees it. The first group unpacks it, and leaves a copy for the others. */
typedef struct {
    int format;
    bool is_first, has_many_rows;
    cursor at;
    const uint8_t *table; /* From `fill_table`, if the format has levels. */
    unpacked_block *copy;
} weight_block;

/* The address of a part's values, given the first tile's. Each value is `lane_bytes` wide. */
INLINE const uint8_t *part_of(const uint8_t *values, size_t lane_bytes, cursor at, int part) {
    const size_t tile = (size_t)(part / TILE_PARTS), lane = (size_t)(at.first_part + part % TILE_PARTS) * LANES;
    return values + tile * at.tile_bytes + lane * lane_bytes;
}

/* Takes a step's field of `bits` bits from these vectors, and moves it to start at bit `to`. */
INLINE bytes field_at(const uint8_t *vectors, int bits, int step, int to, bool flips_top_bit) {
    const uint32_t ones = (1u << bits) - 1;
    const int from = step * bits % 8;
    bytes packed = load_bytes(vectors + step * bits / 8 * VECTOR_BYTES);
    /* Flipping every field's top bit lets the steps of one vector share the operation. */
    if (flips_top_bit) packed = (bytes)in_order((ints)(packed ^ UINT32_MAX / ones << (bits - 1)));
    /* ARM can shift single bytes, which needs no mask. */
    if (SIGNED_WEIGHTS && from == 0 && to + bits == 8) return (bytes)((single_bytes)packed << to);
    return (from > to ? packed >> (from - to) : packed << (to - from)) & (ones << to) * EACH_BYTE;
}

INLINE bytes integers_at(int format, cursor at, int step, int part, const uint8_t table[16]) {
    const uint8_t *vectors = part_of(at.block + scale_bytes(format), STEP_COLUMNS, at, part);
    const int bits = FORMATS[format].bits, low = low_bits(format), to = byte_bits(format) - bits;
    const bool is_signed = has_signed_bytes(format);
    if (FORMATS[format].level_bits) return look_up(table, field_at(vectors, bits, step, 0, false));
    if (bits == 8) return field_at(vectors, bits, step, 0, !is_signed);
    if (bits == low) return field_at(vectors, bits, step, to, is_signed);
    return field_at(vectors, low, step, to, false) |
           field_at(vectors + low * VECTOR_BYTES, bits - low, step, to + low, is_signed);
}

/* The byte that each of a format's levels is unpacked to. */
INLINE void fill_table(int format, uint8_t table[16]) {
    const int step = 1 << (byte_bits(format) - level_bits(format));
    const int zero = has_signed_bytes(format) ? 0 : zero_of(format);
    UNROLLED for (int index = 0; index < 16; index++)
        table[index] = (uint8_t)(FORMATS[format].levels[index] * step + zero);
}

/* A block's set of 16 small integers, as one part's lanes. */
INLINE ints small_integers(cursor at, int set, int part) {
    return load_signed_bytes(part_of(at.block + set * TILE_ROWS, 1, at, part));
}

INLINE floats halves_at(const uint8_t *sets, cursor at, int set, int part) {
    return load_halves(part_of(sets + set * HALVES_BYTES, 2, at, part));
}

INLINE ints integer_scales(int format, cursor at, int span, int part) {
    const ints stored = small_integers(at, span, part);
    return FORMATS[format].scales == NIBBLE_SCALES ? stored & 15 : stored;
}

INLINE ints integer_minimums(int format, cursor at, int span, int part) {
    if (FORMATS[format].scales == NIBBLE_SCALES) return small_integers(at, span, part) >> 4 & 15;
    return small_integers(at, 1, part);
}

/* With integer scales, this and the next are in the products' units. */
INLINE floats scales_at(int format, cursor at, int span, int part) {
    if (FORMATS[format].scales == F16_SCALES) return halves_at(at.block, at, 0, part) * scale_factor(format);
    if (FORMATS[format].scales == POWER_SCALES)
        return (floats)((small_integers(at, 0, part) & 255) << 23) * (scale_factor(format) / 2);
    const floats integers = to_floats(integer_scales(format, at, span, part));
    if (has_integer_scales(format)) return integers;
    return integers * (halves_at(at.header, at, 0, part) * scale_factor(format));
}

INLINE floats negated_minimums_at(int format, cursor at, int span, int part) {
    if (FORMATS[format].scales == F16_SCALES) return -halves_at(at.block, at, 1, part);
    const floats integers = to_floats(integer_minimums(format, at, span, part));
    return integers * (has_integer_scales(format) ? at.minimum_units[part] : -halves_at(at.header, at, 1, part));
}

INLINE bytes weight_bytes(weight_block block, int step, int part) {
    if (!block.is_first) return block.copy->integers[step][part];
    return block.copy->integers[step][part] = integers_at(block.format, block.at, step, part, block.table);
}

INLINE floats weight_scales(weight_block block, int span, int part) {
    if (!block.is_first) return block.copy->scales[span][part];
    return block.copy->scales[span][part] = scales_at(block.format, block.at, span, part);
}

INLINE floats weight_middles(weight_block block, int span, int part) {
    if (!block.is_first) return block.copy->middles[span][part];
    const float zero = (float)zero_of(block.format);
    floats middles = negated_minimums_at(block.format, block.at, span, part);
    if (zero > 0) middles = fused(scales_at(block.format, block.at, span, part), splat(zero), middles);
    return block.copy->middles[span][part] = middles;
}
