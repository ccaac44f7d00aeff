/* Randomized response: the one-coin draw in which each label owns one output. */
#include "mechanism.h"

static bool prepare(tinyldp_randomizer *randomizer) {
    const tinyldp_metric *metric = randomizer->metric;
    tinyldp_prepare_coin(randomizer, 1, tinyldp_places(metric, metric->labels, 1));
    return metric->labels >= 1;
}

static void randomize(const tinyldp_randomizer *randomizer, const tinyldp_input *input,
                      tinyldp_generator *generator, uint8_t *output) {
    tinyldp_place place;
    tinyldp_place_label(randomizer->metric, input, &place);
    tinyldp_report_window(randomizer, &place, generator, output);
}

const tinyldp_mechanism tinyldp_randomized_response_mechanism = {prepare, randomize};
