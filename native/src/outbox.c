/* A ring of entries, each a marker, a header and a frame. Readers step over whatever fails its
 * checksum, one write unit at a time, so a torn write or a flipped bit costs that entry alone. */
#include "tinyldp/outbox.h"

#include "arithmetic.h"
#include "clock.h"
#include "nor.h"

/* The words of an entry's header. PERIOD_END is Unix time, or 0 for a frame with no clock. */
enum { CHECK, BYTES, SEQUENCE, PERIOD_END, AGE_AT_END, DROPPED, EXPIRED, REFUSED, HEADER_WORDS };
enum { HEADER_BYTES = 4 * HEADER_WORDS, RECEIPT_BYTES = 2, RECEIPT_REFUSED = 1 };
enum { ID_END = TINYLDP_FRAME_ID_OFFSET + TINYLDP_FRAME_ID_BYTES };

static uint32_t word_at(const tinyldp_flash *flash, uint32_t entry, uint32_t index) {
    return flash->read(flash->context, entry + flash->write_bytes + 4 * index);
}

static uint8_t frame_byte(const tinyldp_flash *flash, uint32_t entry, uint32_t index) {
    return (uint8_t)(word_at(flash, entry, HEADER_WORDS + index / 4) >> (index % 4 * 8));
}

/* The room that an entry takes, or 0 if it would not end inside the page. */
static uint32_t span_at(const tinyldp_flash *flash, uint32_t entry, uint32_t frame_bytes) {
    const uint32_t span = tinyldp_nor_span(flash, HEADER_BYTES + frame_bytes);
    return frame_bytes < flash->page_bytes && tinyldp_nor_fits(flash, entry, span) ? span : 0;
}

/* The room that the entry at `entry` takes, or 0 if there is no sound one. */
static uint32_t sound_span(const tinyldp_flash *flash, uint32_t entry) {
    const uint32_t bytes = span_at(flash, entry, ID_END) != 0 ? word_at(flash, entry, BYTES) : 0;
    const uint32_t span = bytes < ID_END ? 0 : span_at(flash, entry, bytes);
    if (span == 0) {
        return 0;
    }
    uint32_t check = TINYLDP_NOR_FORMAT;
    for (uint32_t i = 1; 4 * i < HEADER_BYTES + bytes; i++) {
        check = tinyldp_nor_digest(check, word_at(flash, entry, i));
    }
    return check == word_at(flash, entry, CHECK) ? span : 0;
}

static uint32_t step(const tinyldp_flash *flash, uint32_t offset, uint32_t span) {
    offset += span != 0 ? span : flash->write_bytes;
    return offset < flash->pages * flash->page_bytes ? offset : 0;
}

/* Moves *offset on to a frame that is waiting, and returns its span; or to `stop`, and returns 0.
 */
static uint32_t seek(const tinyldp_flash *flash, uint32_t *offset, uint32_t stop) {
    for (uint32_t bound = flash->pages * (flash->page_bytes / 4); bound != 0 && *offset != stop;
         bound--) {
        const uint32_t span = sound_span(flash, *offset);
        if (span != 0 && !tinyldp_nor_is_retired(flash, *offset)) {
            return span;
        }
        *offset = step(flash, *offset, span);
    }
    return 0;
}

static bool is_open(const tinyldp_outbox *outbox) {
    return outbox != NULL && outbox->flash != NULL;
}

tinyldp_status tinyldp_outbox_open(tinyldp_outbox *outbox, tinyldp_device *device,
                                   const tinyldp_flash *flash, const tinyldp_plan *plan) {
    if (outbox == NULL || device == NULL || flash == NULL || plan == NULL ||
        !tinyldp_nor_is_usable(flash)) {
        return TINYLDP_BAD_ARGUMENT;
    }
    tinyldp_wipe(outbox, sizeof *outbox);
    outbox->device = device;
    outbox->flash = flash;
    outbox->plan = plan;
    const uint32_t size = flash->pages * flash->page_bytes;
    outbox->end = size - flash->write_bytes; /* with no entry, the first put erases page 0 */
    for (uint32_t entry = 0; entry < size;) {
        const uint32_t span = sound_span(flash, entry);
        if (span != 0 && word_at(flash, entry, SEQUENCE) > outbox->sequence) {
            outbox->sequence = word_at(flash, entry, SEQUENCE);
            outbox->losses.dropped = word_at(flash, entry, DROPPED);
            outbox->losses.expired = word_at(flash, entry, EXPIRED);
            outbox->losses.refused = word_at(flash, entry, REFUSED);
            outbox->end = entry + span;
        }
        entry += span != 0 ? span : flash->write_bytes;
    }
    outbox->oldest = outbox->cursor = tinyldp_nor_next_page(flash, outbox->end);
    return TINYLDP_OK;
}

static bool turn_page(tinyldp_outbox *outbox) {
    const tinyldp_flash *flash = outbox->flash;
    const uint32_t page = tinyldp_nor_next_page(flash, outbox->end);
    const uint32_t following = tinyldp_nor_next_page(flash, page);
    uint32_t dropped = 0;
    for (uint32_t entry = page, span; (span = seek(flash, &entry, following)) != 0; entry += span) {
        dropped++;
    }
    if (!flash->erase(flash->context, page)) {
        return false;
    }
    outbox->losses.dropped += dropped;
    outbox->end = page;
    if (outbox->oldest - page < flash->page_bytes) {
        outbox->oldest = following;
    }
    if (outbox->cursor - page < flash->page_bytes) {
        outbox->cursor = following;
    }
    return true;
}

/* Moves `end` to blank flash with room for an entry, past what a torn write left. */
static bool make_room(tinyldp_outbox *outbox, uint32_t span) {
    const tinyldp_flash *flash = outbox->flash;
    for (; tinyldp_nor_fits(flash, outbox->end, span); outbox->end += flash->write_bytes) {
        if (tinyldp_nor_is_blank(flash, outbox->end, span)) {
            return true;
        }
    }
    return turn_page(outbox);
}

/* A word of the entry that is being put, which is padded with zeros. */
static uint32_t new_word(const uint32_t *header, const uint8_t *frame, size_t index) {
    if (index < HEADER_WORDS) {
        return header[index];
    }
    uint32_t word = 0;
    const size_t first = 4 * (index - HEADER_WORDS);
    for (unsigned i = 0; i < 4 && first + i < header[BYTES]; i++) {
        word |= (uint32_t)frame[first + i] << 8 * i;
    }
    return word;
}

static bool write_entry(const tinyldp_flash *flash, uint32_t entry, uint32_t *header,
                        const uint8_t *frame) {
    const uint32_t bytes = HEADER_BYTES + header[BYTES], unit = flash->write_bytes;
    header[CHECK] = TINYLDP_NOR_FORMAT;
    for (uint32_t i = 1; 4 * i < bytes; i++) {
        header[CHECK] = tinyldp_nor_digest(header[CHECK], new_word(header, frame, (size_t)i));
    }
    for (uint32_t done = 0; done < bytes; done += unit) {
        uint32_t words[TINYLDP_MAX_WRITE_BYTES / 4];
        for (unsigned i = 0; i < TINYLDP_MAX_WRITE_BYTES / 4; i++) {
            words[i] = new_word(header, frame, (size_t)(done / 4 + i));
        }
        if (!flash->write(flash->context, entry + unit + done, words, (size_t)unit)) {
            return false;
        }
    }
    return true;
}

tinyldp_status tinyldp_outbox_put(tinyldp_outbox *outbox, const uint8_t *frame, size_t bytes) {
    if (!is_open(outbox) || frame == NULL || bytes < ID_END) {
        return TINYLDP_BAD_ARGUMENT;
    }
    const tinyldp_flash *flash = outbox->flash;
    const uint32_t span = bytes < flash->page_bytes ? span_at(flash, 0, (uint32_t)bytes) : 0;
    if (span == 0) {
        return TINYLDP_BUFFER_TOO_SMALL;
    }
    if (!make_room(outbox, span)) {
        return TINYLDP_STORAGE_FAILED;
    }
    const tinyldp_time *time = &outbox->device->record.state.time;
    const uint32_t period = tinyldp_load(frame + TINYLDP_FRAME_PERIOD_OFFSET);
    uint32_t header[HEADER_WORDS];
    header[BYTES] = (uint32_t)bytes;
    header[SEQUENCE] = ++outbox->sequence;
    header[PERIOD_END] = (period + 1) * outbox->plan->period_seconds;
    header[AGE_AT_END] = time->age;
    if (period != TINYLDP_NO_CLOCK && tinyldp_is_wall_clock(time->reading)) {
        header[AGE_AT_END] += header[PERIOD_END] - time->reading;
    }
    header[DROPPED] = outbox->losses.dropped;
    header[EXPIRED] = outbox->losses.expired;
    header[REFUSED] = outbox->losses.refused;
    const uint32_t entry = outbox->end;
    outbox->end += span;
    return write_entry(flash, entry, header, frame) ? TINYLDP_OK : TINYLDP_STORAGE_FAILED;
}

/* By the date if both the frame and the device have one, else by the seconds seen to pass. */
static bool has_expired(const tinyldp_outbox *outbox, uint32_t entry) {
    const tinyldp_time *time = &outbox->device->record.state.time;
    const uint32_t period_end = word_at(outbox->flash, entry, PERIOD_END);
    const uint32_t late = period_end != 0 && tinyldp_is_wall_clock(time->reading)
                              ? time->reading - period_end
                              : time->age - word_at(outbox->flash, entry, AGE_AT_END);
    return late > outbox->plan->max_delay_seconds && late <= INT32_MAX; /* else it is early */
}

static tinyldp_status copy_frame(const tinyldp_flash *flash, uint32_t entry, uint8_t *frame,
                                 size_t capacity, size_t *bytes) {
    const uint32_t size = word_at(flash, entry, BYTES);
    if (size > capacity) {
        return TINYLDP_BUFFER_TOO_SMALL;
    }
    for (uint32_t i = 0; i < size; i++) {
        frame[i] = frame_byte(flash, entry, i);
    }
    *bytes = (size_t)size;
    return TINYLDP_OK;
}

tinyldp_status tinyldp_outbox_next(tinyldp_outbox *outbox, uint8_t *frame, size_t capacity,
                                   size_t *bytes) {
    if (!is_open(outbox) || frame == NULL || bytes == NULL) {
        return TINYLDP_BAD_ARGUMENT;
    }
    const tinyldp_status status = tinyldp_clock_follow(outbox->device);
    if (status != TINYLDP_OK) {
        return status;
    }
    const tinyldp_flash *flash = outbox->flash;
    for (uint32_t span; (span = seek(flash, &outbox->cursor, outbox->end)) != 0;) {
        const uint32_t entry = outbox->cursor;
        const bool expired = has_expired(outbox, entry);
        outbox->cursor += span;
        if (!expired && !tinyldp_is_opted_out(outbox->device)) {
            return copy_frame(flash, entry, frame, capacity, bytes);
        }
        if (!tinyldp_nor_retire(flash, entry)) {
            return TINYLDP_STORAGE_FAILED;
        }
        outbox->losses.expired += expired;
    }
    seek(flash, &outbox->oldest, outbox->end);
    outbox->cursor = outbox->oldest;
    return TINYLDP_EMPTY;
}

static tinyldp_status remove_id(tinyldp_outbox *outbox, const uint8_t *id) {
    const tinyldp_flash *flash = outbox->flash;
    for (uint32_t entry = outbox->oldest, span; (span = seek(flash, &entry, outbox->end)) != 0;
         entry += span) {
        unsigned same = 0;
        while (same < TINYLDP_FRAME_ID_BYTES &&
               id[same] == frame_byte(flash, entry, TINYLDP_FRAME_ID_OFFSET + same)) {
            same++;
        }
        if (same == TINYLDP_FRAME_ID_BYTES) {
            if (!tinyldp_nor_retire(flash, entry)) {
                return TINYLDP_STORAGE_FAILED;
            }
            seek(flash, &outbox->oldest, outbox->end);
            return TINYLDP_OK;
        }
    }
    return TINYLDP_EMPTY;
}

tinyldp_status tinyldp_outbox_remove(tinyldp_outbox *outbox, const uint8_t *frame) {
    return !is_open(outbox) || frame == NULL ? TINYLDP_BAD_ARGUMENT
                                             : remove_id(outbox, frame + TINYLDP_FRAME_ID_OFFSET);
}

/* Reads the id that ends a receipt's topic. Ids are random, so the rest needs no check. */
static bool parse_id(const char *topic, size_t bytes, uint8_t id[TINYLDP_FRAME_ID_BYTES]) {
    enum { DIGITS = 2 * TINYLDP_FRAME_ID_BYTES };
    if (topic == NULL || bytes <= DIGITS || topic[bytes - DIGITS - 1] != '/') {
        return false;
    }
    unsigned byte = 0;
    for (unsigned i = 0; i < DIGITS; i++) {
        const char digit = topic[bytes - DIGITS + i];
        const bool decimal = digit >= '0' && digit <= '9';
        if (!decimal && (digit < 'a' || digit > 'f')) {
            return false;
        }
        byte = byte << 4 | (unsigned)(decimal ? digit - '0' : digit - 'a' + 10);
        id[i / 2] = (uint8_t)byte;
    }
    return true;
}

tinyldp_status tinyldp_outbox_receipt(tinyldp_outbox *outbox, const char *topic, size_t topic_bytes,
                                      const uint8_t *payload, size_t payload_bytes) {
    uint8_t id[TINYLDP_FRAME_ID_BYTES];
    if (!is_open(outbox) || payload == NULL || payload_bytes != RECEIPT_BYTES ||
        payload[0] != TINYLDP_RECEIPT || payload[1] > RECEIPT_REFUSED ||
        !parse_id(topic, topic_bytes, id)) {
        return TINYLDP_BAD_ARGUMENT;
    }
    const tinyldp_status status = remove_id(outbox, id);
    if (status == TINYLDP_OK && payload[1] == RECEIPT_REFUSED) {
        outbox->losses.refused++;
    }
    return status;
}
