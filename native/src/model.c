/* A federated model: 0x15 | fingerprint u32 | round u32 | weights, each a float32. It is public. */
#include "arithmetic.h"
#include "tinyldp/vector.h"

enum { MODEL = 0x15, FINGERPRINT_AT = 1, ROUND_AT = 5, WEIGHTS_AT = 9, WEIGHT_BYTES = 4 };

#define EXPONENT_BITS UINT32_C(0x7F800000)

static uint32_t weight_bits(const uint8_t *message, size_t index) {
    return tinyldp_load(message + WEIGHTS_AT + WEIGHT_BYTES * index);
}

static bool is_model(const tinyldp_metric *metric, const uint8_t *message, size_t message_bytes,
                     size_t count) {
    if (count > (SIZE_MAX - WEIGHTS_AT) / WEIGHT_BYTES ||
        message_bytes != WEIGHTS_AT + WEIGHT_BYTES * count || message[0] != MODEL ||
        tinyldp_load(message + FINGERPRINT_AT) != metric->fingerprint ||
        tinyldp_load(message + ROUND_AT) == 0) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        if ((weight_bits(message, i) & EXPONENT_BITS) == EXPONENT_BITS) {
            return false;
        }
    }
    return true;
}

tinyldp_status tinyldp_read_model(const tinyldp_metric *metric, const uint8_t *message,
                                  size_t message_bytes, float *weights, size_t count,
                                  uint32_t *round_number) {
    if (metric == NULL || message == NULL || weights == NULL || round_number == NULL ||
        !is_model(metric, message, message_bytes, count)) {
        return TINYLDP_BAD_ARGUMENT;
    }
    *round_number = tinyldp_load(message + ROUND_AT);
    for (size_t i = 0; i < count; i++) {
        const uint32_t bits = weight_bits(message, i);
        for (size_t byte = 0; byte < sizeof bits; byte++) {
            ((unsigned char *)&weights[i])[byte] = ((const unsigned char *)&bits)[byte];
        }
    }
    return TINYLDP_OK;
}
