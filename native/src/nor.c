#include "nor.h"

uint32_t tinyldp_nor_checksum(const uint32_t *words, uint32_t count) {
    uint32_t check = TINYLDP_NOR_FORMAT;
    for (uint32_t i = 1; i < count; i++) {
        check = tinyldp_nor_digest(check, words[i]);
    }
    return check;
}

bool tinyldp_nor_is_blank(const tinyldp_flash *flash, uint32_t offset, uint32_t bytes) {
    for (uint32_t i = 0; i < bytes; i += 4) {
        if (flash->read(flash->context, offset + i) != UINT32_MAX) {
            return false;
        }
    }
    return true;
}

bool tinyldp_nor_retire(const tinyldp_flash *flash, uint32_t offset) {
    /* In RAM, because some flash controllers cannot write from flash. */
    uint32_t zeros[TINYLDP_MAX_WRITE_BYTES / 4];
    zeros[0] = zeros[1] = zeros[2] = zeros[3] = 0;
    return flash->write(flash->context, offset, zeros, (size_t)flash->write_bytes);
}
