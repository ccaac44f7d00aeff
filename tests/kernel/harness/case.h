/* One golden vector. The tests write the table of them into cases.h. */
#include "tinyldp.h"

typedef struct golden_case {
    const tinyldp_metric *metric;
    tinyldp_input input;
    uint32_t period;
    bool wants_receipt;
    uint64_t seed;
} golden_case;
