/* From epsilon to the thresholds of coins. Numbers are fractions of 2^64, and all are public.
 *
 * Thresholds aim one millionth below the epsilon that is charged. That margin covers the rounding
 * here (under 4e-8) and the bias of uniform draws (under 2^-31); `tinyldp audit` checks the sum. */
#ifndef TINYLDP_THRESHOLDS_H
#define TINYLDP_THRESHOLDS_H

#include "tinyldp/status.h"

/* numerator / denominator, rounded down, for numerator <= denominator. One becomes 1 - 2^-64. */
uint64_t tinyldp_fraction(uint64_t numerator, uint64_t denominator);

/* a * b, at most two units too low. */
uint64_t tinyldp_product(uint64_t a, uint64_t b);

/* exp(-epsilon / 2^halvings), less the margin, for halvings <= 32. */
uint64_t tinyldp_decay(uint32_t epsilon_micros, unsigned halvings);

/* The coin that picks an input's `own` outputs among all `outputs`, given exp(-epsilon). */
uint64_t tinyldp_own_set_threshold(uint64_t decay, uint32_t own, uint32_t outputs);

#endif
