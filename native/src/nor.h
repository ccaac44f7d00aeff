/* What the ledger's journal and the outbox share: both are rings of pages of checked records.
 * A record starts with a marker, one write unit that stays blank until the record is retired. */
#ifndef TINYLDP_NOR_H
#define TINYLDP_NOR_H

#include "tinyldp/platform.h"

/* Checksums start from this, so a record of another format is never taken for sound. */
#define TINYLDP_NOR_FORMAT 1u

static inline bool tinyldp_nor_is_usable(const tinyldp_flash *flash) {
    const uint32_t page = flash->page_bytes, unit = flash->write_bytes;
    return flash->read != NULL && flash->write != NULL && flash->erase != NULL &&
           flash->pages >= 2 && page >= TINYLDP_MIN_PAGE_BYTES && unit >= 4 &&
           unit <= TINYLDP_MAX_WRITE_BYTES && ((page & (page - 1)) | (unit & (unit - 1))) == 0;
}

/* The room that a record of this many bytes takes, with its marker. */
static inline uint32_t tinyldp_nor_span(const tinyldp_flash *flash, uint32_t bytes) {
    return ((bytes - 1) | (flash->write_bytes - 1)) + 1 + flash->write_bytes;
}

/* Whether `span` bytes from `offset` end before its page does. Never filling a page to the brim
 * keeps the offset after a record inside that record's page. */
static inline bool tinyldp_nor_fits(const tinyldp_flash *flash, uint32_t offset, uint32_t span) {
    return (offset ^ (offset + span)) < flash->page_bytes;
}

/* The start of the page after the one that holds `offset`, around the ring. */
static inline uint32_t tinyldp_nor_next_page(const tinyldp_flash *flash, uint32_t offset) {
    const uint32_t next = (offset | (flash->page_bytes - 1)) + 1;
    return next < flash->pages * flash->page_bytes ? next : 0;
}

/* One step of a checksum. It is one to one in each argument, so a changed word always shows. */
static inline uint32_t tinyldp_nor_digest(uint32_t check, uint32_t word) {
    check = (check ^ word) * 0x9E3779B1u;
    return check ^ check >> 15;
}

/* The checksum of all words but the first, which holds it. */
uint32_t tinyldp_nor_checksum(const uint32_t *words, uint32_t count);

bool tinyldp_nor_is_blank(const tinyldp_flash *flash, uint32_t offset, uint32_t bytes);

static inline bool tinyldp_nor_is_retired(const tinyldp_flash *flash, uint32_t offset) {
    return !tinyldp_nor_is_blank(flash, offset, flash->write_bytes);
}

bool tinyldp_nor_retire(const tinyldp_flash *flash, uint32_t offset);

#endif
