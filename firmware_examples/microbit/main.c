/* Classifies movement, and reports the label with noise until the day's budget is spent. */
#include "activity.h"
#include "board.h"
#include "mqtt.h"
#include "tinyldp_plan.h"

static tinyldp_device device;
static tinyldp_outbox outbox;
static bool connected;

static tinyldp_status report_activity(void) {
    int16_t window[WINDOW_SAMPLES];
    uint8_t frame[METRIC_ACTIVITY_FRAME_BYTES];
    synthesize_window(window);
    const tinyldp_status status =
        tinyldp_report(&device, &metric_activity, classify(window), frame, sizeof frame);
    return status == TINYLDP_OK ? tinyldp_outbox_put(&outbox, frame, sizeof frame) : status;
}

static bool connect(void) {
    uint8_t random[8];
    tinyldp_generator_read(&device.generator, random, sizeof random);
    return mqtt_connect(random);
}

static bool deliver(const uint8_t *frame, size_t bytes) {
    char topic[PLAN_TOPIC_BYTES], receipt_topic[PLAN_TOPIC_BYTES];
    mqtt_message receipt;
    return tinyldp_report_topic(&fleet_plan, frame, topic, sizeof topic) == TINYLDP_OK &&
           tinyldp_receipt_topic(&fleet_plan, frame, receipt_topic, sizeof receipt_topic) ==
               TINYLDP_OK &&
           mqtt_request(topic, frame, bytes, receipt_topic, &receipt) &&
           tinyldp_outbox_receipt(&outbox, receipt.topic, receipt.topic_bytes, receipt.payload,
                                  receipt.payload_bytes) == TINYLDP_OK;
}

static void hang_up(void) {
    if (connected) {
        mqtt_disconnect();
    }
    connected = false;
}

/* A frame that gets no receipt stays in the outbox, for the next time. */
static void flush(void) {
    uint8_t frame[PLAN_FRAME_BYTES];
    size_t bytes;
    while (tinyldp_outbox_next(&outbox, frame, sizeof frame, &bytes) == TINYLDP_OK) {
        connected = connected || connect();
        if (!connected || !deliver(frame, bytes)) {
            board_log("no receipt\n");
            hang_up();
            return;
        }
    }
}

int main(void) {
    tinyldp_status status = tinyldp_open(&device, &board_platform);
    if (status == TINYLDP_OK) {
        status = tinyldp_outbox_open(&outbox, &device, &board_outbox_flash, &fleet_plan);
    }
    while (status == TINYLDP_OK || status == TINYLDP_BUDGET_EXHAUSTED) {
        status = report_activity();
        flush();
        if (status == TINYLDP_BUDGET_EXHAUSTED) {
            board_log("budget spent\n");
            hang_up();
            board_sleep(3600);
        }
    }
    board_log("stopped: the state, the flash or the entropy source needs attention\n");
    return 1;
}
