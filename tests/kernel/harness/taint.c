/* Marks the value and the generator's key as undefined, so that Valgrind's memcheck reports any
 * branch or address that depends on either. */
#include "cases.h"

#include <stdlib.h>
#include <valgrind/memcheck.h>

static bool is_tainted(const uint8_t *byte) {
    uint8_t undefined_bits = 0;
    return VALGRIND_GET_VBITS(byte, &undefined_bits, 1) == 1 && undefined_bits != 0;
}

int main(void) {
    for (const tinyldp_metric *metric = metrics; metric < metrics + METRIC_COUNT; metric++) {
        uint8_t seed[TINYLDP_SEED_BYTES] = {0}, secret[TINYLDP_SECRET_BYTES] = {0};
        uint8_t data[MAX_DATA_BYTES] = {0}, frame[MAX_FRAME_BYTES];
        tinyldp_input input = {.data = data, .data_bytes = metric->input_bytes, .secret = secret};
        VALGRIND_MAKE_MEM_UNDEFINED(seed, sizeof seed);
        VALGRIND_MAKE_MEM_UNDEFINED(secret, sizeof secret);
        VALGRIND_MAKE_MEM_UNDEFINED(data, sizeof data);
        VALGRIND_MAKE_MEM_UNDEFINED(&input.value, sizeof input.value);
        VALGRIND_MAKE_MEM_UNDEFINED(&input.group, sizeof input.group);
        VALGRIND_MAKE_MEM_UNDEFINED(&input.missing, sizeof input.missing);

        tinyldp_generator generator;
        tinyldp_randomizer randomizer;
        tinyldp_generator_seed(&generator, seed);
        if (tinyldp_prepare(&randomizer, metric) != TINYLDP_OK ||
            tinyldp_frame(&randomizer, &input, 1, false, &generator, frame, sizeof frame) !=
                TINYLDP_OK ||
            !is_tainted(&frame[tinyldp_frame_bytes(metric) - metric->output_bytes / 2 - 1])) {
            return EXIT_FAILURE;
        }
    }
    return EXIT_SUCCESS;
}
