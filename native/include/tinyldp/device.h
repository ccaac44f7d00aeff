/* A reporting device: provision it once, open it at each boot, then report.
 * Calls on one device must not overlap, and none belongs in an interrupt handler. */
#ifndef TINYLDP_DEVICE_H
#define TINYLDP_DEVICE_H

#include "tinyldp/frame.h"
#include "tinyldp/platform.h"
#include "tinyldp/state.h"

TINYLDP_BEGIN_DECLS

typedef struct tinyldp_budget {
    uint64_t per_period; /* millionths of epsilon */
    uint64_t lifetime;
    uint64_t rho_per_period; /* for Gaussian reports, in units of 1e-12 */
    uint64_t rho_lifetime;
    uint64_t delta; /* the mass that their truncated tails may lose, in units of 2^-64 */
} tinyldp_budget;

/* Written by `tinyldp generate`. */
typedef struct tinyldp_plan {
    const char *fleet;
    uint32_t period_seconds;
    uint32_t max_delay_seconds;
    tinyldp_budget budget;
} tinyldp_plan;

/* A device is closed while it is all zeros, and after any failure of its storage.
 * Calls on a closed device return TINYLDP_BAD_ARGUMENT until tinyldp_open succeeds. */
typedef struct tinyldp_device {
    const tinyldp_platform *platform;
    uint32_t newest; /* the offset of the newest record */
    tinyldp_record record;
    tinyldp_generator generator;
} tinyldp_device;

/* One metric as firmware reports it. Written by `tinyldp generate`. */
typedef struct tinyldp_channel {
    tinyldp_randomizer *randomizer; /* starts as zeros, and is prepared on first use */
    /* One of the three below, so that the linker drops the accounts that are not used. */
    tinyldp_status (*pay)(tinyldp_device *device, const tinyldp_metric *metric);
    uint32_t period_seconds;
    tinyldp_metric metric;
} tinyldp_channel;

/* Only the library calls these. Each refuses a metric that it would undercharge. */
tinyldp_status tinyldp_pay_epsilon(tinyldp_device *device, const tinyldp_metric *metric);
tinyldp_status tinyldp_pay_once(tinyldp_device *device, const tinyldp_metric *metric);
tinyldp_status tinyldp_pay_rho(tinyldp_device *device, const tinyldp_metric *metric);

/* Gives erased flash a new state with the plan's caps and period, and opens the device.
 * It never overwrites a state, whole or damaged. */
TINYLDP_MUST_USE tinyldp_status tinyldp_provision(tinyldp_device *device,
                                                  const tinyldp_platform *platform,
                                                  const tinyldp_plan *plan);

/* Replaces a damaged or missing state, and opens the device with this period spent.
 * Lifetime accounts go on from the last record that can be read, less one period's cap. */
TINYLDP_MUST_USE tinyldp_status tinyldp_recover(tinyldp_device *device,
                                                const tinyldp_platform *platform,
                                                const tinyldp_plan *plan);

/* Loads the state and moves its seed on, durably. The platform must outlive the device. */
TINYLDP_MUST_USE tinyldp_status tinyldp_open(tinyldp_device *device,
                                             const tinyldp_platform *platform);

/* Charges the budget, then noises a flag, a label's index or a reading into `frame`.
 * The frame's size is fixed for each metric. To retry, send the same bytes again. */
TINYLDP_MUST_USE tinyldp_status tinyldp_report(tinyldp_device *device,
                                               const tinyldp_channel *channel, int32_t value,
                                               uint8_t *frame, size_t capacity);

/* The same for any input: missing, in a group, text, scores or a vector. It sets input->secret. */
TINYLDP_MUST_USE tinyldp_status tinyldp_report_input(tinyldp_device *device,
                                                     const tinyldp_channel *channel,
                                                     tinyldp_input *input, uint8_t *frame,
                                                     size_t capacity);

/* The first half of a report, for callers that stream its output. On success the charge is
 * durable, channel->randomizer and device->generator are ready, and *period is the frame's. */
TINYLDP_MUST_USE tinyldp_status tinyldp_charge(tinyldp_device *device,
                                               const tinyldp_channel *channel, uint32_t *period);

/* What each account has left now. */
TINYLDP_MUST_USE tinyldp_status tinyldp_remaining(tinyldp_device *device, tinyldp_budget *left);

/* The owner's lasting choice. While it holds, reports return TINYLDP_OPTED_OUT. */
TINYLDP_MUST_USE tinyldp_status tinyldp_opt_out(tinyldp_device *device, bool opted_out);
bool tinyldp_is_opted_out(const tinyldp_device *device);

TINYLDP_END_DECLS

#endif
