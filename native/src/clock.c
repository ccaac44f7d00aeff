#include "clock.h"

#include "journal.h"

#define LONGEST_STEP ((uint32_t)366 * 86400)

uint32_t tinyldp_quotient(uint32_t dividend, uint32_t divisor) {
    uint32_t remainder = 0;
    for (unsigned bit = 0; bit < 32; bit++) {
        remainder = remainder << 1 | dividend >> 31;
        dividend <<= 1;
        if (remainder >= divisor) {
            remainder -= divisor;
            dividend++;
        }
    }
    return dividend;
}

static bool follow_counter(tinyldp_time *time, uint32_t periods) {
    time->period += periods;
    if (time->high < time->period) {
        time->high = time->period;
    }
    return periods != 0;
}

/* Below `high`, either a wrong clock is being corrected, which lands near `high`, or `high` was a
 * wild reading. Two boundaries crossed since the step back prove that a full period passed. */
static bool is_new(const tinyldp_time *time, uint32_t period) {
    return period > time->high ||
           (period >= time->stepped_back_to + 2 && period - time->period < time->high - period);
}

static bool follow_date(tinyldp_time *time, uint32_t period) {
    bool refills = false;
    if (time->stepped_back_to == 0) {
        time->stepped_back_to = time->high = period;
    } else if (period < time->period) {
        time->stepped_back_to = period;
    } else if (period > time->period && is_new(time, period)) {
        time->high = period;
        refills = true;
    }
    time->period = period;
    time->elapsed = 0;
    return refills;
}

bool tinyldp_clock_advance(tinyldp_device *device) {
    tinyldp_state *state = &device->record.state;
    tinyldp_time *time = &state->time;
    const uint32_t reading = device->platform->clock(device->platform->context);
    const uint32_t period = time->period, age = time->age, length = state->period_seconds;
    const bool wall = tinyldp_is_wall_clock(reading);
    uint32_t step = reading - time->reading;
    uint32_t moved = age ^ (age + step);
    if (reading < time->reading || step > LONGEST_STEP) {
        step = 0;
        moved = UINT32_MAX;
    }
    time->reading = reading;
    time->age = age + step;
    const uint32_t seconds = wall ? reading : time->elapsed + step;
    const uint32_t periods = tinyldp_quotient(seconds, length);
    time->elapsed = seconds - periods * length;
    if (wall ? follow_date(time, periods) : follow_counter(time, periods)) {
        state->period_left = state->per_period;
        state->rho_period_left = state->rho_per_period;
    }
    /* Sleep may forget RAM, so a counter's new origin and its progress must reach flash even while
     * reports are refused. The high bits of `age` change about sixteen times a period. */
    return time->period != period || (!wall && moved > length / 16);
}

tinyldp_status tinyldp_clock_follow(tinyldp_device *device) {
    if (device == NULL || device->platform == NULL) {
        return TINYLDP_BAD_ARGUMENT;
    }
    return tinyldp_clock_advance(device) ? tinyldp_journal_save(device, TINYLDP_SAVE_BALANCE)
                                         : TINYLDP_OK;
}
