/* Frames that wait in flash until they are delivered. It holds only noised bytes. */
#ifndef TINYLDP_OUTBOX_H
#define TINYLDP_OUTBOX_H

#include "tinyldp/device.h"

TINYLDP_BEGIN_DECLS

/* Frames that were given up. The counts are saved with the next frame that is put. */
typedef struct tinyldp_losses {
    uint32_t dropped; /* the outbox was full */
    uint32_t expired; /* older than the plan's max_delay */
    uint32_t refused; /* by the collector, for good */
} tinyldp_losses;

typedef struct tinyldp_outbox {
    tinyldp_losses losses; /* for the application to read; the rest is private */
    tinyldp_device *device;
    const tinyldp_flash *flash;
    const tinyldp_plan *plan;
    uint32_t sequence;
    uint32_t oldest; /* offsets: no frame waits before this one, */
    uint32_t cursor; /* tinyldp_outbox_next goes on from this one, */
    uint32_t end;    /* and the next frame is put at this one */
} tinyldp_outbox;

/* Finds the waiting frames in a region of the outbox's own, which needs no preparation.
 * The device, the flash and the plan must outlive the outbox. */
TINYLDP_MUST_USE tinyldp_status tinyldp_outbox_open(tinyldp_outbox *outbox, tinyldp_device *device,
                                                    const tinyldp_flash *flash,
                                                    const tinyldp_plan *plan);

/* Keeps a frame. A full outbox drops the frames of its oldest page, and counts them. */
TINYLDP_MUST_USE tinyldp_status tinyldp_outbox_put(tinyldp_outbox *outbox, const uint8_t *frame,
                                                   size_t bytes);

/* Copies out the next waiting frame, oldest first. At the end it returns TINYLDP_EMPTY and
 * starts over. It discards frames that have expired, and all frames after an opt-out.
 * A frame too large for the buffer gives TINYLDP_BUFFER_TOO_SMALL, and is passed over. */
TINYLDP_MUST_USE tinyldp_status tinyldp_outbox_next(tinyldp_outbox *outbox, uint8_t *frame,
                                                    size_t capacity, size_t *bytes);

/* Forgets a frame that the broker has acknowledged. TINYLDP_EMPTY: it was not waiting. */
TINYLDP_MUST_USE tinyldp_status tinyldp_outbox_remove(tinyldp_outbox *outbox, const uint8_t *frame);

/* For confirmed delivery, in place of tinyldp_outbox_remove: takes a message from a receipt topic.
 * TINYLDP_BAD_ARGUMENT: it is no receipt. TINYLDP_EMPTY: its frame was not waiting. */
TINYLDP_MUST_USE tinyldp_status tinyldp_outbox_receipt(tinyldp_outbox *outbox, const char *topic,
                                                       size_t topic_bytes, const uint8_t *payload,
                                                       size_t payload_bytes);

TINYLDP_END_DECLS

#endif
