/* Prints each golden vector's frame, then the start of ChaCha20's stream, in hex. */
#include "board.h"
#include "cases.h"

static uint64_t xorshift_state;

static uint64_t insecure_draw(tinyldp_generator *generator) {
    (void)generator;
    xorshift_state ^= xorshift_state << 13;
    xorshift_state ^= xorshift_state >> 7;
    xorshift_state ^= xorshift_state << 17;
    return xorshift_state;
}

static void print_hex(const uint8_t *bytes, size_t count) {
    put_char('<');
    for (size_t i = 0; i < count; i++) {
        put_char("0123456789abcdef"[bytes[i] >> 4]);
        put_char("0123456789abcdef"[bytes[i] & 15]);
    }
    put_char('>');
    put_char('\n');
}

void run(void) {
    tinyldp_generator generator;
    tinyldp_randomizer randomizer;
    uint8_t bytes[MAX_FRAME_BYTES + 64];
    generator.draw = insecure_draw;
    for (const golden_case *c = cases; c < cases + CASE_COUNT; c++) {
        xorshift_state = c->seed;
        if (tinyldp_prepare(&randomizer, c->metric) == TINYLDP_OK &&
            tinyldp_frame(&randomizer, &c->input, c->period, c->wants_receipt, &generator, bytes,
                          sizeof bytes) == TINYLDP_OK) {
            print_hex(bytes, tinyldp_frame_bytes(c->metric));
        }
    }
    tinyldp_generator_seed(&generator, (const uint8_t *)"thirty-two bytes make up a seed.");
    tinyldp_generator_read(&generator, bytes, 64);
    print_hex(bytes, 64);
}
