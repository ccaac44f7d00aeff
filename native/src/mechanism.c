#include "mechanism.h"

/* Together these keep every count of places under 2^31. */
#define MAX_LABELS ((uint32_t)1 << 20)
#define MAX_GROUPS 1024u
/* A frame must fit a size_t, even of 16 bits, and a message of 1 MiB. */
#define MAX_OUTPUT_BYTES ((SIZE_MAX & 0xFFFFFu) - 20)

tinyldp_status tinyldp_prepare(tinyldp_randomizer *randomizer, const tinyldp_metric *metric) {
    if (randomizer == NULL || metric == NULL) {
        return TINYLDP_BAD_ARGUMENT;
    }
    tinyldp_wipe(randomizer, sizeof *randomizer);
    randomizer->metric = metric;
    if (metric->mechanism != NULL && metric->epsilon_micros >= TINYLDP_MIN_EPSILON_MICROS &&
        metric->epsilon_micros <= TINYLDP_MAX_EPSILON_MICROS && metric->labels <= MAX_LABELS &&
        metric->groups >= 1 && metric->groups <= MAX_GROUPS &&
        metric->output_bytes <= MAX_OUTPUT_BYTES && metric->mechanism->prepare(randomizer)) {
        return TINYLDP_OK;
    }
    randomizer->metric = NULL;
    return TINYLDP_BAD_METRIC;
}

uint32_t tinyldp_uniform(tinyldp_generator *generator, uint32_t n) {
    return (uint32_t)(tinyldp_scale(generator->draw(generator), n) >> 32);
}

uint32_t tinyldp_coin(tinyldp_generator *generator, uint64_t threshold) {
    return tinyldp_below64(generator->draw(generator), threshold);
}

/* Outputs: 0 ... outputs - 1. Each has probability tails / outputs, and the input's own have
 * heads / width more. The ratio of the two is 1 + (outputs / width) * heads / tails: exp(epsilon).
 * An input with no outputs of its own gives each 1 / outputs, which lies between them. */
uint32_t tinyldp_draw_window(tinyldp_generator *generator, uint64_t threshold, uint32_t outputs,
                             uint32_t width, const tinyldp_place *place) {
    const uint32_t any = tinyldp_uniform(generator, outputs);
    const uint32_t own = place->start + tinyldp_uniform(generator, width);
    const uint32_t heads = tinyldp_coin(generator, threshold);
    return tinyldp_select(heads & place->known, own, any);
}

void tinyldp_prepare_coin(tinyldp_randomizer *randomizer, uint32_t own, uint32_t outputs) {
    randomizer->own = own;
    randomizer->outputs = outputs;
    randomizer->thresholds[0] = tinyldp_own_set_threshold(
        tinyldp_decay(randomizer->metric->epsilon_micros, 0), own, outputs);
}

void tinyldp_report_window(const tinyldp_randomizer *randomizer, const tinyldp_place *place,
                           tinyldp_generator *generator, uint8_t *output) {
    const uint32_t drawn = tinyldp_draw_window(generator, randomizer->thresholds[0],
                                               randomizer->outputs, randomizer->own, place);
    tinyldp_store(output, drawn, (size_t)randomizer->metric->output_bytes);
}
