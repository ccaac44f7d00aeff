/* From a sensor's reading to a level. Privacy does not rest on this step, only accuracy. */
#include "mechanism.h"

/* Offset binary: orders signed numbers as unsigned ones, so that no difference overflows. */
static uint32_t unsigned_order(int32_t number) {
    return (uint32_t)number ^ 0x80000000u;
}

bool tinyldp_prepare_reading(tinyldp_randomizer *randomizer) {
    const tinyldp_metric *metric = randomizer->metric;
    /* One less, so that the top of the range stays below 2^64. */
    randomizer->scale = tinyldp_fraction(1, (uint32_t)metric->high - (uint32_t)metric->low) - 1;
    return metric->low < metric->high && metric->levels >= 1;
}

uint32_t tinyldp_position(const tinyldp_randomizer *randomizer, const tinyldp_input *input) {
    const tinyldp_metric *metric = randomizer->metric;
    const uint32_t capped = tinyldp_min(unsigned_order(input->value), unsigned_order(metric->high));
    const uint32_t offset = capped - tinyldp_min(capped, unsigned_order(metric->low));
    const uint32_t position = (uint32_t)tinyldp_scale(randomizer->scale, offset);
    return tinyldp_select(tinyldp_mask(input->missing), 0x80000000u, position);
}

uint32_t tinyldp_level(const tinyldp_randomizer *randomizer, const tinyldp_input *input,
                       tinyldp_generator *generator) {
    const uint32_t position = tinyldp_position(randomizer, input);
    const uint64_t dither = generator->draw(generator) >> 32;
    return (uint32_t)((tinyldp_multiply(position, randomizer->metric->levels) + dither) >> 32);
}
