#include "activity.h"

#include "tinyldp_plan.h"

enum { FEATURES = 2, CLASSES = 3, FRACTION_BITS = 8 };

void synthesize_window(int16_t milli_g[WINDOW_SAMPLES]) {
    static const int16_t slopes[] = {1, 75, 2, 260, 1, 60, 3, 90, 2, 300};
    static unsigned turn;
    for (int i = 0; i < WINDOW_SAMPLES; i++) {
        const int phase = i % 16;
        milli_g[i] = (int16_t)(slopes[turn] * (phase < 8 ? phase - 4 : 12 - phase) + i % 3);
    }
    turn = turn == 9 ? 0 : turn + 1;
}

static int32_t magnitude(int32_t number) {
    return number < 0 ? -number : number;
}

/* A linear layer, with weights in 1/256ths, over the mean size of the samples and of their steps.
 */
int32_t classify(const int16_t milli_g[WINDOW_SAMPLES]) {
    static const struct {
        int16_t weights[FEATURES];
        int16_t bias;
    } layer[CLASSES] = {
        [LABEL_ACTIVITY_STILL] = {{-128, -256}, 60},
        [LABEL_ACTIVITY_WALK] = {{0, 0}, 0},
        [LABEL_ACTIVITY_RUN] = {{128, 256}, -340},
    };
    int32_t features[FEATURES];
    features[0] = features[1] = 0;
    for (int i = 1; i < WINDOW_SAMPLES; i++) {
        features[0] += magnitude(milli_g[i]);
        features[1] += magnitude(milli_g[i] - milli_g[i - 1]);
    }
    int32_t best = 0, best_score = INT32_MIN;
    for (int32_t label = 0; label < CLASSES; label++) {
        int32_t score = layer[label].bias * (1 << FRACTION_BITS);
        for (int i = 0; i < FEATURES; i++) {
            score += layer[label].weights[i] * (features[i] / WINDOW_SAMPLES);
        }
        if (score > best_score) {
            best = label;
            best_score = score;
        }
    }
    return best;
}
