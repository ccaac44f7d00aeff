/* When reports are made, and which, depends on the clock and on chance, never on observations. */
#include "tinyldp/schedule.h"

#include "clock.h"
#include "mechanism.h"

static size_t data_bytes(const tinyldp_sample *sample) {
    return (size_t)sample->channel->metric.input_bytes;
}

/* Ends the sample's period. `kept` is all ones if it is the one to be reported, else zero. */
static void finish(tinyldp_sample *sample, uint32_t kept) {
    sample->finished.seen = sample->current.seen & kept;
    sample->finished.value = sample->current.value & kept;
    sample->finished.group = sample->current.group & kept;
    tinyldp_wipe(&sample->current, sizeof sample->current);
    for (size_t i = 0, bytes = data_bytes(sample); i < bytes; i++) {
        sample->data[bytes + i] = (uint8_t)(sample->data[i] & kept);
        sample->data[i] = 0;
    }
}

/* Follows the ledger's `high`, which a clock that wobbles or is corrected does not move. */
static tinyldp_status catch_up(tinyldp_schedule *schedule, tinyldp_device *device) {
    if (schedule == NULL || schedule->samples == NULL) {
        return TINYLDP_BAD_ARGUMENT;
    }
    const tinyldp_status status = tinyldp_clock_follow(device);
    if (status != TINYLDP_OK) {
        return status;
    }
    const uint32_t period = device->record.state.time.high;
    const bool opted_out = tinyldp_is_opted_out(device);
    if (period != schedule->period || opted_out) {
        const bool consecutive = period == schedule->period + 1 && !opted_out;
        for (size_t i = 0; i < schedule->count; i++) {
            tinyldp_sample *sample = &schedule->samples[i];
            finish(sample, consecutive ? UINT32_MAX : 0);
            sample->turn = (uint32_t)device->generator.draw(&device->generator);
            sample->waiting = !opted_out;
        }
        schedule->period = period;
    }
    return opted_out ? TINYLDP_OPTED_OUT : TINYLDP_OK;
}

tinyldp_status tinyldp_schedule_start(tinyldp_schedule *schedule, tinyldp_device *device,
                                      tinyldp_sample *samples, size_t count) {
    if (schedule == NULL || samples == NULL) {
        return TINYLDP_BAD_ARGUMENT;
    }
    schedule->samples = NULL;
    for (size_t i = 0; i < count; i++) {
        tinyldp_sample *sample = &samples[i];
        if (sample->channel == NULL || (data_bytes(sample) != 0 && sample->data == NULL)) {
            return TINYLDP_BAD_ARGUMENT;
        }
        if (!sample->channel->metric.optional) {
            return TINYLDP_BAD_METRIC;
        }
        finish(sample, 0);
        sample->waiting = false;
    }
    const tinyldp_status status = tinyldp_clock_follow(device);
    if (status == TINYLDP_OK) {
        schedule->samples = samples;
        schedule->count = count;
        schedule->period = device->record.state.time.high;
    }
    return status;
}

/* The nth observation replaces the pick with probability 1 / n, so each has the same chance. */
static void offer(tinyldp_sample *sample, const tinyldp_input *input,
                  tinyldp_generator *generator) {
    tinyldp_pick *pick = &sample->current;
    const uint32_t present = ~tinyldp_mask(input->missing);
    pick->seen += 1 & present & tinyldp_below(pick->seen, UINT32_MAX);
    const uint32_t replaces = present & tinyldp_below(tinyldp_uniform(generator, pick->seen), 1);
    pick->value = tinyldp_select(replaces, (uint32_t)input->value, pick->value);
    pick->group = tinyldp_select(replaces, (uint32_t)input->group, pick->group);
    const uint8_t *data = input->data;
    for (size_t i = 0; i < input->data_bytes; i++) {
        sample->data[i] = (uint8_t)tinyldp_select(replaces, data[i], sample->data[i]);
    }
}

tinyldp_status tinyldp_observe(tinyldp_schedule *schedule, tinyldp_device *device,
                               const tinyldp_channel *channel, const tinyldp_input *input) {
    if (channel == NULL || input == NULL || input->data_bytes != channel->metric.input_bytes ||
        (input->data_bytes != 0 && input->data == NULL)) {
        return TINYLDP_BAD_ARGUMENT;
    }
    const tinyldp_status status = catch_up(schedule, device);
    if (status != TINYLDP_OK) {
        return status;
    }
    for (size_t i = 0; i < schedule->count; i++) {
        if (schedule->samples[i].channel == channel) {
            offer(&schedule->samples[i], input, &device->generator);
            return TINYLDP_OK;
        }
    }
    return TINYLDP_BAD_ARGUMENT;
}

static tinyldp_sample *first_in_line(const tinyldp_schedule *schedule) {
    tinyldp_sample *first = NULL;
    for (size_t i = 0; i < schedule->count; i++) {
        tinyldp_sample *sample = &schedule->samples[i];
        if (sample->waiting && (first == NULL || sample->turn < first->turn)) {
            first = sample;
        }
    }
    return first;
}

/* Seconds until the sample is due or, with no sample, until the period ends. */
static uint32_t seconds_to(const tinyldp_sample *sample, const tinyldp_state *state) {
    const tinyldp_time *time = &state->time;
    const uint32_t length = state->period_seconds;
    const uint32_t now = tinyldp_is_wall_clock(time->reading)
                             ? time->reading - time->period * length
                             : time->elapsed;
    const uint32_t due =
        sample == NULL ? length : (uint32_t)(tinyldp_multiply(sample->turn, length) >> 32);
    return due > now ? due - now : 0;
}

/* Two's complement, without leaning on how a compiler narrows. */
static int32_t as_signed(uint32_t bits) {
    return (int32_t)(bits & INT32_MAX) - (int32_t)(bits >> 31) * INT32_MAX - (int32_t)(bits >> 31);
}

static tinyldp_status report_finished(tinyldp_sample *sample, tinyldp_device *device,
                                      uint8_t *frame, size_t capacity) {
    tinyldp_input input;
    input.value = as_signed(sample->finished.value);
    input.group = as_signed(sample->finished.group);
    input.missing = (tinyldp_below(sample->finished.seen, 1) & 1) != 0;
    input.data_bytes = data_bytes(sample);
    input.data = input.data_bytes == 0 ? NULL : sample->data + input.data_bytes;
    const tinyldp_status status =
        tinyldp_report_input(device, sample->channel, &input, frame, capacity);
    tinyldp_wipe(&input, sizeof input);
    if (status == TINYLDP_OK || status == TINYLDP_BUDGET_EXHAUSTED) {
        sample->waiting = false;
        tinyldp_wipe(&sample->finished, sizeof sample->finished);
        for (size_t i = 0, bytes = data_bytes(sample); i < bytes; i++) {
            sample->data[bytes + i] = 0;
        }
    }
    return status;
}

/* The frame is about the period that has ended, so that is where the collector must count it. */
static void backdate(uint8_t *frame, const tinyldp_channel *channel, uint32_t period_start) {
    uint8_t *field = frame + TINYLDP_FRAME_PERIOD_OFFSET;
    if (tinyldp_load(field) != TINYLDP_NO_CLOCK) {
        tinyldp_store(field, tinyldp_quotient(period_start - 1, channel->period_seconds), 4);
    }
}

tinyldp_status tinyldp_tick(tinyldp_schedule *schedule, tinyldp_device *device, uint8_t *frame,
                            size_t capacity, size_t *bytes) {
    tinyldp_status status = bytes == NULL ? TINYLDP_BAD_ARGUMENT : catch_up(schedule, device);
    if (status != TINYLDP_OK) {
        return status;
    }
    const tinyldp_state *state = &device->record.state;
    const uint32_t period_start = state->time.period * state->period_seconds;
    for (size_t i = 0; i < schedule->count; i++) {
        tinyldp_sample *sample = first_in_line(schedule);
        if (sample == NULL || seconds_to(sample, state) != 0) {
            break;
        }
        status = report_finished(sample, device, frame, capacity);
        if (status == TINYLDP_OK) {
            backdate(frame, sample->channel, period_start);
            *bytes = tinyldp_frame_bytes(&sample->channel->metric);
        }
        if (status != TINYLDP_BUDGET_EXHAUSTED) {
            return status;
        }
    }
    return TINYLDP_EMPTY;
}

tinyldp_status tinyldp_seconds_to_tick(tinyldp_schedule *schedule, tinyldp_device *device,
                                       uint32_t *seconds) {
    const tinyldp_status status =
        seconds == NULL ? TINYLDP_BAD_ARGUMENT : catch_up(schedule, device);
    if (status == TINYLDP_OK) {
        *seconds = seconds_to(first_in_line(schedule), &device->record.state);
    }
    return status;
}
