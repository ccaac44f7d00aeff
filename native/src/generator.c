#include "tinyldp/generator.h"

#include "arithmetic.h"

enum { KEY_WORDS = 8, BLOCK_WORDS = 16, KEY_START = 4 };

static uint32_t rotate(uint32_t word, unsigned bits) {
    return word << bits | word >> (32 - bits);
}

/* The block is four rows of four. A slant of 0 stirs a column, and a slant of 1 a diagonal. */
static void quarter_round(uint32_t *x, unsigned i, unsigned slant) {
    const unsigned j = (i + slant) % 4, k = (j + slant) % 4, l = (k + slant) % 4;
    uint32_t a = x[i], b = x[4 + j], c = x[8 + k], d = x[12 + l];
    a += b, d = rotate(d ^ a, 16);
    c += d, b = rotate(b ^ c, 12);
    a += b, d = rotate(d ^ a, 8);
    c += d, b = rotate(b ^ c, 7);
    x[i] = a, x[4 + j] = b, x[8 + k] = c, x[12 + l] = d;
}

void tinyldp_chacha20_block(const uint32_t state[restrict 16], uint32_t block[restrict 16]) {
    for (unsigned i = 0; i < BLOCK_WORDS; i++) {
        block[i] = state[i];
    }
    for (unsigned double_round = 0; double_round < 10; double_round++) {
        for (unsigned step = 0; step < 8; step++) {
            quarter_round(block, step % 4, step / 4);
        }
    }
    for (unsigned i = 0; i < BLOCK_WORDS; i++) {
        block[i] += state[i];
    }
}

/* A key makes one block, so the counter and the nonce stay zero. */
static void refill(tinyldp_generator *generator) {
    static const uint32_t constants[KEY_START] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574};
    uint32_t state[BLOCK_WORDS];
    for (unsigned i = 0; i < 4; i++) {
        state[i] = constants[i];
        state[KEY_START + i] = generator->block[i];
        state[KEY_START + 4 + i] = generator->block[4 + i];
        state[KEY_START + KEY_WORDS + i] = 0;
    }
    tinyldp_chacha20_block(state, generator->block);
    generator->next_word = KEY_WORDS;
    tinyldp_wipe(state + KEY_START, TINYLDP_SEED_BYTES);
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
