/* Randomized response: the one-coin draw in which each label owns one output. */
#include "mechanism.h"

static bool prepare(tinyldp_randomizer *randomizer) {
    const tinyldp_metric *metric = randomizer->metric;
    const uint64_t decay = tinyldp_decay(metric->epsilon_micros, 0);
    const uint32_t outputs = tinyldp_places(metric, metric->labels, 1);
    randomizer->thresholds[0] = tinyldp_own_set_threshold(decay, 1, outputs);
    return metric->labels >= 1;
}

static void randomize(const tinyldp_randomizer *randomizer, const tinyldp_input *input,
                      tinyldp_generator *generator, uint8_t *output) {
    const tinyldp_metric *metric = randomizer->metric;
    const uint32_t outputs = tinyldp_places(metric, metric->labels, 1);
    tinyldp_place place;
    tinyldp_place_label(metric, input, &place);
    tinyldp_store(output,
                  tinyldp_draw_window(generator, randomizer->thresholds[0], outputs, 1, &place),
                  (size_t)metric->output_bytes);
}

const tinyldp_mechanism tinyldp_randomized_response_mechanism = {prepare, randomize};
