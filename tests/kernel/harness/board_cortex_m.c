/* Talks to QEMU by semihosting. */
#include "board.h"

#include <stdint.h>

enum { WRITE_CHARACTER = 0x03, EXIT = 0x18, APPLICATION_ENDED = 0x20026 };

static void semihost(uint32_t operation, uint32_t argument) {
    register uint32_t r0 __asm__("r0") = operation;
    register uint32_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
}

void put_char(char character) {
    semihost(WRITE_CHARACTER, (uint32_t)&character);
}

void start(void) {
    run();
    semihost(EXIT, APPLICATION_ENDED);
}
