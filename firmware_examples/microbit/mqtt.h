/* Just enough MQTT 3.1.1 for confirmed delivery. Each call gives up after some seconds. */
#ifndef MQTT_H
#define MQTT_H

#include "tinyldp/status.h"

typedef struct mqtt_message {
    const char *topic;
    size_t topic_bytes;
    const uint8_t *payload;
    size_t payload_bytes;
} mqtt_message;

/* The client id is made of these bytes, which must be new each time. */
bool mqtt_connect(const uint8_t random[8]);
void mqtt_disconnect(void);

/* Publishes at QoS 1, and waits for a message on `reply_topic`. It is valid until the next call. */
bool mqtt_request(const char *topic, const uint8_t *payload, size_t bytes, const char *reply_topic,
                  mqtt_message *reply);

#endif
