/* When reports are made, and which, depends on the clock and on chance, never on observations. */
#include "tinyldp/schedule.h"

#include "clock.h"
#include "mechanism.h"

static size_t data_bytes(const tinyldp_sample *sample) {
    return (size_t)sample->channel->metric.input_bytes;
}

static void forget(tinyldp_sample *sample, unsigned age) {
    const size_t bytes = data_bytes(sample);
    tinyldp_wipe(&sample->picks[age], sizeof sample->picks[age]);
    if (bytes != 0) {
        tinyldp_wipe(sample->data + age * bytes, bytes);
    }
}

static void clear(tinyldp_sample *sample) {
    for (unsigned age = 0; age < TINYLDP_SAMPLE_PERIODS; age++) {
        forget(sample, age);
    }
    sample->owed = 0;
}

/* Makes each pick one period older. */
static void end_period(tinyldp_sample *sample) {
    const size_t bytes = data_bytes(sample);
    for (unsigned age = TINYLDP_SAMPLE_PERIODS - 1; age > 0; age--) {
        sample->picks[age].seen = sample->picks[age - 1].seen;
        sample->picks[age].value = sample->picks[age - 1].value;
        sample->picks[age].group = sample->picks[age - 1].group;
        for (size_t i = 0; i < bytes; i++) {
            sample->data[age * bytes + i] = sample->data[(age - 1) * bytes + i];
        }
        forget(sample, age - 1);
    }
    if (sample->owed < TINYLDP_SAMPLE_PERIODS - 1) {
        sample->owed++;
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
    const uint32_t ended = tinyldp_min(period - schedule->period, TINYLDP_SAMPLE_PERIODS);
    const bool opted_out = tinyldp_is_opted_out(device);
    for (size_t i = 0; i < schedule->count; i++) {
        tinyldp_sample *sample = &schedule->samples[i];
        for (uint32_t n = 0; n < ended; n++) {
            end_period(sample);
            sample->turn = (uint32_t)device->generator.draw(&device->generator);
        }
        if (opted_out) {
            clear(sample);
        }
    }
    schedule->period = period;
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
        clear(sample);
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
    tinyldp_pick *pick = &sample->picks[0];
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

static bool goes_before(const tinyldp_sample *sample, const tinyldp_sample *other) {
    return sample->owed != other->owed ? sample->owed > other->owed : sample->turn < other->turn;
}

static tinyldp_sample *first_in_line(const tinyldp_schedule *schedule) {
    tinyldp_sample *first = NULL;
    for (size_t i = 0; i < schedule->count; i++) {
        tinyldp_sample *sample = &schedule->samples[i];
        if (sample->owed != 0 && (first == NULL || goes_before(sample, first))) {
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
    return due > now && (sample == NULL || sample->owed == 1) ? due - now : 0;
}

/* Two's complement, without leaning on how a compiler narrows. */
static int32_t as_signed(uint32_t bits) {
    return (int32_t)(bits & INT32_MAX) - (int32_t)(bits >> 31) * INT32_MAX - (int32_t)(bits >> 31);
}

/* The frame is about a period that has ended, so that is where the collector must count it. */
static void backdate(uint8_t *frame, const tinyldp_channel *channel, uint32_t period_start) {
    uint8_t *field = frame + TINYLDP_FRAME_PERIOD_OFFSET;
    if (tinyldp_load(field) != TINYLDP_NO_CLOCK) {
        tinyldp_store(field, tinyldp_quotient(period_start, channel->period_seconds), 4);
    }
}

static tinyldp_status report_oldest(tinyldp_sample *sample, tinyldp_device *device, uint8_t *frame,
                                    size_t capacity) {
    const tinyldp_state *state = &device->record.state;
    const uint32_t period_start = (state->time.period - sample->owed) * state->period_seconds;
    const tinyldp_pick *pick = &sample->picks[sample->owed];
    tinyldp_input input;
    input.value = as_signed(pick->value);
    input.group = as_signed(pick->group);
    input.missing = (tinyldp_below(pick->seen, 1) & 1) != 0;
    input.data_bytes = data_bytes(sample);
    input.data = input.data_bytes == 0 ? NULL : sample->data + sample->owed * input.data_bytes;
    const tinyldp_status status =
        tinyldp_report_input(device, sample->channel, &input, frame, capacity);
    tinyldp_wipe(&input, sizeof input);
    if (status == TINYLDP_OK) {
        backdate(frame, sample->channel, period_start);
    }
    if (status == TINYLDP_OK || status == TINYLDP_BUDGET_EXHAUSTED) {
        forget(sample, sample->owed--);
    }
    return status;
}

tinyldp_status tinyldp_tick(tinyldp_schedule *schedule, tinyldp_device *device, uint8_t *frame,
                            size_t capacity, size_t *bytes) {
    tinyldp_status status = bytes == NULL ? TINYLDP_BAD_ARGUMENT : catch_up(schedule, device);
    if (status != TINYLDP_OK) {
        return status;
    }
    for (size_t i = 0; i < schedule->count * TINYLDP_SAMPLE_PERIODS; i++) {
        tinyldp_sample *sample = first_in_line(schedule);
        if (sample == NULL || seconds_to(sample, &device->record.state) != 0) {
            break;
        }
        status = report_oldest(sample, device, frame, capacity);
        if (status != TINYLDP_BUDGET_EXHAUSTED) {
            *bytes = status == TINYLDP_OK ? tinyldp_frame_bytes(&sample->channel->metric) : 0;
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
