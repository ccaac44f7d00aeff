/* simavr echoes the UART, and stops when the chip sleeps with interrupts off. */
#include "board.h"

#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/sleep.h>

void put_char(char character) {
    while (!(UCSR0A & 1 << UDRE0)) {
    }
    UDR0 = (uint8_t)character;
}

int main(void) {
    UCSR0B = 1 << TXEN0;
    run();
    cli();
    sleep_cpu();
}
