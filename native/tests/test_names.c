#include "board.h"

static int32_t find(const char *text) {
    return tinyldp_find_label(&labels_mode, text, strlen(text));
}

TEST(labels_are_found_by_their_text) {
    CHECK(find("°C") == LABEL_MODE_DEGREE_SIGN_C);
    CHECK(find("😂") == LABEL_MODE_FACE_WITH_TEARS_OF_JOY);
    CHECK(find("\u2764") == LABEL_MODE_HEAVY_BLACK_HEART);
    CHECK(find("\u2764\uFE0F") == LABEL_MODE_HEAVY_BLACK_HEART);
    CHECK(find("\uFE0E two\uFE0F words\r\n") == LABEL_MODE_TWO_WORDS);
    CHECK(tinyldp_find_label(&labels_mode, "idle\0\0\0", 8) == LABEL_MODE_IDLE);
    CHECK(tinyldp_find_label(&groups_arm, "b", 1) == GROUP_ARM_B);
}

TEST(other_text_is_unlisted) {
    static const char *const texts[] = {"", "idl", "idle!", "Idle", "twowords", "idle\xEF\xB8"};
    for (unsigned i = 0; i < 6; i++) {
        CHECK(find(texts[i]) == -1);
    }
    CHECK(tinyldp_find_label(&labels_mode, NULL, 4) == -1);
}

TEST(topics_follow_the_frame_id) {
    uint8_t frame[13] = {0x11, 0, 0, 0, 0, 0, 0x12, 0x34, 0x56, 0x78, 0x9A, 0xBC, 0xDE};
    char topic[PLAN_TOPIC_BYTES], expected[64];
    for (unsigned first = 0; first < 256; first++) {
        frame[5] = (uint8_t)first;
        OK(tinyldp_report_topic(&fleet_plan, frame, topic, sizeof topic));
        sprintf(expected, "tinyldp/bench/reports/%u", first % 16);
        CHECK(strcmp(topic, expected) == 0);
    }
    OK(tinyldp_receipt_topic(&fleet_plan, frame, topic, sizeof topic));
    CHECK(strcmp(topic, "tinyldp/bench/receipts/ff123456789abcde") == 0);
    CHECK(tinyldp_receipt_topic(&fleet_plan, frame, topic, sizeof topic - 1) ==
          TINYLDP_BUFFER_TOO_SMALL);
}
