/* Strings that nobody listed in advance. */
#ifndef TINYLDP_TEXT_H
#define TINYLDP_TEXT_H

#include "tinyldp/metric.h"

TINYLDP_BEGIN_DECLS

/* The input's data is exactly metric->length bytes of UTF-8, filled as strncpy fills them. The
 * string ends at a zero byte, or before a character that does not fit whole. The kernel reads
 * every byte, so its time does not depend on the string's length. */
extern const tinyldp_mechanism tinyldp_text_mechanism;

TINYLDP_END_DECLS

#endif
