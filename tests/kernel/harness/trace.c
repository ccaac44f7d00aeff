/* Functions that a test calls one at a time in an emulator. */
#include "cases.h"

static tinyldp_randomizer randomizer;
static tinyldp_generator generator;
static tinyldp_input input;
static uint8_t data[MAX_DATA_BYTES], secret[TINYLDP_SECRET_BYTES], frame[MAX_FRAME_BYTES];

tinyldp_status prepare_case(unsigned number) {
    return tinyldp_prepare(&randomizer, cases[number].metric);
}

/* Every case's input goes to the same addresses, so that traces can be compared. */
void load_case(unsigned number, const uint8_t *seed) {
    const tinyldp_input *given = &cases[number].input;
    tinyldp_generator_seed(&generator, seed);
    input.value = given->value;
    input.group = given->group;
    input.missing = given->missing;
    input.data = data;
    input.data_bytes = given->data_bytes;
    input.secret = secret;
    for (size_t i = 0; i < given->data_bytes; i++) {
        data[i] = ((const uint8_t *)given->data)[i];
    }
    for (size_t i = 0; given->secret != NULL && i < sizeof secret; i++) {
        secret[i] = given->secret[i];
    }
}

tinyldp_status start(void) {
    return tinyldp_frame(&randomizer, &input, 1, false, &generator, frame, sizeof frame);
}
