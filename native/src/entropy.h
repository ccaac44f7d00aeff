/* The board's own randomness. */
#ifndef TINYLDP_ENTROPY_H
#define TINYLDP_ENTROPY_H

#include "tinyldp/generator.h"
#include "tinyldp/platform.h"

/* Stirs hardware entropy and the chip id into a seed.
 * False if the source fails or is stuck, or if the board has neither. */
bool tinyldp_stir(const tinyldp_platform *platform, uint8_t seed[TINYLDP_SEED_BYTES]);

#endif
