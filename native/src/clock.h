/* Decides, from a clock that may be wrong or absent, when a new budget period has begun. */
#ifndef TINYLDP_CLOCK_H
#define TINYLDP_CLOCK_H

#include "tinyldp/device.h"

/* 2025-01-01. Anything earlier is a counter, not the date. */
#define TINYLDP_WALL_CLOCK_START 1735689600u
#define TINYLDP_NO_READING 0xFFFFFFFFu

static inline bool tinyldp_is_wall_clock(uint32_t reading) {
    return (uint32_t)(reading + 1) > TINYLDP_WALL_CLOCK_START; /* false for TINYLDP_NO_READING */
}

/* Division of public numbers, in a tenth of the size of the compiler's helper. */
uint32_t tinyldp_quotient(uint32_t dividend, uint32_t divisor);

/* Reads the clock and refills the period's accounts if that is due, all in RAM.
 * Returns whether time moved enough to be worth a save of its own. */
bool tinyldp_clock_advance(tinyldp_device *device);

/* The same for a device that may be closed, with that save. */
tinyldp_status tinyldp_clock_follow(tinyldp_device *device);

#endif
