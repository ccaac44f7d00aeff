/* The window mechanism: the one-coin draw in which level x owns x ... x + width - 1. */
#include "mechanism.h"

static uint32_t block_size(const tinyldp_metric *metric) {
    return (uint32_t)metric->levels + metric->width;
}

static bool prepare(tinyldp_randomizer *randomizer) {
    const tinyldp_metric *metric = randomizer->metric;
    const uint64_t decay = tinyldp_decay(metric->epsilon_micros, 0);
    const uint32_t outputs = tinyldp_places(metric, block_size(metric), metric->width);
    randomizer->thresholds[0] = tinyldp_own_set_threshold(decay, metric->width, outputs);
    return metric->width >= 1 && tinyldp_prepare_reading(randomizer);
}

static void randomize(const tinyldp_randomizer *randomizer, const tinyldp_input *input,
                      tinyldp_generator *generator, uint8_t *output) {
    const tinyldp_metric *metric = randomizer->metric;
    const uint32_t outputs = tinyldp_places(metric, block_size(metric), metric->width);
    tinyldp_place place = {tinyldp_level(randomizer, input, generator), UINT32_MAX};
    tinyldp_place_in_group(metric, input, block_size(metric), &place);
    tinyldp_store(
        output,
        tinyldp_draw_window(generator, randomizer->thresholds[0], outputs, metric->width, &place),
        (size_t)metric->output_bytes);
}

const tinyldp_mechanism tinyldp_window_mechanism = {prepare, randomize};
