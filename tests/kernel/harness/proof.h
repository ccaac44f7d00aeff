/* Eva analyses all the values that these may give at once. */
#include "tinyldp/status.h"

#include <__fc_builtin.h>

#define ANYTHING_IN(object) Frama_C_make_unknown((char *)&(object), sizeof(object))

static tinyldp_status outcome;

static uint32_t any_word(void) {
    return Frama_C_unsigned_int_interval(0, UINT32_MAX);
}

static bool any_bool(void) {
    return Frama_C_interval(0, 1);
}
