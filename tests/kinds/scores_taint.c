/* Marks scores as undefined, so that Valgrind reports any branch or address that depends on one. */
#include "tinyldp/choice.h"

#include <stdlib.h>
#include <valgrind/memcheck.h>

enum { LABELS = 5 };

static bool is_tainted(const uint8_t *byte) {
    uint8_t undefined_bits = 0;
    return VALGRIND_GET_VBITS(byte, &undefined_bits, 1) == 1 && undefined_bits != 0;
}

int main(void) {
    const tinyldp_metric metric = {
        .mechanism = &tinyldp_choice_mechanism, .labels = LABELS, .bound = 512, .digits = 9};
    int8_t quantized[LABELS] = {0};
    float floats[LABELS] = {0};
    uint8_t first[2 * LABELS], second[2 * LABELS];
    VALGRIND_MAKE_MEM_UNDEFINED(quantized, sizeof quantized);
    VALGRIND_MAKE_MEM_UNDEFINED(floats, sizeof floats);
    if (tinyldp_gaps_from_int8(&metric, quantized, LABELS, first, sizeof first) != TINYLDP_OK ||
        tinyldp_gaps_from_float(&metric, floats, LABELS, second, sizeof second) != TINYLDP_OK) {
        return EXIT_FAILURE;
    }
    return is_tainted(first + 1) && is_tainted(second + 1) ? EXIT_SUCCESS : EXIT_FAILURE;
}
