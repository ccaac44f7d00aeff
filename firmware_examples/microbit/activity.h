/* What the wearer is doing, from a window of accelerometer samples. */
#ifndef ACTIVITY_H
#define ACTIVITY_H

#include <stdint.h>

enum { WINDOW_SAMPLES = 64 };

/* QEMU has no accelerometer. Of every ten windows, five are still, three walk and two run. */
void synthesize_window(int16_t milli_g[WINDOW_SAMPLES]);

/* One of LABEL_ACTIVITY_*. */
int32_t classify(const int16_t milli_g[WINDOW_SAMPLES]);

#endif
