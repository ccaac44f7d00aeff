/* What a device keeps in flash. It is public only so that firmware can allocate it. */
#ifndef TINYLDP_STATE_H
#define TINYLDP_STATE_H

#include "tinyldp/metric.h"

TINYLDP_BEGIN_DECLS

#define TINYLDP_STATE_WORDS 44
#define TINYLDP_MAX_MEMOIZED 4

/* Where a device stands in time. `period` moves with the wall clock, or else with a counter. */
typedef struct tinyldp_time {
    uint32_t reading;
    uint32_t period;
    uint32_t high;            /* the latest period believed to have been reached */
    uint32_t stepped_back_to; /* 0 until a wall clock has been read */
    uint32_t elapsed;         /* counter seconds toward the next period */
    uint32_t age;             /* all the seconds seen to pass, on either kind of clock */
} tinyldp_time;

/* What changes often comes first, because a record in flash is a prefix of this. */
typedef struct tinyldp_state {
    uint32_t check;
    uint32_t stamp; /* 256 * the page's generation + the record's length in words */
    tinyldp_time time;
    uint64_t period_left;
    uint64_t lifetime_left;
    uint64_t rho_period_left;
    uint8_t seed[TINYLDP_SEED_BYTES];
    uint64_t rho_lifetime_left;
    uint64_t delta_left;
    uint32_t period_seconds;
    uint32_t opted_out;
    uint64_t per_period;
    uint64_t rho_per_period;
    uint32_t paid[TINYLDP_MAX_MEMOIZED]; /* a mark for each; 0 is a free slot */
    uint8_t secret[TINYLDP_SECRET_BYTES];
} tinyldp_state;

typedef union tinyldp_record {
    tinyldp_state state;
    uint32_t words[TINYLDP_STATE_WORDS];
} tinyldp_record;

TINYLDP_END_DECLS

#endif
