/* Streams a vector whose entries and noise Valgrind treats as undefined, so that it reports any
 * branch or address that depends on them. With an argument, it makes such a branch itself. */
#include <stdio.h>
#include <valgrind/memcheck.h>

#include "tinyldp.h"

int main(int argc, char **argv) {
    static const tinyldp_metric metric = {.mechanism = &tinyldp_gaussian_mechanism,
                                          .rho = 10000000,
                                          .epsilon_micros = 10000,
                                          .bound = 30000,
                                          .groups = 1,
                                          .length = 4,
                                          .input_bytes = 8,
                                          .output_bytes = 6};
    int16_t entries[4] = {0};
    uint8_t seed[TINYLDP_SEED_BYTES] = {0}, header[TINYLDP_VECTOR_HEADER_BYTES], output[4];
    VALGRIND_MAKE_MEM_UNDEFINED(entries, sizeof entries);
    VALGRIND_MAKE_MEM_UNDEFINED(seed, sizeof seed);

    tinyldp_randomizer randomizer;
    tinyldp_generator generator;
    tinyldp_vector_stream stream;
    size_t written;
    tinyldp_generator_seed(&generator, seed);
    if (tinyldp_prepare(&randomizer, &metric) || tinyldp_vector_begin(&stream, &randomizer) ||
        tinyldp_vector_measure(&stream, entries, 4) ||
        tinyldp_vector_header(&stream, 0, 0, false, &generator, header, &written) ||
        tinyldp_vector_noise(&stream, entries, 1, &generator, output) ||
        tinyldp_vector_noise(&stream, entries + 1, 3, &generator, output + 1)) {
        return 1;
    }
    if (argc > 1 && output[3] > 9) {
        puts(argv[1]);
    }
    return 0;
}
