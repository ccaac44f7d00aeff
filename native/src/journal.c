#include "journal.h"

#include "arithmetic.h"
#include "nor.h"

enum { LENGTH_MASK = 0xFF, GENERATION = 0x100 };

static uint32_t length(const tinyldp_record *record) {
    return record->state.stamp & LENGTH_MASK;
}

/* The length in words of the record at `offset`, or 0 if there is no sound one. */
static uint32_t read_record(const tinyldp_flash *flash, uint32_t offset, tinyldp_record *record) {
    uint32_t words = 2;
    for (uint32_t i = 0; i < words; i++) {
        const uint32_t distance = flash->write_bytes + 4 * i;
        if (i >= TINYLDP_STATE_WORDS || !tinyldp_nor_fits(flash, offset, distance)) {
            return 0;
        }
        record->words[i] = flash->read(flash->context, offset + distance);
        if (i == 1) {
            words = length(record);
        }
    }
    return record->state.check == tinyldp_nor_checksum(record->words, words) ? words : 0;
}

tinyldp_status tinyldp_journal_load(tinyldp_device *device, const tinyldp_platform *platform) {
    if (device == NULL) {
        return TINYLDP_BAD_ARGUMENT;
    }
    tinyldp_wipe(device, sizeof *device);
    if (platform == NULL || platform->clock == NULL || !tinyldp_nor_is_usable(&platform->flash)) {
        return TINYLDP_BAD_ARGUMENT;
    }
    const tinyldp_flash *flash = &platform->flash;
    /* Once a device has been opened, the first record of some page is retired. */
    tinyldp_status status = TINYLDP_NOT_PROVISIONED;
    tinyldp_record record;
    tinyldp_wipe(&record, sizeof record); /* so that Eva can prove every read initialized */
    uint32_t offset = 0, newest_stamp = 0;
    for (uint32_t i = 0; i < flash->pages; i++) {
        const uint32_t page = i * flash->page_bytes;
        if (tinyldp_nor_is_retired(flash, page)) {
            status = TINYLDP_STATE_DAMAGED;
        }
        if (read_record(flash, page, &record) != 0 && record.state.stamp > newest_stamp) {
            newest_stamp = record.state.stamp;
            offset = page;
        }
    }
    bool retired = false;
    for (uint32_t words; (words = read_record(flash, offset, &record)) != 0;) {
        /* Unless the record before is retired, a save was cut short, and damage could later bring
         * that record back. A length of zero makes the next save find no room, and turn the page.
         */
        record.state.stamp -= retired ? 0 : words;
        for (uint32_t i = 0; i < words; i++) {
            device->record.words[i] = record.words[i];
        }
        retired = tinyldp_nor_is_retired(flash, offset);
        status = retired ? TINYLDP_STATE_DAMAGED : TINYLDP_OK;
        device->newest = offset;
        offset += tinyldp_nor_span(flash, 4 * words);
    }
    tinyldp_wipe(&record, sizeof record);
    return status;
}

static bool write_record(tinyldp_device *device, const tinyldp_flash *flash, uint32_t offset,
                         uint32_t words) {
    tinyldp_record *record = &device->record;
    record->state.stamp += words - length(record);
    record->state.check = tinyldp_nor_checksum(record->words, words);
    device->newest = offset;
    return flash->write(flash->context, offset + flash->write_bytes, record->words,
                        (size_t)(tinyldp_nor_span(flash, 4 * words) - flash->write_bytes));
}

bool tinyldp_journal_turn_page(tinyldp_device *device, const tinyldp_flash *flash) {
    const uint32_t page = tinyldp_nor_next_page(flash, device->newest);
    device->record.state.stamp += GENERATION;
    return flash->erase(flash->context, page) &&
           write_record(device, flash, page, TINYLDP_SAVE_ALL);
}

/* A new page gets two records, so that loading can tell from the first one's marker that the old
 * page's last record was retired too. */
tinyldp_status tinyldp_journal_save(tinyldp_device *device, uint32_t words) {
    const tinyldp_flash *flash = &device->platform->flash;
    const uint32_t span = tinyldp_nor_span(flash, 4 * words);
    for (unsigned pass = 0; pass < 2; pass++) {
        const uint32_t old = device->newest;
        const uint32_t next = old + tinyldp_nor_span(flash, 4 * length(&device->record));
        const bool appends = pass != 0 || (tinyldp_nor_fits(flash, next, span) &&
                                           tinyldp_nor_is_blank(flash, next, span));
        const bool written = appends ? write_record(device, flash, next, words)
                                     : tinyldp_journal_turn_page(device, flash);
        if (!written || !tinyldp_nor_retire(flash, old)) {
            break;
        }
        if (appends) {
            return TINYLDP_OK;
        }
    }
    device->platform = NULL;
    return TINYLDP_STORAGE_FAILED;
}
