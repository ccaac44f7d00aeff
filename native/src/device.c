#include "tinyldp/device.h"

#include "clock.h"
#include "entropy.h"
#include "journal.h"
#include "mechanism.h"

/* The seed that is saved is the generator's first output, so no boot can meet another's noise. */
tinyldp_status tinyldp_open(tinyldp_device *device, const tinyldp_platform *platform) {
    const tinyldp_status status = tinyldp_journal_load(device, platform);
    if (status != TINYLDP_OK) {
        return status;
    }
    uint8_t *seed = device->record.state.seed;
    if (!tinyldp_stir(platform, seed)) {
        return TINYLDP_NO_ENTROPY;
    }
    tinyldp_generator_seed(&device->generator, seed);
    tinyldp_generator_read(&device->generator, seed, TINYLDP_SEED_BYTES);
    device->platform = platform;
    return tinyldp_journal_save(device, TINYLDP_SAVE_SEED);
}

static tinyldp_status prepare(const tinyldp_device *device, const tinyldp_channel *channel) {
    if (device == NULL || device->platform == NULL || channel == NULL ||
        channel->randomizer == NULL || channel->pay == NULL) {
        return TINYLDP_BAD_ARGUMENT;
    }
    return channel->randomizer->metric == &channel->metric
               ? TINYLDP_OK
               : tinyldp_prepare(channel->randomizer, &channel->metric);
}

static tinyldp_status charge(tinyldp_device *device, const tinyldp_channel *channel,
                             uint32_t *period) {
    const tinyldp_state *state = &device->record.state;
    if (state->opted_out) {
        return TINYLDP_OPTED_OUT;
    }
    const bool time_moved = tinyldp_clock_advance(device);
    /* The plan's period may have changed since provisioning. It labels frames, and refills nothing.
     */
    *period = tinyldp_is_wall_clock(state->time.reading)
                  ? tinyldp_quotient(state->time.reading, channel->period_seconds)
                  : TINYLDP_NO_CLOCK;
    const tinyldp_status status = channel->pay(device, &channel->metric);
    if (status == TINYLDP_BUDGET_EXHAUSTED && time_moved &&
        tinyldp_journal_save(device, TINYLDP_SAVE_BALANCE) != TINYLDP_OK) {
        return TINYLDP_STORAGE_FAILED;
    }
    return status;
}

tinyldp_status tinyldp_charge(tinyldp_device *device, const tinyldp_channel *channel,
                              uint32_t *period) {
    const tinyldp_status status = period == NULL ? TINYLDP_BAD_ARGUMENT : prepare(device, channel);
    return status == TINYLDP_OK ? charge(device, channel, period) : status;
}

tinyldp_status tinyldp_report_input(tinyldp_device *device, const tinyldp_channel *channel,
                                    tinyldp_input *input, uint8_t *frame, size_t capacity) {
    tinyldp_status status = input == NULL ? TINYLDP_BAD_ARGUMENT : prepare(device, channel);
    if (status != TINYLDP_OK) {
        return status;
    }
    input->secret = device->record.state.secret;
    status = tinyldp_frame_check(channel->randomizer, input, frame, capacity);
    if (status != TINYLDP_OK) {
        return status;
    }
    uint32_t period;
    status = charge(device, channel, &period);
    if (status != TINYLDP_OK) {
        return status;
    }
    uint8_t *output = tinyldp_frame_header(
        &channel->metric, period, device->platform->wants_receipts, &device->generator, frame);
    channel->metric.mechanism->randomize(channel->randomizer, input, &device->generator, output);
    return TINYLDP_OK;
}

tinyldp_status tinyldp_report(tinyldp_device *device, const tinyldp_channel *channel, int32_t value,
                              uint8_t *frame, size_t capacity) {
    tinyldp_input input;
    input.value = value;
    input.group = 0;
    input.missing = false;
    input.data = NULL;
    input.data_bytes = 0;
    /* A split metric needs its group, so it goes through tinyldp_report_input. */
    return channel == NULL || channel->metric.groups != 1
               ? TINYLDP_BAD_ARGUMENT
               : tinyldp_report_input(device, channel, &input, frame, capacity);
}

tinyldp_status tinyldp_opt_out(tinyldp_device *device, bool opted_out) {
    if (device == NULL || device->platform == NULL) {
        return TINYLDP_BAD_ARGUMENT;
    }
    if (tinyldp_is_opted_out(device) == opted_out) {
        return TINYLDP_OK;
    }
    device->record.state.opted_out = opted_out;
    return tinyldp_journal_save(device, TINYLDP_SAVE_ALL);
}

bool tinyldp_is_opted_out(const tinyldp_device *device) {
    return device != NULL && device->record.state.opted_out != 0;
}
