/* From a classifier's scores to their gaps below the best. Only accuracy rests on this step. */
#include "arithmetic.h"
#include "tinyldp/choice.h"

enum { MAX_DIGITS = 19, MANTISSA_BITS = 23, EXPONENT_BIAS = 127 };

/* A rank is ZERO plus a score in units of 2^-digits, cut toward zero and clamped to 0 ... 2 ZERO.
 */
#define ZERO ((uint64_t)1 << 55)

typedef uint64_t rank_reader(const void *scores, size_t index, unsigned digits);

static uint64_t select64(uint32_t mask, uint64_t if_set, uint64_t if_clear) {
    return if_clear ^ (((uint64_t)mask << 32 | mask) & (if_set ^ if_clear));
}

/* 2^(exponent mod 32). On an 8-bit processor, a shift by a private count would be a loop. */
static uint32_t power_of_two(uint32_t exponent) {
    uint32_t power = 1;
    for (unsigned shift = 1; shift < 32; shift *= 2, exponent >>= 1) {
        power = tinyldp_select(tinyldp_mask(exponent & 1), power << shift, power);
    }
    return power;
}

static uint64_t int8_rank(const void *scores, size_t index, unsigned digits) {
    const uint32_t above_lowest = ((const uint8_t *)scores)[index] ^ 0x80u;
    return ZERO - ((uint32_t)0x80 << digits) + (above_lowest << digits);
}

static uint64_t float_rank(const void *scores, size_t index, unsigned digits) {
    uint32_t bits = 0;
    for (size_t i = 0; i < sizeof bits; i++) {
        ((unsigned char *)&bits)[i] = ((const unsigned char *)scores)[index * sizeof bits + i];
    }
    const uint32_t unsigned_bits = bits & 0x7FFFFFFFu;
    const uint32_t mantissa = (bits & 0x7FFFFFu) | 0x800000u;
    /* The magnitude is mantissa * 2^(exponent - 160), where 160 is a multiple of 32. */
    const uint32_t exponent =
        (unsigned_bits >> MANTISSA_BITS) + digits + (160 - EXPONENT_BIAS - MANTISSA_BITS);
    uint64_t magnitude = tinyldp_multiply(mantissa, power_of_two(exponent));
    magnitude = select64(tinyldp_below(exponent, 160), magnitude >> 32, magnitude);
    magnitude = select64(tinyldp_below(exponent, 160 - 32), 0, magnitude);
    magnitude = select64(tinyldp_below(exponent, 160 + 32), magnitude, ZERO);
    const uint32_t is_nan = tinyldp_below(0x7F800000u, unsigned_bits);
    return select64(tinyldp_mask(bits >> 31) | is_nan, ZERO - magnitude, ZERO + magnitude);
}

static tinyldp_status write_gaps(const tinyldp_metric *metric, rank_reader *rank_of,
                                 const void *scores, size_t count, uint8_t *gaps, size_t capacity) {
    if (metric == NULL || scores == NULL || gaps == NULL || count != metric->labels) {
        return TINYLDP_BAD_ARGUMENT;
    }
    if (metric->mechanism != &tinyldp_choice_mechanism || metric->digits > MAX_DIGITS) {
        return TINYLDP_BAD_METRIC;
    }
    if (capacity / 2 < count) {
        return TINYLDP_BUFFER_TOO_SMALL;
    }
    uint64_t best = 0;
    for (size_t i = 0; i < count; i++) {
        const uint64_t rank = rank_of(scores, i, metric->digits);
        best = select64(tinyldp_below64(best, rank), rank, best);
    }
    for (size_t i = 0; i < count; i++) {
        const uint64_t gap = best - rank_of(scores, i, metric->digits);
        const uint32_t within = tinyldp_below64(gap, metric->bound);
        tinyldp_store(gaps + 2 * i, tinyldp_select(within, (uint32_t)gap, metric->bound), 2);
    }
    return TINYLDP_OK;
}

tinyldp_status tinyldp_gaps_from_int8(const tinyldp_metric *metric, const int8_t *scores,
                                      size_t count, uint8_t *gaps, size_t capacity) {
    return write_gaps(metric, int8_rank, scores, count, gaps, capacity);
}

tinyldp_status tinyldp_gaps_from_float(const tinyldp_metric *metric, const float *scores,
                                       size_t count, uint8_t *gaps, size_t capacity) {
    return write_gaps(metric, float_rank, scores, count, gaps, capacity);
}
