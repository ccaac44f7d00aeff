/* Measures the probe from inside an ATmega: the stack by painting it, and cycles by Timer 1.
 * Prints "stack cycles", and nothing if a step fails. */
#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/sleep.h>

#include "tinyldp.h"

enum { PAINT = 0xA5, PAINTED_BYTES = 1024, CYCLES_PER_TICK = 64, REPORTS = 15 };

tinyldp_status step_provision(void), step_open(void), step_emoji(void), step_others(void);

static void put(char character) {
    loop_until_bit_is_set(UCSR0A, UDRE0);
    UDR0 = (uint8_t)character;
}

static void print(uint32_t number) {
    if (number >= 10) {
        print(number / 10);
    }
    put((char)('0' + number % 10));
}

int main(void) {
    UCSR0B = _BV(TXEN0);
    TCCR1B = _BV(CS11) | _BV(CS10);
    volatile uint8_t *const top = (uint8_t *)SP;
    for (unsigned depth = 0; depth < PAINTED_BYTES; depth++) {
        *(top - depth) = PAINT;
    }
    bool works = !step_provision() && !step_open() && !step_others() && !step_emoji();
    TCNT1 = 0;
    for (unsigned i = 0; i < REPORTS; i++) {
        works = works && !step_emoji();
    }
    const uint32_t cycles = (uint32_t)TCNT1 * CYCLES_PER_TICK / REPORTS;
    unsigned depth = PAINTED_BYTES - 1;
    while (*(top - depth) == PAINT) {
        depth--;
    }
    if (works) {
        print(depth + 1);
        put(' ');
        print(cycles);
        put('\n');
    }
    cli();
    sleep_mode();
}
