#include "tinyldp/generator.h"

#include "arithmetic.h"

enum { KEY_WORDS = 8, BLOCK_WORDS = 16, KEY_START = 4 };

static uint32_t rotate(uint32_t word, unsigned bits) {
    return word << bits | word >> (32 - bits);
}

static inline void quarter_round(uint32_t *x, unsigned i, unsigned j, unsigned k, unsigned l) {
    uint32_t a = x[i], b = x[j], c = x[k], d = x[l];
    a += b, d = rotate(d ^ a, 16);
    c += d, b = rotate(b ^ c, 12);
    a += b, d = rotate(d ^ a, 8);
    c += d, b = rotate(b ^ c, 7);
    x[i] = a, x[j] = b, x[k] = c, x[l] = d;
}

void tinyldp_chacha20_block(const uint32_t state[restrict 16], uint32_t block[restrict 16]) {
    for (unsigned i = 0; i < BLOCK_WORDS; i++) {
        block[i] = state[i];
    }
    for (unsigned double_round = 0; double_round < 10; double_round++) {
        quarter_round(block, 0, 4, 8, 12);
        quarter_round(block, 1, 5, 9, 13);
        quarter_round(block, 2, 6, 10, 14);
        quarter_round(block, 3, 7, 11, 15);
        quarter_round(block, 0, 5, 10, 15);
        quarter_round(block, 1, 6, 11, 12);
        quarter_round(block, 2, 7, 8, 13);
        quarter_round(block, 3, 4, 9, 14);
    }
    for (unsigned i = 0; i < BLOCK_WORDS; i++) {
        block[i] += state[i];
    }
}

/* A key makes one block, so the counter and the nonce stay zero. */
static void refill(tinyldp_generator *generator) {
    static const uint32_t keyless[BLOCK_WORDS] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574};
    uint32_t state[BLOCK_WORDS];
    for (unsigned i = 0; i < BLOCK_WORDS; i++) {
        state[i] = i - KEY_START < KEY_WORDS ? generator->block[i - KEY_START] : keyless[i];
    }
    tinyldp_chacha20_block(state, generator->block);
    generator->next_word = KEY_WORDS;
    volatile uint32_t *old_key = state + KEY_START;
    for (unsigned i = 0; i < KEY_WORDS; i++) {
        old_key[i] = 0;
    }
}

static uint64_t draw(tinyldp_generator *generator) {
    if (generator->next_word > BLOCK_WORDS - 2) {
        refill(generator);
    }
    uint32_t *words = generator->block + generator->next_word;
    const uint64_t drawn = (uint64_t)words[1] << 32 | words[0];
    words[0] = words[1] = 0;
    generator->next_word = (uint8_t)(generator->next_word + 2);
    return drawn;
}

void tinyldp_generator_seed(tinyldp_generator *generator, const uint8_t seed[TINYLDP_SEED_BYTES]) {
    tinyldp_wipe(generator->block, sizeof generator->block);
    generator->draw = draw;
    tinyldp_generator_mix(generator, seed);
}

void tinyldp_generator_mix(tinyldp_generator *generator,
                           const uint8_t entropy[TINYLDP_SEED_BYTES]) {
    for (unsigned i = 0; i < KEY_WORDS; i++) {
        generator->block[i] ^= tinyldp_load(entropy + 4 * i);
    }
    refill(generator);
}

void tinyldp_generator_read(tinyldp_generator *generator, uint8_t *bytes, size_t count) {
    uint64_t drawn = 0;
    for (size_t i = 0; i < count; i++) {
        drawn = i % 8 == 0 ? generator->draw(generator) : drawn >> 8;
        bytes[i] = (uint8_t)drawn;
    }
}
