/* A platform whose flash is an array, whose clock the harness sets, and whose entropy is fixed. */
#include "tinyldp.h"

#include <assert.h>
#include <string.h>

enum { PAGE_BYTES = 512, PAGES = 3, REGION_BYTES = PAGES * PAGE_BYTES };

static uint32_t now = 1800000000;
static uint8_t ledger_flash[REGION_BYTES];

static uint32_t read_word(void *flash, uint32_t offset) {
    uint32_t word;
    assert(offset % 4 == 0 && offset < REGION_BYTES);
    memcpy(&word, (uint8_t *)flash + offset, sizeof word);
    return word;
}

static bool write_words(void *flash, uint32_t offset, const uint32_t *words, size_t bytes) {
    assert(offset + bytes <= REGION_BYTES);
    for (size_t i = 0; i < bytes; i++) {
        ((uint8_t *)flash)[offset + i] &= ((const uint8_t *)words)[i];
    }
    return true;
}

static bool erase_page(void *flash, uint32_t offset) {
    assert(offset % PAGE_BYTES == 0 && offset < REGION_BYTES);
    memset((uint8_t *)flash + offset, 0xFF, PAGE_BYTES);
    return true;
}

static uint32_t read_clock(void *context) {
    (void)context;
    return now;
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
    .flash = {read_word, write_words, erase_page, ledger_flash, PAGE_BYTES, PAGES, 4},
    .clock = read_clock,
    .entropy = insecure_entropy,
};
