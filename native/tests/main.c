#include "check.h"

enum { MOST_TESTS = 128 };

static struct {
    const char *name;
    void (*run)(void);
} tests[MOST_TESTS];
static size_t count;

void add_test(const char *name, void (*test)(void)) {
    CHECK(count < MOST_TESTS);
    tests[count].name = name;
    tests[count++].run = test;
}

int main(int argc, char **argv) {
    for (size_t i = 0; argc == 2 && i < count; i++) {
        if (strcmp(argv[1], tests[i].name) == 0) {
            tests[i].run();
            return 0;
        }
    }
    fputs("usage: device_tests NAME\n", stderr);
    return 2;
}
