/* The window mechanism: the one-coin draw in which level x owns x ... x + width - 1. */
#include "mechanism.h"

static uint32_t block_size(const tinyldp_metric *metric) {
    return (uint32_t)metric->levels + metric->width;
}

static bool prepare(tinyldp_randomizer *randomizer) {
    const tinyldp_metric *metric = randomizer->metric;
    const uint32_t outputs = tinyldp_places(metric, block_size(metric), metric->width);
    tinyldp_prepare_coin(randomizer, metric->width, outputs);
    return metric->width >= 1 && tinyldp_prepare_reading(randomizer);
}

static void randomize(const tinyldp_randomizer *randomizer, const tinyldp_input *input,
                      tinyldp_generator *generator, uint8_t *output) {
    tinyldp_place place = {tinyldp_level(randomizer, input, generator), UINT32_MAX};
    tinyldp_place_in_group(randomizer->metric, input, block_size(randomizer->metric), &place);
    tinyldp_report_window(randomizer, &place, generator, output);
}

const tinyldp_mechanism tinyldp_window_mechanism = {prepare, randomize};
