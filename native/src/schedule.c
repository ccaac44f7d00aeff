/* When reports are made, and which, depends on the clock and on chance, never on observations. */
#include "tinyldp/schedule.h"

#include "clock.h"
#include "mechanism.h"

/* The last period, and the one before, whose report a long sleep may have put off. */
enum { MOST_OWED = 2 };

static size_t data_bytes(const tinyldp_sample *sample) {
    return (size_t)sample->channel->metric.input_bytes;
}

static unsigned slot_of(uint32_t period) {
    return (unsigned)(period & (TINYLDP_SAMPLE_PERIODS - 1));
}

static void forget(tinyldp_sample *sample, unsigned slot) {
    const size_t bytes = data_bytes(sample);
    tinyldp_wipe(&sample->picks[slot], sizeof sample->picks[slot]);
    if (bytes != 0) {
        tinyldp_wipe(sample->data + slot * bytes, bytes);
    }
}

static void forget_all(tinyldp_sample *sample) {
    for (unsigned slot = 0; slot < TINYLDP_SAMPLE_PERIODS; slot++) {
        forget(sample, slot);
    }
}

static void clear(tinyldp_sample *sample) {
    forget_all(sample);
    sample->owed = 0;
}

static bool knows_date(const tinyldp_device *device) {
    return device->record.state.time.stepped_back_to != 0;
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
    /* The first date gives periods new numbers. It ends none, and the old ones are not reported. */
    const bool renumbered = knows_date(device) != schedule->dated;
    const uint32_t ended = tinyldp_min(period - schedule->period, MOST_OWED);
    const bool opted_out = tinyldp_is_opted_out(device);
    for (size_t i = 0; i < schedule->count; i++) {
        tinyldp_sample *sample = &schedule->samples[i];
        if (renumbered) {
            sample->owed = 0;
        } else if (ended != 0) {
            sample->owed = (uint8_t)tinyldp_min(sample->owed + ended, MOST_OWED);
            sample->turn = (uint32_t)device->generator.draw(&device->generator);
        }
        if (opted_out) {
            clear(sample);
        }
    }
    schedule->period = period;
    schedule->dated = knows_date(device);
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
        schedule->dated = knows_date(device);
    }
    return status;
}

/* The period that a tick would find now. The ledger is left as it was, because a reading that it
 * kept would put the time of an event into flash, and could move the reports that follow. */
static uint32_t peek_period(tinyldp_device *device) {
    enum { WORDS = offsetof(tinyldp_state, seed) / 4 }; /* the time, and all that it refills */
    uint32_t before[WORDS];
    for (unsigned i = 0; i < WORDS; i++) {
        before[i] = device->record.words[i];
    }
    tinyldp_clock_advance(device);
    const uint32_t period = device->record.state.time.high;
    for (unsigned i = 0; i < WORDS; i++) {
        device->record.words[i] = before[i];
    }
    return period;
}

/* The nth observation replaces the pick with probability 1 / n, so each has the same chance. */
static void offer(tinyldp_sample *sample, uint32_t period, const tinyldp_input *input,
                  tinyldp_generator *generator) {
    const unsigned slot = slot_of(period);
    tinyldp_pick *pick = &sample->picks[slot];
    if (pick->period != period) {
        forget(sample, slot);
        pick->period = period;
    }
    const uint32_t present = ~tinyldp_mask(input->missing);
    pick->seen += 1 & present & tinyldp_below(pick->seen, UINT32_MAX);
    const uint32_t replaces = present & tinyldp_below(tinyldp_uniform(generator, pick->seen), 1);
    pick->value = tinyldp_select(replaces, (uint32_t)input->value, pick->value);
    pick->group = tinyldp_select(replaces, (uint32_t)input->group, pick->group);
    const uint8_t *data = input->data;
    for (size_t i = 0; i < input->data_bytes; i++) {
        uint8_t *kept = &sample->data[slot * input->data_bytes + i];
        *kept = (uint8_t)tinyldp_select(replaces, data[i], *kept);
    }
}

/* It changes picks alone: not the ledger, nor what is owed and when. */
tinyldp_status tinyldp_observe(tinyldp_schedule *schedule, tinyldp_device *device,
                               const tinyldp_channel *channel, const tinyldp_input *input) {
    if (schedule == NULL || schedule->samples == NULL || device == NULL ||
        device->platform == NULL || channel == NULL || input == NULL ||
        input->data_bytes != channel->metric.input_bytes ||
        (input->data_bytes != 0 && input->data == NULL)) {
        return TINYLDP_BAD_ARGUMENT;
    }
    if (tinyldp_is_opted_out(device)) {
        for (size_t i = 0; i < schedule->count; i++) {
            forget_all(&schedule->samples[i]);
        }
        return TINYLDP_OPTED_OUT;
    }
    for (size_t i = 0; i < schedule->count; i++) {
        if (schedule->samples[i].channel == channel) {
            offer(&schedule->samples[i], peek_period(device), input, &device->generator);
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
    const uint32_t period = state->time.high - sample->owed;
    const unsigned slot = slot_of(period);
    const tinyldp_pick *pick = &sample->picks[slot];
    const uint32_t seen = pick->seen & tinyldp_below(pick->period ^ period, 1);
    tinyldp_input input;
    input.value = as_signed(pick->value);
    input.group = as_signed(pick->group);
    input.missing = (tinyldp_below(seen, 1) & 1) != 0;
    input.data_bytes = data_bytes(sample);
    input.data = input.data_bytes == 0 ? NULL : sample->data + slot * input.data_bytes;
    const tinyldp_status status =
        tinyldp_report_input(device, sample->channel, &input, frame, capacity);
    tinyldp_wipe(&input, sizeof input);
    if (status == TINYLDP_OK) {
        backdate(frame, sample->channel, period_start);
    }
    if (status == TINYLDP_OK || status == TINYLDP_BUDGET_EXHAUSTED) {
        forget(sample, slot);
        sample->owed--;
    }
    return status;
}

tinyldp_status tinyldp_tick(tinyldp_schedule *schedule, tinyldp_device *device, uint8_t *frame,
                            size_t capacity, size_t *bytes) {
    tinyldp_status status = bytes == NULL ? TINYLDP_BAD_ARGUMENT : catch_up(schedule, device);
    if (status != TINYLDP_OK) {
        return status;
    }
    for (size_t i = 0; i < schedule->count * MOST_OWED; i++) {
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
