/* The smallest firmware: a board whose flash is RAM, and one function for each step to measure. */
#include "tinyldp_plan.h"

enum { PAGE_BYTES = 512, PAGES = 2 };

tinyldp_device device;
static uint32_t flash[PAGES * PAGE_BYTES / 4];
static uint8_t frame[PLAN_FRAME_BYTES];

static uint32_t read_flash(void *context, uint32_t offset) {
    return ((uint32_t *)context)[offset / 4];
}

static bool write_flash(void *context, uint32_t offset, const uint32_t *words, size_t bytes) {
    for (size_t i = 0; i < bytes / 4; i++) {
        ((uint32_t *)context)[offset / 4 + i] &= words[i];
    }
    return true;
}

static bool erase_flash(void *context, uint32_t offset) {
    for (size_t i = 0; i < PAGE_BYTES / 4; i++) {
        ((volatile uint32_t *)context)[offset / 4 + i] = UINT32_MAX;
    }
    return true;
}

static uint32_t read_clock(void *context) {
    (void)context;
    return 1767225600;
}

static bool insecure_entropy(void *context, uint8_t *bytes, size_t count) {
    static uint8_t next;
    (void)context;
    for (size_t i = 0; i < count; i++) {
        bytes[i] = next++;
    }
    return true;
}

static const tinyldp_platform platform = {
    .flash = {read_flash, write_flash, erase_flash, flash, PAGE_BYTES, PAGES, 4},
    .clock = read_clock,
    .entropy = insecure_entropy,
};

tinyldp_status step_provision(void) {
    erase_flash(flash, 0);
    erase_flash(flash, PAGE_BYTES);
    return tinyldp_provision(&device, &platform, &fleet_plan);
}

tinyldp_status step_open(void) {
    return tinyldp_open(&device, &platform);
}

tinyldp_status step_emoji(void) {
    return tinyldp_report(&device, &metric_emoji, 1234, frame, sizeof frame);
}

tinyldp_status step_others(void) {
    const tinyldp_status status = tinyldp_report(&device, &metric_door, 1, frame, sizeof frame);
    return status != TINYLDP_OK
               ? status
               : tinyldp_report(&device, &metric_temperature, 21000, frame, sizeof frame);
}
