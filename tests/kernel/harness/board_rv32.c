/* QEMU's "virt" machine, which starts at the bottom of RAM. */
#include "board.h"

#include <stdint.h>

#define UART (*(volatile char *)0x10000000)
#define FINISHER (*(volatile uint32_t *)0x100000)

__asm__(".section .start, \"ax\"\n .global start\n start: li sp, 0x80100000\n j run_and_stop\n");

void put_char(char character) {
    UART = character;
}

void run_and_stop(void) {
    run();
    FINISHER = 0x5555;
}
