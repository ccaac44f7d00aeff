/* One report a period for each metric, whatever happened, so that a report is not itself news. */
#ifndef TINYLDP_SCHEDULE_H
#define TINYLDP_SCHEDULE_H

#include "tinyldp/device.h"

TINYLDP_BEGIN_DECLS

/* Room for this period and for two whose reports are still to come, as a power of two. */
#define TINYLDP_SAMPLE_PERIODS 4

/* A fair pick among one period's observations. */
typedef struct tinyldp_pick {
    uint32_t period;
    uint32_t seen;
    uint32_t value;
    uint32_t group;
} tinyldp_pick;

/* The application sets the first two fields; the rest is private. */
typedef struct tinyldp_sample {
    const tinyldp_channel *channel; /* of a metric that is optional */
    uint8_t *data; /* if it takes data: TINYLDP_SAMPLE_PERIODS times its input_bytes */
    tinyldp_pick picks[TINYLDP_SAMPLE_PERIODS];
    uint32_t turn; /* when the last period's report is due, as a fraction of this period */
    uint8_t owed;  /* finished periods that are still to be reported */
} tinyldp_sample;

/* It and its samples hold true values: keep them in RAM, retained through deep sleep. */
typedef struct tinyldp_schedule {
    tinyldp_sample *samples;
    size_t count;
    uint32_t period;
    bool dated; /* the period is counted from 1970, not from provisioning */
} tinyldp_schedule;

/* Call it after a boot that lost RAM. The first reports come in the next period. */
TINYLDP_MUST_USE tinyldp_status tinyldp_schedule_start(tinyldp_schedule *schedule,
                                                       tinyldp_device *device,
                                                       tinyldp_sample *samples, size_t count);

/* Offers a value for this period's report. It sends, charges and writes nothing. */
TINYLDP_MUST_USE tinyldp_status tinyldp_observe(tinyldp_schedule *schedule, tinyldp_device *device,
                                                const tinyldp_channel *channel,
                                                const tinyldp_input *input);

/* Makes one frame that is due, or returns TINYLDP_EMPTY. Call it from a timer, never on events.
 * Metrics take their turns in random order, and those that the budget cannot pay are left out. */
TINYLDP_MUST_USE tinyldp_status tinyldp_tick(tinyldp_schedule *schedule, tinyldp_device *device,
                                             uint8_t *frame, size_t capacity, size_t *bytes);

/* How long the device may sleep before its next tick. */
TINYLDP_MUST_USE tinyldp_status tinyldp_seconds_to_tick(tinyldp_schedule *schedule,
                                                        tinyldp_device *device, uint32_t *seconds);

TINYLDP_END_DECLS

#endif
