/* Memoized reporting, for a flag, category or number that seldom changes. */
#ifndef TINYLDP_MEMOIZED_H
#define TINYLDP_MEMOIZED_H

#include "tinyldp/metric.h"

TINYLDP_BEGIN_DECLS

/* The input needs the device's permanent secret. The charge is buckets * epsilon, once. */
extern const tinyldp_mechanism tinyldp_memoized_mechanism;

TINYLDP_END_DECLS

#endif
