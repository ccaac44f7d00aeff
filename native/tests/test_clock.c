/* Plays a scenario from standard input: "period start", then "clock restart" for each step.
 * For each step it prints whether the budget refilled, and the period that a frame would say. */
#include "board.h"

#include <inttypes.h>

TEST(play_clock_scenario) {
    new_board(512, 2, 4);
    CHECK(scanf("%" SCNu32 " %" SCNu32, &plan.period_seconds, &now) == 2);
    plan.budget.per_period = TENTH;
    OK(tinyldp_provision(&device, &platform, &plan));
    OK(report_one(&metric_door));
    tinyldp_channel channel = metric_door;
    channel.period_seconds = plan.period_seconds;
    for (int restart; scanf("%" SCNu32 " %d", &now, &restart) == 2;) {
        OK(restart ? reboot() : TINYLDP_OK);
        uint32_t period;
        const tinyldp_status status = tinyldp_charge(&device, &channel, &period);
        CHECK(report_one(&metric_door) == TINYLDP_BUDGET_EXHAUSTED);
        printf("%d %" PRIu32 "\n", status == TINYLDP_OK, period);
    }
}

/* A 32-bit float cannot tell these seconds apart. */
TEST(periods_start_on_the_exact_second) {
    static const uint32_t starts[] = {587021460, 1787021460}; /* a counter, and a date */
    for (unsigned i = 0; i < 2; i++) {
        new_board(512, 2, 4);
        plan.period_seconds = 60;
        plan.budget.per_period = TENTH;
        now = starts[i];
        OK(tinyldp_provision(&device, &platform, &plan));
        OK(report_one(&metric_door));
        for (; now < starts[i] + 60; now++) {
            CHECK(remaining().per_period == 0);
        }
        now += 49;
        tinyldp_channel channel = metric_door;
        channel.period_seconds = 60;
        uint32_t period;
        OK(tinyldp_charge(&device, &channel, &period));
        CHECK(i == 0 ? period == TINYLDP_NO_CLOCK : period * 60 == starts[i] + 60);
        now = starts[i] + 120;
        CHECK(remaining().per_period == TENTH);
    }
}
