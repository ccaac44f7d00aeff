#include "entropy.h"

#include "arithmetic.h"

bool tinyldp_stir(const tinyldp_platform *platform, uint8_t seed[TINYLDP_SEED_BYTES]) {
    const size_t id_bytes = platform->chip_id == NULL ? 0 : platform->chip_id_bytes;
    for (size_t i = 0; i < id_bytes; i++) {
        seed[i % TINYLDP_SEED_BYTES] ^= platform->chip_id[i];
    }
    if (platform->entropy == NULL) {
        return id_bytes != 0;
    }
    uint8_t fresh[TINYLDP_SEED_BYTES];
    tinyldp_wipe(fresh, sizeof fresh);
    const bool filled = platform->entropy(platform->context, fresh, sizeof fresh);
    /* A source that is stuck on a byte, a word or a block gives two equal halves. */
    unsigned difference = 0;
    for (unsigned i = 0; i < TINYLDP_SEED_BYTES; i++) {
        seed[i] ^= fresh[i];
        difference |= (unsigned)(fresh[i] ^ fresh[i % (TINYLDP_SEED_BYTES / 2)]);
    }
    tinyldp_wipe(fresh, sizeof fresh);
    return filled && difference != 0;
}
