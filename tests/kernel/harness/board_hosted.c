#include "board.h"

#include <stdio.h>

void put_char(char character) {
    putchar(character);
}

int main(void) {
    run();
    return 0;
}
