/* The accounts. A charge fits all that it touches, durably, or changes none. */
#include "clock.h"
#include "journal.h"
#include "nor.h"
#include "tinyldp/memoized.h"
#include "tinyldp/vector.h"

static bool spend_epsilon(tinyldp_state *state, uint32_t epsilon_micros) {
    if (state->period_left < epsilon_micros || state->lifetime_left < epsilon_micros) {
        return false;
    }
    state->period_left -= epsilon_micros;
    state->lifetime_left -= epsilon_micros;
    return true;
}

tinyldp_status tinyldp_pay_epsilon(tinyldp_device *device, const tinyldp_metric *metric) {
    if (metric->rho != 0 || metric->buckets != 0) {
        return TINYLDP_BAD_METRIC;
    }
    return spend_epsilon(&device->record.state, metric->epsilon_micros)
               ? tinyldp_journal_save(device, TINYLDP_SAVE_BALANCE)
               : TINYLDP_BUDGET_EXHAUSTED;
}

tinyldp_status tinyldp_pay_once(tinyldp_device *device, const tinyldp_metric *metric) {
    if (metric->mechanism != &tinyldp_memoized_mechanism) {
        return TINYLDP_BAD_METRIC;
    }
    tinyldp_state *state = &device->record.state;
    const uint32_t cost = metric->buckets * metric->epsilon_micros;
    /* The cost is part of the mark, so that the same fingerprint at a higher epsilon is not free.
     */
    const uint32_t mark = tinyldp_nor_digest(tinyldp_nor_digest(0, cost), metric->fingerprint) | 1;
    for (unsigned i = 0; i < TINYLDP_MAX_MEMOIZED; i++) {
        if (state->paid[i] == mark) {
            return tinyldp_journal_save(device, TINYLDP_SAVE_BALANCE); /* for the time */
        }
        if (state->paid[i] == 0 && spend_epsilon(state, cost)) {
            state->paid[i] = mark;
            return tinyldp_journal_save(device, TINYLDP_SAVE_ALL);
        }
    }
    return TINYLDP_BUDGET_EXHAUSTED;
}

tinyldp_status tinyldp_pay_rho(tinyldp_device *device, const tinyldp_metric *metric) {
    if (metric->mechanism != &tinyldp_gaussian_mechanism) {
        return TINYLDP_BAD_METRIC;
    }
    tinyldp_state *state = &device->record.state;
    const uint32_t tail = (uint32_t)metric->length * TINYLDP_DELTA_PER_ENTRY;
    if (state->rho_period_left < metric->rho || state->rho_lifetime_left < metric->rho ||
        state->delta_left < tail) {
        return TINYLDP_BUDGET_EXHAUSTED;
    }
    state->rho_period_left -= metric->rho;
    state->rho_lifetime_left -= metric->rho;
    state->delta_left -= tail;
    return tinyldp_journal_save(device, TINYLDP_SAVE_GAUSSIAN);
}

tinyldp_status tinyldp_remaining(tinyldp_device *device, tinyldp_budget *left) {
    const tinyldp_status status =
        left == NULL ? TINYLDP_BAD_ARGUMENT : tinyldp_clock_follow(device);
    if (status == TINYLDP_OK) {
        const tinyldp_state *state = &device->record.state;
        left->per_period = state->period_left;
        left->lifetime = state->lifetime_left;
        left->rho_per_period = state->rho_period_left;
        left->rho_lifetime = state->rho_lifetime_left;
        left->delta = state->delta_left;
    }
    return status;
}
